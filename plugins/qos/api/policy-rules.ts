// A policy's rules. A file has them as a list in the policy, and the API as resources below it.
import { sql } from "kysely";
import { field, quote } from "nucleon/internal";
import {
  type Condition,
  type Context,
  identified,
  is,
  lookupOf,
  mutable,
  notFound,
  type Route,
  type Rows,
  refuseFaults,
  resource,
  type Standard,
  type Transaction,
  type View,
} from "../../server/sdk.ts";
import type { QosRule } from "../resources.ts";
import { redundancyFaults } from "../rules.ts";
import { rulesByPolicy } from "./tables.ts";

type RuleTable = "qos_bandwidth_limit_rules" | "qos_dscp_marking_rules";

const MOST_KBPS = 2 ** 31 - 1;
const DIRECTIONS = ["ingress", "egress"] as const;
/** The class selectors, the assured-forwarding classes, and expedited forwarding. */
const DSCP_MARKS = [0, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32, 34, 36, 38, 40, 46, 48, 56];

export const POLICY = lookupOf("qos_policies", () => is("shared", true));

/** What both types of rule have in common. */
function ruleResource<T extends RuleTable>(table: T, type: QosRule["type"]) {
  const admit = async (db: Transaction, rule: Rows[T]): Promise<void> => {
    const { id, qos_policy_id } = rule;
    const others = ((await rulesByPolicy(db, [qos_policy_id])).get(qos_policy_id) ?? []).filter(
      (other) => other.id !== id,
    );
    refuseFaults(redundancyFaults([...others, { ...rule, type } as QosRule]));
    await db.touch("qos_policies", qos_policy_id);
  };
  return {
    table,
    singular: `${type}_rule`,
    missing: "QosRuleNotFound",
    alsoVisible: (): Condition => sql`qos_policy_id in (select id from qos_policies where shared)`,
    path: `qos/policies/:qos_policy_id/${type}_rules`,
    parent: POLICY,
    adminWrites: true as const,
    async create({ db }: Context, values: object, base: Standard): Promise<Rows[T]> {
      const rule = { ...base, ...values } as Rows[T];
      rule.project_id = (await db.get("qos_policies", rule.qos_policy_id)).project_id;
      await admit(db, rule);
      return db.insert(table, rule);
    },
    async update({ db }: Context, rule: Rows[T], values: object): Promise<void> {
      await admit(db, { ...rule, ...values });
      await db.update(table, rule, values);
    },
    async remove({ db }: Context, rule: Rows[T]): Promise<void> {
      await db.delete(table, rule);
      await db.touch("qos_policies", rule.qos_policy_id);
    },
  };
}

export const bandwidthLimitRules = resource({
  attributes: {
    ...identified,
    max_kbps: mutable(field.integer(0, MOST_KBPS)),
    max_burst_kbps: mutable(field.integer(0, MOST_KBPS).default(0)),
    direction: mutable(field.oneOf(...DIRECTIONS).default("egress")),
  },
  ...ruleResource("qos_bandwidth_limit_rules", "bandwidth_limit"),
});

export const dscpMarkingRules = resource({
  attributes: { ...identified, dscp_mark: mutable(field.oneOf(...DSCP_MARKS)) },
  ...ruleResource("qos_dscp_marking_rules", "dscp_marking"),
});

const range = (parameter_name: string): View => ({
  parameter_name,
  parameter_type: "range",
  parameter_values: { start: 0, end: MOST_KBPS },
});
const choices = (parameter_name: string, parameter_values: readonly unknown[]): View => ({
  parameter_name,
  parameter_type: "choices",
  parameter_values,
});

const RULE_TYPES = new Map([
  ["bandwidth_limit", [range("max_kbps"), range("max_burst_kbps"), choices("direction", DIRECTIONS)]],
  ["dscp_marking", [choices("dscp_mark", DSCP_MARKS)]],
]);

export const ruleTypeRoutes: Route[] = [
  {
    method: "GET",
    path: "qos/rule-types",
    handle: async () => ({ rule_types: [...RULE_TYPES.keys()].map((type) => ({ type })) }),
  },
  {
    method: "GET",
    path: "qos/rule-types/:type",
    async handle(_, { param }) {
      const supported_parameters = RULE_TYPES.get(param("type"));
      if (!supported_parameters)
        throw notFound("HTTPNotFound", `The rule type ${quote(param("type"))} is not supported.`);
      return { rule_type: { type: param("type"), drivers: [{ name: "openvswitch", supported_parameters }] } };
    },
  },
];
