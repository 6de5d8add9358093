import { contains, familyOf, type Node, nameOf, type Port } from "nucleon/internal";
import { ALWAYS_ALLOWED, type ControlPacket, FORBIDDEN_EGRESS } from "./control-traffic.ts";
import { describeRule } from "./describe.ts";
import { filterOf } from "./guests.ts";
import type { MemberAddresses } from "./members.ts";
import { firewallDriverOf } from "./options.ts";
import { type Direction, membersOf, type Permit, permitOf, rulesOf } from "./permits.ts";
import type { SecurityGroupRule } from "./resources.ts";

/** The first packet of a connection. */
export interface Probe {
  /** The other end's address. */
  remote: string;
  /** The remote MAC in the frame: the peer's own, or a router's. */
  remoteMac?: string;
  protocol: number;
  /** The destination port. */
  port?: number;
  sourcePort?: number;
  icmpType?: number;
  icmpCode?: number;
}

export interface Decision {
  allowed: boolean;
  /** A phrase that names the rule and its group, or whatever else decided. */
  reason: string;
  rule?: SecurityGroupRule;
}

const isOfKind = (probe: Probe, kind: ControlPacket): boolean =>
  kind.family === familyOf(probe.remote) &&
  (["protocol", "port", "sourcePort", "icmpType"] as const).every((key) => (kind[key] ?? probe[key]) === probe[key]);

const isMember = ({ cidrs, widePairs }: MemberAddresses, { remote, remoteMac }: Probe): boolean =>
  cidrs.some((cidr) => contains(cidr, remote)) ||
  widePairs.some(({ ip_address, mac_address }) => mac_address === remoteMac && contains(ip_address, remote));

function admits(node: Node, permit: Permit, probe: Probe): boolean {
  const { family, protocol, ports, icmp, prefix } = permit;
  const { remote, port = 0, icmpType, icmpCode = 0 } = probe;
  return (
    family === familyOf(remote) &&
    (protocol ?? probe.protocol) === probe.protocol &&
    (!ports || (ports[0] <= port && port <= ports[1])) &&
    (!icmp || (icmp.type === icmpType && (icmp.code ?? icmpCode) === icmpCode)) &&
    (!prefix || contains(prefix, remote)) &&
    (!permit.remote || isMember(membersOf(node, permit.remote), probe))
  );
}

/** What a port's filter does with a new connection in one direction, and why. */
export function decide(node: Node, port: Port, direction: Direction, probe: Probe): Decision {
  const driver = firewallDriverOf(node.config);
  if (driver === "noop") return { allowed: true, reason: "the firewall driver is noop" };
  if (!port.port_security_enabled) return { allowed: true, reason: "port security is off" };

  const forbidden = direction === "egress" && FORBIDDEN_EGRESS.find((kind) => isOfKind(probe, kind));
  if (forbidden) return { allowed: false, reason: `a guest may not send ${forbidden.name}` };
  const filter = filterOf(node, port);
  if (!filter) return { allowed: true, reason: "the port has no security groups, only anti-spoofing" };
  const exempt = ALWAYS_ALLOWED[direction].find((kind) => isOfKind(probe, kind));
  if (exempt) return { allowed: true, reason: `${exempt.name} is always allowed` };

  const groups = filter.groupIds.map((id) => node.get("security_groups", id));
  for (const group of groups) {
    const rule = rulesOf(node, group.id, driver).find(
      (one) => one.direction === direction && admits(node, permitOf(one), probe),
    );
    if (rule) {
      const reason = `${rule.name ? `rule ${rule.name}` : "the rule"} (${describeRule(node, rule)}) of security group ${nameOf(group)}`;
      return { allowed: true, reason, rule };
    }
  }
  const names = groups.map(nameOf).join(", ");
  return {
    allowed: false,
    reason: names
      ? `no ${direction} rule of security group${groups.length > 1 ? "s" : ""} ${names} allows it`
      : "the port's list of security groups is empty",
  };
}
