// Sends what is meant for a guest through that guest's ingress rules.
import {
  type Action,
  type Flow,
  type FlowsObject,
  flow,
  flows,
  labelOf,
  type Match,
  MULTICAST,
  NETWORK_REGISTER,
  type Node,
  output,
  POP_VLAN,
  pushVlan,
  resubmit,
  Stage,
} from "nucleon/internal";
import { uplinkOf, virtualMacsOf } from "../../net/index.ts";
import {
  ALWAYS_ALLOWED,
  DHCP_REQUEST,
  DHCP6_REQUEST,
  LISTENER_REPORTS,
  ROUTER_SOLICITATION,
} from "../control-traffic.ts";
import type { Guest } from "../guests.ts";
import { Flag, Fw, matchOf, RARP, SUBJECT, takeUp } from "./layout.ts";
import { leaveCommitTo } from "./tracking.ts";

/** Multicast that routers and DHCP servers listen for. Only the network's flood list reaches them. */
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

/** Sends an untagged frame on to the other nodes. The switch leaves this out for one that came from there. */
function toUplink(node: Node, { network, vlan }: Guest): Action[] {
  const uplink = uplinkOf(node, network);
  return uplink ? [pushVlan(vlan), output(uplink), POP_VLAN] : [];
}

/** A copy that the guest's own rules decide on. */
const copyTo = (guest: Guest): Action[] =>
  guest.filter ? [takeUp(guest, Flag.COPY), resubmit(Fw.TRACK)] : [output(guest.device.name)];

/** Flooding would pass every filter by. Multicast answers nothing, so it is judged without tracking. */
function multicastFlows(node: Node, first: Guest, guests: readonly Guest[]): Flow[] {
  const match = { [NETWORK_REGISTER]: first.vlan, ethDst: MULTICAST };
  const copies = guests.flatMap((guest) =>
    copyTo({ ...guest, filter: guest.filter && { ...guest.filter, stateful: false } }),
  );
  return [
    flow(Stage.DELIVER, 10, { ...match, vlan: "none" }, [...toUplink(node, first), ...copies]),
    flow(Stage.DELIVER, 10, { ...match, vlan: "any" }, [POP_VLAN, ...copies]),
  ];
}

function* unicastFlows(mac: string, guest: Guest, holders: readonly Guest[], isVirtual: boolean): Iterable<Flow> {
  const match = { [NETWORK_REGISTER]: guest.vlan, ethDst: mac };
  // Whoever holds a virtual MAC just now may be on another node, where other rules decide.
  const onward = isVirtual ? [resubmit(Stage.UNKNOWN_MAC)] : [];
  if (!guest.filter) return;

  // The guests that share a MAC may differ in their rules.
  const judged = holders.length > 1 ? holders.flatMap(copyTo) : [takeUp(guest), resubmit(Fw.TRACK)];
  // What the guest's rules have let in has had its copy sent on already.
  if (holders.length === 1 && isVirtual)
    yield flow(Stage.BY_MAC, 15, { ...match, [SUBJECT]: [guest.ofport, Flag.LEAVING | 0xffff] }, [
      output(guest.device.name),
    ]);
  if (isVirtual || holders.length > 1) {
    yield flow(Stage.DELIVER, 20, { ...match, vlan: "none" }, [...onward, ...judged]);
    yield flow(Stage.DELIVER, 20, { ...match, vlan: "any" }, [POP_VLAN, ...onward, ...judged]);
    return;
  }
  yield flow(Stage.DELIVER, 20, match, judged);
  if (guest.filter.stateful) yield leaveCommitTo(guest, mac);
}

export function* deliveryFlows(node: Node, all: readonly Guest[]): Iterable<FlowsObject> {
  for (const [network, guests] of Map.groupBy(all, (guest) => guest.network)) {
    const first = guests.find(({ filter }) => filter);
    if (!first) continue;
    yield flows(node.integrationBridge, labelOf("networks", network), multicastFlows(node, first, guests));

    const virtual = virtualMacsOf(node, network);
    const claims = guests.flatMap((guest) => guest.identities.map(({ mac }) => ({ mac, guest })));
    for (const [mac, list] of Map.groupBy(claims, (claim) => claim.mac)) {
      const holders = list.map(({ guest }) => guest);
      const holder = holders.find(({ filter }) => filter) ?? (holders[0] as Guest);
      yield flows(node.integrationBridge, holder.label, unicastFlows(mac, holder, holders, virtual.has(mac)));
    }
  }
}
