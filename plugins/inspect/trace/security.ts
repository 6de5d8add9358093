import { contains, labelOf, type Node, nameOf, type Port } from "nucleon/internal";
import { allowedSourcesOf, type Decision, decide, filterOf, firewallDriverOf } from "../../firewall/index.ts";
import { DRIFT, type TraceContext } from "./context.ts";
import { type Packet, probeOf, replyTo } from "./packet.ts";

export type Direction = "ingress" | "egress";

export const refusal = (port: Port, direction: Direction, reason: string): string =>
  `it may not ${direction === "egress" ? "leave" : "enter"} ${labelOf("ports", port)}, as ${reason}`;

/** "under rule … of security group web", "because port security is off". */
export const reasonPhrase = ({ rule, reason }: Decision): string => `${rule ? "under" : "because"} ${reason}`;

export const spoofingReason = (port: Port, { src }: Packet): string =>
  `anti-spoofing drops it, as ${src} is not an address of ${labelOf("ports", port)}`;

/** False when the guest is only the packet's next hop. */
export const isFinalDestination = (port: Port, { dst }: Packet): boolean =>
  allowedSourcesOf(port).some(({ cidrs }) => cidrs.some((cidr) => contains(cidr, dst)));

/**
 * Why the reply would be dropped: by anti-spoofing on its source, or by a stateless filter's rules for the other
 * direction.
 */
export function replyDropReason(node: Node, port: Port, direction: Direction, packet: Packet): string | undefined {
  const isGuarded = port.port_security_enabled && firewallDriverOf(node.config) !== "noop";
  if (direction === "ingress" && isGuarded && !isFinalDestination(port, packet))
    return `${labelOf("ports", port)} may not answer from ${packet.dst}, which is not among its allowed_address_pairs`;
  if (filterOf(node, port)?.stateful !== false) return undefined;
  const back = direction === "egress" ? "ingress" : "egress";
  const { allowed, reason } = decide(node, port, back, replyTo(probeOf(packet, direction)));
  return allowed ? undefined : `${labelOf("ports", port)} has stateless security groups, and ${reason}`;
}

/**
 * Records the live filter's verdict, and returns the reason for a drop. The stored rules only name the rule, and the
 * step says so where they disagree.
 */
export function recordVerdict(
  trace: TraceContext,
  { place, port, direction, allowed }: { place: string; port: Port; direction: Direction; allowed: boolean },
  packet: Packet,
): string | undefined {
  const stored = decide(trace.node, port, direction, probeOf(packet, direction));
  const agrees = stored.allowed === allowed;
  const reason = agrees
    ? stored.reason
    : `the live filter ${allowed ? "passes" : "refuses"} it against the stored rules (${stored.reason}); ${DRIFT}`;
  trace.add({
    place,
    kind: "security",
    port: nameOf(port),
    direction,
    allowed,
    rule_id: (agrees && stored.rule?.id) || null,
    text: `${direction} of ${labelOf("ports", port)} ${allowed ? "allowed" : "denied"}: ${reason}`,
  });
  if (!allowed) return refusal(port, direction, reason);
  trace.replyDropped ??= replyDropReason(trace.node, port, direction, packet);
  return undefined;
}
