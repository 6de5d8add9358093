import { isGuestPort, labelOf, type Node, type Port } from "nucleon/internal";
import type { QosPolicy, QosRule } from "./resources.ts";
import { bindingFaults, isRedundant } from "./rules.ts";

export type Limit = Extract<QosRule, { type: "bandwidth_limit" }>;

/** An Ethernet header and a VLAN tag. */
const FRAMING_BYTES = 18;

/** A port's effective policy: its own, or for a guest its network's. */
export function policyOf(node: Node, port: Port): QosPolicy | undefined {
  const inherited = isGuestPort(port) ? node.get("networks", port.network_id).qos_policy_id : null;
  return node.lookup("qos_policies", port.qos_policy_id ?? inherited);
}

/** As in Neutron, a rate of 0 is no limit. */
export const isLimit = (rule: QosRule): rule is Limit => rule.type === "bandwidth_limit" && rule.max_kbps > 0;

const frameKbits = (mtu: number): number => Math.ceil(((mtu + FRAMING_BYTES) * 8) / 1000);

/**
 * The burst size, by default a quarter of a second's traffic. That lets TCP catch up after its 200 ms retransmission
 * timeout, and little more.
 */
export const burstOf = ({ max_kbps, max_burst_kbps }: Limit, mtu: number): number =>
  Math.max(max_burst_kbps || Math.max(Math.ceil(max_kbps / 4), 4 * frameKbits(mtu)), frameKbits(mtu));

/** A policy's rules. Of two that contradict each other, the first holds. */
export const effectiveRules = ({ rules }: QosPolicy): QosRule[] =>
  rules.filter((rule, index) => !isRedundant(rule, index, rules));

/** Refuses a policy on a port that cannot have one, and warns of a burst that is raised to one frame. */
export function checkPort(node: Node, port: Port): void {
  const policy = policyOf(node, port);
  if (!policy) return;
  for (const { path, message, hint } of bindingFaults(port)) node.refuse("ports", port, path, message, hint);
  // No warning under a server, whose users do not read this node's log.
  if (node.model.serverDriven) return;
  const network = node.get("networks", port.network_id);
  const least = frameKbits(network.mtu);
  for (const { max_burst_kbps: burst } of policy.rules.filter(isLimit))
    if (burst > 0 && burst < least)
      node.warn(
        `the burst of ${labelOf("qos_policies", policy)}, ${burst} kbit, is less than one full frame of ${labelOf("networks", network)}, and is raised to ${least}`,
      );
}
