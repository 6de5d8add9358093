import { type ApiPlugin, type Context, pick, pulledRows, standardFields, versioned } from "../../server/sdk.ts";
import { hooks } from "./bindings.ts";
import { importDefaults, policies } from "./policies.ts";
import { bandwidthLimitRules, dscpMarkingRules, ruleTypeRoutes } from "./policy-rules.ts";
import { type PolicyRow, rulesByPolicy } from "./tables.ts";

async function policyObjects({ db }: Context, rows: readonly PolicyRow[]): Promise<object[]> {
  const rules = await rulesByPolicy(
    db,
    rows.map(({ id }) => id),
  );
  return rows.map((policy) =>
    versioned("QosPolicy", "1.10", {
      ...standardFields(policy),
      ...pick(policy, "shared", "is_default"),
      rules: (rules.get(policy.id) ?? []).map(({ type, ...rule }) =>
        versioned(type === "dscp_marking" ? "QosDscpMarkingRule" : "QosBandwidthLimitRule", "1.5", rule),
      ),
    }),
  );
}

export const api: ApiPlugin = {
  name: "qos",
  extensions: {
    qos: "Quality of service",
    "qos-bw-limit-direction": "Bandwidth limits in each direction",
    "qos-default": "A project's default policy",
    "qos-port-network-policy": "qos_network_policy_id on ports",
    "qos-rule-type-details": "The parameters of each rule type",
  },
  resources: [policies, bandwidthLimitRules, dscpMarkingRules],
  routes: ruleTypeRoutes,
  hooks,
  afterImport: importDefaults,
  pulls: {
    QosPolicy: async (context, filter) => policyObjects(context, await pulledRows(context, "qos_policies", filter)),
  },
  async notify(context, out) {
    // Only updates: a policy in use cannot be deleted, and a new one is not in use yet.
    const updated = out.changes("qos_policies").flatMap(({ before, after }) => (before && after) ?? []);
    if (updated.length > 0) out.push("QosPolicy-1.10", "updated", await policyObjects(context, updated));
  },
};
