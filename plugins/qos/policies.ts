// Which policy holds where, and what its rules come to.
import { DeviceOwner, derived, isGuestPort, labelOf, type Node, type Port } from "nucleon/internal";
import type { Direction, QosPolicy, RuleOf } from "./resources.ts";
import { DIRECTIONS, MOST_RATE } from "./rule-types.ts";
import { bindingFaults, ruleOf } from "./rules.ts";

/** An Ethernet header and a VLAN tag. */
const FRAMING_BYTES = 18;

export const hasPolicies = derived((node: Node) => node.cloud.qos_policies.length > 0);

/** A router's port on an external network: its gateway, or a node's for the floating IPs of distributed routers. */
export const isGatewayPort = ({ device_owner }: Port): boolean =>
  device_owner === DeviceOwner.ROUTER_GATEWAY || device_owner === DeviceOwner.FIP_GATEWAY;

/** A port's effective policy: its own, or for a guest or a gateway its network's. */
export function policyOf(node: Node, port: Port): QosPolicy | undefined {
  const inherits = isGuestPort(port) || isGatewayPort(port);
  const inherited = inherits ? node.get("networks", port.network_id).qos_policy_id : null;
  return node.lookup("qos_policies", port.qos_policy_id ?? inherited);
}

const frameKbits = (mtu: number): number => Math.ceil(((mtu + FRAMING_BYTES) * 8) / 1000);

export interface Bandwidth {
  kbps: number;
  burstKbits: number;
}

/**
 * The burst size, by default a quarter of a second's traffic. That lets TCP catch up after its 200 ms retransmission
 * timeout, and little more.
 */
const burstOf = ({ max_kbps, max_burst_kbps }: RuleOf<"bandwidth_limit">, mtu: number): number =>
  Math.max(max_burst_kbps || Math.max(Math.ceil(max_kbps / 4), 4 * frameKbits(mtu)), frameKbits(mtu));

/** As in Neutron, a rate of 0 is no limit. */
export function bandwidthOf({ rules }: QosPolicy, direction: Direction, mtu: number): Bandwidth | undefined {
  const rule = ruleOf(rules, "bandwidth_limit", direction);
  return rule?.max_kbps ? { kbps: rule.max_kbps, burstKbits: burstOf(rule, mtu) } : undefined;
}

export interface PacketRate {
  pps: number;
  burstPackets: number;
}

export function packetRateOf({ rules }: QosPolicy, direction: Direction): PacketRate | undefined {
  const rule = ruleOf(rules, "packet_rate_limit", direction);
  const packets = (thousands: number): number => Math.min(thousands * 1000, MOST_RATE);
  return rule?.max_kpps
    ? { pps: packets(rule.max_kpps), burstPackets: packets(rule.max_burst_kpps || rule.max_kpps / 4) }
    : undefined;
}

export function warnOfSmallBursts(node: Node, policy: QosPolicy, networkId: string): void {
  // No warning under a server, whose users do not read this node's log.
  if (node.model.serverDriven) return;
  const network = node.get("networks", networkId);
  const least = frameKbits(network.mtu);
  for (const direction of DIRECTIONS) {
    const { max_kbps = 0, max_burst_kbps: burst = 0 } = ruleOf(policy.rules, "bandwidth_limit", direction) ?? {};
    if (max_kbps > 0 && burst > 0 && burst < least)
      node.warn(
        `the burst of ${labelOf("qos_policies", policy)}, ${burst} kbit, is less than one full frame of ${labelOf("networks", network)}, and is raised to ${least}`,
      );
  }
}

/** Refuses a policy on a port that cannot have one. Neutron accepts it on any, and there it holds. */
export function checkPort(node: Node, port: Port): void {
  if (port.qos_policy_id && !node.underNeutron)
    for (const { path, message, hint } of bindingFaults(port)) node.refuse("ports", port, path, message, hint);
  const policy = policyOf(node, port);
  if (policy) warnOfSmallBursts(node, policy, port.network_id);
}
