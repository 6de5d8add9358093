import { flows, type HostObject, type Node } from "nucleon/internal";
import { type Guest, groupsUsedBy } from "../guests.ts";
import { firewallOptions } from "../options.ts";
import type { Permits } from "../permits.ts";
import { antiSpoofingFlows, sharedSourceFlows } from "./anti-spoofing.ts";
import { deliveryFlows, exemptionFlows } from "./delivery.ts";
import { groupFlows, membershipFlow, sharedRuleFlows } from "./rules.ts";
import { serviceFlows } from "./services.ts";
import { acceptFlows, leaveToIptables, trackingFlows } from "./tracking.ts";

const OWNER = "firewall";

/** Anti-spoofing for each guest with port security, and security groups for each one with a filter that iptables lacks. */
export function* openflowFirewall(
  node: Node,
  all: readonly Guest[],
  permits: Permits,
  inIptables: ReadonlySet<Guest> = new Set(),
): Iterable<HostObject> {
  const guests = all.map((guest) => (inIptables.has(guest) ? { ...guest, filter: undefined } : guest));
  const bridge = node.integrationBridge;
  const ethertypes = node.option(firewallOptions.ethertypes);
  const secured = guests.filter(({ port }) => port.port_security_enabled);
  if (secured.length === 0) return;
  yield flows(bridge, OWNER, [...sharedSourceFlows(ethertypes), ...serviceFlows()]);
  for (const { device } of secured)
    yield { kind: "switch-port", bridge, name: device.name, ownership: "guest", antiSpoofed: true };
  for (const guest of secured)
    yield flows(bridge, guest.label, [
      ...antiSpoofingFlows(guest),
      ...(guest.filter ? [membershipFlow(node, guest)] : []),
    ]);

  if (all.some(({ filter }) => filter)) yield flows(bridge, OWNER, acceptFlows());
  for (const guest of inIptables) if (guest.filter) yield flows(bridge, guest.label, [leaveToIptables(guest)]);
  if (!secured.some(({ filter }) => filter)) return;
  yield flows(bridge, OWNER, [...exemptionFlows(ethertypes), ...trackingFlows(), ...sharedRuleFlows()]);
  yield* deliveryFlows(node, guests);
  yield* groupFlows(node, groupsUsedBy(secured), permits);
}
