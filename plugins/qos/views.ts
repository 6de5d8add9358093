import { type KindView, type Node, nameOf, type Port } from "nucleon/internal";
import { policyOf } from "./policies.ts";
import { policyEditing } from "./policy-flags.ts";
import type { Direction, QosPolicy } from "./resources.ts";
import { ruleOf } from "./rules.ts";

/** "10000 kbit/s, 5 kpps, min 1000 kbit/s" */
function ratesText({ rules }: QosPolicy, direction: Direction): string | undefined {
  const either = ruleOf(rules, "minimum_packet_rate", "any");
  const rates = [
    ["", ruleOf(rules, "bandwidth_limit", direction)?.max_kbps, "kbit/s"],
    ["", ruleOf(rules, "packet_rate_limit", direction)?.max_kpps, "kpps"],
    ["min ", ruleOf(rules, "minimum_bandwidth", direction)?.min_kbps, "kbit/s"],
    ["min ", ruleOf(rules, "minimum_packet_rate", direction)?.min_kpps, "kpps"],
    ["min ", either?.min_kpps, "kpps in all"],
  ] as const;
  return rates.flatMap(([prefix, rate, unit]) => (rate ? `${prefix}${rate} ${unit}` : [])).join(", ") || undefined;
}

const portsUnder = (policy: QosPolicy, node: Node): Port[] =>
  node.cloud.ports.filter((port) => policyOf(node, port) === policy);

export const policyView: KindView<QosPolicy> = {
  topic: "qos",
  noun: "QoS policy",
  example: "bronze",
  columns: {
    name: nameOf,
    egress: (policy) => ratesText(policy, "egress"),
    ingress: (policy) => ratesText(policy, "ingress"),
    dscp: ({ rules }) => ruleOf(rules, "dscp_marking")?.dscp_mark,
    default: ({ is_default }) => (is_default ? "yes" : undefined),
    networks: ({ id }, node) => node.where("networks", "qos_policy_id", id).map(nameOf),
    ports: (policy, node) => portsUnder(policy, node).length,
    source: ({ source }) => source,
  },
  more: (policy, node) => ({
    ports: portsUnder(policy, node).map(({ id }) => id),
    floatingips: node.where("floatingips", "qos_policy_id", policy.id).map(({ id }) => id),
    routers: node.where("routers", "qos_policy_id", policy.id).map(({ id }) => id),
  }),
  add: policyEditing,
};
