import { type Migration, pick, type Standard, type Stored, type Transaction } from "../../server/sdk.ts";
import type { QosPolicy, QosRule, RuleOf, RuleType } from "../resources.ts";
import { ruleFields, ruleTypes } from "../rule-types.ts";

export type PolicyRow = Stored<QosPolicy, "rules"> & { shared: boolean; is_default: boolean };
type RuleRow<Type extends RuleType> = Omit<RuleOf<Type>, "type"> & Standard & { qos_policy_id: string };
type RuleRows = { [Type in RuleType as `qos_${Type}_rules`]: RuleRow<Type> };

declare module "../../server/sdk.ts" {
  interface Rows extends RuleRows {
    qos_policies: PolicyRow;
  }
}

export type RuleTable = keyof RuleRows;
export const tableOf = (type: RuleType): RuleTable => `qos_${type}_rules`;

/** The core's first layout has the policies, their bandwidth limits and their marks. */
export const migrations: Migration[] = [
  ({ standard, required, text }) => {
    const rules = (table: string, columns: string): string =>
      `create table ${table} (${standard}, qos_policy_id ${required} references qos_policies, direction ${required},
        ${columns}, unique (qos_policy_id, direction))`;
    return [
      rules("qos_packet_rate_limit_rules", "max_kpps integer not null, max_burst_kpps integer not null"),
      rules("qos_minimum_bandwidth_rules", "min_kbps integer not null"),
      rules("qos_minimum_packet_rate_rules", "min_kpps integer not null"),
      ...["floatingips", "routers"].flatMap((table) => [
        `alter table ${table} add column qos_policy_id ${text} references qos_policies`,
        `create index ${table}_by_qos_policy on ${table} (qos_policy_id)`,
      ]),
    ];
  },
];

export type StoredRule = QosRule & { id: string; qos_policy_id: string };

/** The rules of these types, by the id of their policy. */
export async function rulesByPolicy(
  db: Transaction,
  ids: readonly string[],
  types: readonly RuleType[] = ruleTypes,
): Promise<Map<string, StoredRule[]>> {
  const rules: StoredRule[] = [];
  for (const type of ids.length > 0 ? types : []) {
    const columns = ["id", "qos_policy_id", ...Object.keys(ruleFields()[type])] as "id"[];
    for (const row of await db.all(tableOf(type), { qos_policy_id: ids }))
      rules.push({ ...pick(row, ...columns), type } as StoredRule);
  }
  return Map.groupBy(rules, (rule) => rule.qos_policy_id);
}
