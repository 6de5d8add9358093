// Sends traffic for a guest through that guest's ingress rules.
import {
  type Action,
  destinationOf,
  type Flow,
  flow,
  type Match,
  MULTICAST,
  NETWORK_REGISTER,
  type Network,
  type Node,
  output,
  POP_VLAN,
  pushVlan,
  resubmit,
  Stage,
} from "nucleon/internal";
import { type MacClaim, uplinkOf } from "../../net/index.ts";
import {
  ALWAYS_ALLOWED,
  DHCP_REQUEST,
  DHCP6_REQUEST,
  LISTENER_REPORTS,
  ROUTER_SOLICITATION,
} from "../control-traffic.ts";
import { type Guest, guestsOn } from "../guests.ts";
import { firewallDriverOf } from "../options.ts";
import { FILTERED_PORT, Flag, Fw, matchOf, RARP, selectPort } from "./layout.ts";
import { leaveCommitTo } from "./tracking.ts";

/** Multicast for routers and DHCP servers, which only the network's flood list reaches. */
const FOR_SERVICES: Match[] = [
  { ...matchOf(DHCP_REQUEST), ipDst: "255.255.255.255" },
  { ...matchOf(DHCP6_REQUEST), ipDst: "ff02::1:2" },
  ...[ROUTER_SOLICITATION, ...LISTENER_REPORTS].map(matchOf),
].map((match) => ({ ...match, ethDst: MULTICAST }));

export function exemptionFlows(ethertypes: readonly number[]): Flow[] {
  const exempt: Match[] = [
    { protocol: "arp" },
    ...[RARP, ...ethertypes].map((ethType) => ({ ethType })),
    ...ALWAYS_ALLOWED.ingress.map(matchOf),
    ...FOR_SERVICES,
  ];
  return exempt.map((match) => flow(Stage.DELIVER, 30, match, [resubmit(Stage.QOS_TO_PORT)]));
}

/** Outputs an untagged frame to the uplink. OVS skips that for a frame that came in by it. */
function toUplink(node: Node, { network, vlan }: Guest): Action[] {
  const uplink = uplinkOf(node, network);
  return uplink ? [pushVlan(vlan), output(uplink), POP_VLAN] : [];
}

/** Delivers a copy to the guest, through its own filter. */
const copyTo = (guest: Guest): Action[] =>
  guest.filter ? [selectPort(guest, Flag.COPY), resubmit(Fw.TRACK)] : [output(guest.device.name)];

/** Delivers an untagged IP packet to this guest alone, whatever its MAC, and through the filter that flows have for it. */
export const deliverTo = (node: Node, guest: Guest): Action[] =>
  copyTo(guest.linuxBridge || firewallDriverOf(node.config) === "noop" ? { ...guest, filter: undefined } : guest);

/** Multicast is never a reply, so it skips conntrack. */
const untracked = (guest: Guest): Guest => ({ ...guest, filter: guest.filter && { ...guest.filter, stateful: false } });

/** What delivers a multicast packet to each guest of a network, by the name of its interface. */
export const multicastCopiesOn = (node: Node, network: Network): Map<string, Action[]> =>
  new Map(guestsOn(node, network).map((guest) => [guest.device.name, deliverTo(node, untracked(guest))]));

/** Sends a copy of multicast through each guest's filter, which flooding would bypass. */
export function multicastFlows(node: Node, first: Guest, guests: readonly Guest[]): Flow[] {
  const match = { [NETWORK_REGISTER]: first.vlan, ethDst: MULTICAST };
  const copies = guests.map(untracked).flatMap(copyTo);
  return [
    flow(Stage.DELIVER, 10, { ...match, vlan: "none" }, [...toUplink(node, first), ...copies]),
    flow(Stage.DELIVER, 10, { ...match, vlan: "any" }, [POP_VLAN, ...copies]),
  ];
}

/** `guest` is the first of the holders that has a filter. */
export function* unicastFlows(guest: Guest, { mac, holders, isVirtual }: MacClaim<Guest>): Iterable<Flow> {
  const match = { [NETWORK_REGISTER]: guest.vlan, ethDst: mac };
  // Also forward a virtual MAC's traffic: its current holder may be on another node, with its own filter.
  const onward = isVirtual ? [resubmit(Stage.UNKNOWN_MAC)] : [];

  // Filter a copy for each guest that shares the MAC, since their rules may differ.
  const filtered = holders.length > 1 ? holders.flatMap(copyTo) : [selectPort(guest), resubmit(Fw.TRACK)];
  // After the filter, output to the guest alone, since a copy has already been forwarded.
  if (holders.length === 1 && isVirtual)
    yield flow(Stage.BY_MAC, 15, { ...match, [FILTERED_PORT]: [guest.ofport, Flag.LEAVING | 0xffff] }, [
      output(guest.device.name),
    ]);
  if (isVirtual || holders.length > 1) {
    yield flow(Stage.DELIVER, 20, { ...match, vlan: "none" }, [...onward, ...filtered]);
    yield flow(Stage.DELIVER, 20, { ...match, vlan: "any" }, [POP_VLAN, ...onward, ...filtered]);
    return;
  }
  yield flow(Stage.DELIVER, 20, match, filtered);
  // A migrating guest may be answering from its other host, where this entry would be missed.
  if (guest.filter?.stateful && !destinationOf(guest.port)) yield leaveCommitTo(guest, mac);
}
