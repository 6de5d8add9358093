import { contains, labelOf, type Node, nameOf, type Port } from "nucleon/internal";
import { allowedSourcesOf, type Decision, decide, filterOf, firewallDriverOf } from "../../firewall/index.ts";
import { DRIFT, type Journey } from "./journey.ts";
import { type Packet, probeOf, replyTo } from "./packet.ts";

export type Direction = "ingress" | "egress";

export const refusal = (port: Port, direction: Direction, reason: string): string =>
  `it may not ${direction === "egress" ? "leave" : "enter"} ${labelOf("ports", port)}, as ${reason}`;

/** "under rule … of security group web", "because port security is off". */
export const grounds = ({ rule, reason }: Decision): string => `${rule ? "under" : "because"} ${reason}`;

export const forgery = (port: Port, { src }: Packet): string =>
  `anti-spoofing drops it, as ${src} is not an address of ${labelOf("ports", port)}`;

/** False when the guest is only the packet's next hop. */
export const isFinalStop = (port: Port, { dst }: Packet): boolean =>
  allowedSourcesOf(port).some(({ cidrs }) => cidrs.some((cidr) => contains(cidr, dst)));

/** Anti-spoofing sees the answer's source, and a stateless filter judges it as a packet in its own right. */
export function refusedAnswer(node: Node, port: Port, direction: Direction, packet: Packet): string | undefined {
  const isGuarded = port.port_security_enabled && firewallDriverOf(node.config) !== "noop";
  if (direction === "ingress" && isGuarded && !isFinalStop(port, packet))
    return `${labelOf("ports", port)} may not answer from ${packet.dst}, which is not among its allowed_address_pairs`;
  if (filterOf(node, port)?.stateful !== false) return undefined;
  const back = direction === "egress" ? "ingress" : "egress";
  const { allowed, reason } = decide(node, port, back, replyTo(probeOf(packet, direction)));
  return allowed ? undefined : `${labelOf("ports", port)} is filtered without state, and ${reason}`;
}

/**
 * Records what a port's live filter did. The stored rules only put a name to that, and where they disagree the step
 * says so. Returns why the packet was refused, if it was.
 */
export function judge(
  journey: Journey,
  { place, port, direction, allowed }: { place: string; port: Port; direction: Direction; allowed: boolean },
  packet: Packet,
): string | undefined {
  const stored = decide(journey.node, port, direction, probeOf(packet, direction));
  const agrees = stored.allowed === allowed;
  const reason = agrees
    ? stored.reason
    : `the live filter ${allowed ? "passes" : "refuses"} it against the stored rules (${stored.reason}); ${DRIFT}`;
  journey.add({
    place,
    kind: "security",
    port: nameOf(port),
    direction,
    allowed,
    rule_id: (agrees && stored.rule?.id) || null,
    text: `${direction} of ${labelOf("ports", port)} ${allowed ? "allowed" : "denied"}: ${reason}`,
  });
  if (!allowed) return refusal(port, direction, reason);
  journey.answerRefused ??= refusedAnswer(journey.node, port, direction, packet);
  return undefined;
}
