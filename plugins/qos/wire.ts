// QoS policies as Neutron's QosPolicy objects.
import { field as f } from "nucleon/internal";
import * as z from "zod";
import { identity, label, or, type Pulled, readable, type SwitchWire } from "../rpc/sdk.ts";
import type { QosPolicy, QosRule } from "./resources.ts";

const rate = or(f.integer(0, 2 ** 31 - 1), 0);

const ruleObject = z.object({
  object_name: label,
  direction: or(z.string(), "egress"),
  max_kbps: rate,
  max_burst_kbps: rate,
  dscp_mark: or(f.integer(0, 63), 0),
});

function ruleOf(rule: z.output<typeof ruleObject>): QosRule | undefined {
  const { object_name, direction, max_kbps, max_burst_kbps, dscp_mark } = rule;
  if (object_name === "QosDscpMarkingRule") return { type: "dscp_marking", dscp_mark };
  if (object_name !== "QosBandwidthLimitRule") return undefined;
  return {
    type: "bandwidth_limit",
    direction: direction === "ingress" ? "ingress" : "egress",
    max_kbps,
    max_burst_kbps,
  };
}

export const wire: SwitchWire<QosPolicy> = {
  agent: "ovs",
  // Pulled in the server's own version, since an older one would hide the rule types that it lacks.
  object: { name: "QosPolicy", pulled: null, pushed: ["1.8", "1.10"] },
  schema: z.object({ ...identity, rules: readable(ruleObject) }).transform(
    ({ rules, ...fields }): Pulled<QosPolicy> => ({
      resource: { ...fields, source: "server", rules: rules.items.flatMap((rule) => ruleOf(rule) ?? []) },
      warnings: [
        ...(rules.isComplete ? [] : ["a rule cannot be read"]),
        ...rules.items.flatMap((rule) => (ruleOf(rule) ? [] : `its ${rule.object_name} is not supported`)),
      ].map((text) => `qos_policy ${fields.id}: ${text}, and has no effect here`),
    }),
  ),
};
