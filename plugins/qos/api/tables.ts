import { pick, type Standard, type Stored, type Transaction } from "../../server/sdk.ts";
import type { QosPolicy, QosRule } from "../resources.ts";

export type PolicyRow = Stored<QosPolicy, "rules"> & { shared: boolean; is_default: boolean };
type RuleRow<Type> = Omit<Extract<QosRule, { type: Type }>, "type"> & Standard & { qos_policy_id: string };

declare module "../../server/sdk.ts" {
  interface Rows {
    qos_policies: PolicyRow;
    qos_bandwidth_limit_rules: RuleRow<"bandwidth_limit">;
    qos_dscp_marking_rules: RuleRow<"dscp_marking">;
  }
}

/** The rules of both types, by the id of their policy. */
export async function rulesByPolicy(
  db: Transaction,
  ids: readonly string[],
): Promise<Map<string, (QosRule & { id: string })[]>> {
  const where = { qos_policy_id: ids };
  const limits = (await db.all("qos_bandwidth_limit_rules", where)).map((rule) => ({
    ...pick(rule, "id", "qos_policy_id", "direction", "max_kbps", "max_burst_kbps"),
    type: "bandwidth_limit" as const,
  }));
  const marks = (await db.all("qos_dscp_marking_rules", where)).map((rule) => ({
    ...pick(rule, "id", "qos_policy_id", "dscp_mark"),
    type: "dscp_marking" as const,
  }));
  return Map.groupBy([...limits, ...marks], (rule) => rule.qos_policy_id);
}
