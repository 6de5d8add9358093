import { field, quote } from "nucleon/internal";
import { computed, flag, identified, mutable, standard } from "../api/attributes.ts";
import type { Context } from "../api/context.ts";
import { conflict, notFound } from "../api/errors.ts";
import { pick, resource, type View } from "../api/resource.ts";
import type { Route } from "../api/routes.ts";
import type { QosPolicy, Rows, Standard } from "../storage/tables.ts";
import type { Match, Transaction } from "../storage/transaction.ts";
import { BANDWIDTH_RULE, DSCP_RULE, QOS_POLICY } from "./kinds.ts";

type RuleTable = "qos_bandwidth_limit_rules" | "qos_dscp_marking_rules";

const MOST_KBPS = 2 ** 31 - 1;
const DIRECTIONS = ["ingress", "egress"] as const;
/** The class selectors, the assured-forwarding classes, and expedited forwarding. */
const DSCP_MARKS = [0, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32, 34, 36, 38, 40, 46, 48, 56];

export async function rulesByPolicy(db: Transaction, policies: readonly QosPolicy[]): Promise<Map<string, View[]>> {
  const where = { qos_policy_id: policies.map(({ id }) => id) };
  const limits = (await db.all("qos_bandwidth_limit_rules", where)).map((rule) => ({
    ...pick(rule, "id", "qos_policy_id", "direction", "max_kbps", "max_burst_kbps"),
    type: "bandwidth_limit",
  }));
  const marks = (await db.all("qos_dscp_marking_rules", where)).map((rule) => ({
    ...pick(rule, "id", "qos_policy_id", "dscp_mark"),
    type: "dscp_marking",
  }));
  return Map.groupBy([...limits, ...marks], (rule) => rule.qos_policy_id);
}

async function refuseSecondDefault(
  { db }: Context,
  { id, project_id }: Standard,
  isDefault: boolean | undefined,
): Promise<void> {
  const rival = isDefault && (await db.first("qos_policies", { project_id, is_default: true }));
  if (rival && rival.id !== id)
    throw conflict("QoSPolicyDefaultAlreadyExists", `Policy ${rival.id} is the project's default already.`);
}

export const qosPolicies = resource({
  ...QOS_POLICY,
  path: "qos/policies",
  adminWrites: true,
  attributes: {
    ...standard,
    shared: flag(field.boolean.default(false)),
    is_default: flag(field.boolean.default(false)),
    rules: computed(),
  },

  async compute({ db }, rows) {
    const rules = await rulesByPolicy(db, rows);
    return ({ id }) => ({ rules: rules.get(id) ?? [] });
  },
  async create(context, values, base) {
    await refuseSecondDefault(context, base, values.is_default);
    return context.db.insert("qos_policies", { ...base, ...pick(values, "name", "shared", "is_default") });
  },
  async update(context, policy, values) {
    await refuseSecondDefault(context, policy, values.is_default);
    await context.db.update("qos_policies", policy, pick(values, "name", "description", "shared", "is_default"));
  },
  async remove({ db }, policy) {
    const where = { qos_policy_id: policy.id };
    const [network, port] = [await db.first("networks", where), await db.first("ports", where)];
    if (network || port)
      throw conflict("QosPolicyInUse", `${network ? `Network ${network.id}` : `Port ${port?.id}`} has the policy.`);
    await db.deleteAll("qos_bandwidth_limit_rules", where);
    await db.deleteAll("qos_dscp_marking_rules", where);
    await db.delete("qos_policies", policy);
  },
});

/** The hooks of a kind of rule, of which a policy has one for each value of the `unique` columns. */
function ruleHooks<T extends RuleTable>(table: T, ...unique: (keyof Rows[T])[]) {
  const admit = async (db: Transaction, rule: Rows[T]): Promise<void> => {
    const rival = await db.first(table, pick(rule, "qos_policy_id", ...unique) as Match<T>);
    if (rival && rival.id !== rule.id)
      throw conflict("QoSRulesConflict", `The policy's rule ${rival.id} covers the same traffic.`);
    await db.touch("qos_policies", rule.qos_policy_id);
  };
  return {
    parent: QOS_POLICY,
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
  ...BANDWIDTH_RULE,
  path: "qos/policies/:qos_policy_id/bandwidth_limit_rules",
  attributes: {
    ...identified,
    max_kbps: mutable(field.integer(0, MOST_KBPS)),
    max_burst_kbps: mutable(field.integer(0, MOST_KBPS).default(0)),
    direction: mutable(field.oneOf(...DIRECTIONS).default("egress")),
  },
  ...ruleHooks("qos_bandwidth_limit_rules", "direction"),
});

export const dscpMarkingRules = resource({
  ...DSCP_RULE,
  path: "qos/policies/:qos_policy_id/dscp_marking_rules",
  attributes: { ...identified, dscp_mark: mutable(field.oneOf(...DSCP_MARKS)) },
  ...ruleHooks("qos_dscp_marking_rules"),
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
