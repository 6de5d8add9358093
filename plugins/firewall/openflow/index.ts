import { flows, type Network, ownerOf, part } from "nucleon/internal";
import { type MacClaim, macClaimsOf } from "../../net/index.ts";
import { FILTERED, FILTERED_IN_FLOWS, type Guest, guestsOn, SECURED } from "../guests.ts";
import { firewallOptions } from "../options.ts";
import { antiSpoofingFlows, sharedSourceFlows } from "./anti-spoofing.ts";
import { exemptionFlows, multicastFlows, unicastFlows } from "./delivery.ts";
import { OWNER } from "./layout.ts";
import { groupFlows, membershipFlow, sharedRuleFlows } from "./rules.ts";
import { serviceFlows } from "./services.ts";
import { acceptFlows, leaveToIptables, trackingFlows } from "./tracking.ts";

const guestFlows = part(function* (node, name: string, guest: Guest, claims: MacClaim<Guest>[], isInIptables: boolean) {
  const bridge = node.integrationBridge;
  yield { kind: "switch-port", bridge, name, ownership: "guest", antiSpoofed: true };
  yield flows(bridge, ownerOf("ports", guest.port), [
    ...antiSpoofingFlows(guest),
    ...(guest.filter ? [membershipFlow(node, guest)] : []),
    ...(isInIptables ? [leaveToIptables(guest)] : []),
    ...claims.flatMap((claim) => [...unicastFlows(guest, claim)]),
  ]);
});

const networkFlows = part(function* (node, network: Network) {
  const all = guestsOn(node, network);
  // To the flows, a guest that iptables filters has no filter.
  const guests = all.map((guest) => (guest.linuxBridge ? { ...guest, filter: undefined } : guest));
  const first = guests.find(({ filter }) => filter);
  if (first) yield flows(node.integrationBridge, ownerOf("networks", network), multicastFlows(node, first, guests));
  const claims = Map.groupBy(first ? macClaimsOf(node, network, guests) : [], ({ holders }) =>
    holders.find(({ filter }) => filter),
  );
  for (const [index, guest] of guests.entries())
    if (guest.port.port_security_enabled)
      yield* guestFlows(node, guest.device.name, guest, claims.get(guest) ?? [], guest.filter !== all[index]?.filter);
});

const allNetworkFlows = part(function* (node) {
  for (const network of node.cloud.networks) yield* networkFlows(node, network);
});

/** Anti-spoofing for each guest with port security, and security groups for each one with a filter that iptables lacks. */
export const openflowFirewall = part(function* (node) {
  if (!SECURED.exists(node)) return;
  const bridge = node.integrationBridge;
  const ethertypes = node.option(firewallOptions.ethertypes);
  yield flows(bridge, OWNER, [...sharedSourceFlows(ethertypes), ...serviceFlows()]);
  yield* allNetworkFlows(node);
  if (FILTERED.exists(node)) yield flows(bridge, OWNER, acceptFlows());
  if (!FILTERED_IN_FLOWS.exists(node)) return;
  yield flows(bridge, OWNER, [...exemptionFlows(ethertypes), ...trackingFlows(), ...sharedRuleFlows()]);
  yield* groupFlows(node);
});
