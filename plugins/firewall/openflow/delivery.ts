// Sends what is meant for a guest through that guest's ingress rules.
import {
  type Action,
  action,
  type Flow,
  type FlowsObject,
  flow,
  flows,
  isTunnelType,
  labelOf,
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
} from "nucleon";
import { layoutOf } from "../../br/index.ts";
import {
  ALWAYS_ALLOWED,
  DHCP_REQUEST,
  DHCP6_REQUEST,
  LISTENER_REPORTS,
  ROUTER_SOLICITATION,
} from "../control-traffic.ts";
import type { Guest } from "../guests.ts";
import { Flag, Fw, matchOf, RARP, takeUp } from "./layout.ts";
import { leaveCommitTo } from "./tracking.ts";

/** Multicast that routers and DHCP servers listen for. Only the switch's own flooding reaches them. */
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

const copyTo = (guest: Guest): Action[] =>
  guest.filter ? [takeUp(guest, Flag.COPY), resubmit(Fw.TRACK)] : [action(`output:${guest.ofport}`)];

/** Gives each guest a copy that its own rules decide on. `onward` is for a packet that has not yet left this node. */
const copyFlows = (
  priority: number,
  match: Match,
  guests: readonly Guest[],
  onward: readonly Action[] = [],
): Flow[] => [
  flow(Stage.DELIVER, priority, { ...match, vlan: "none" }, [...onward, ...guests.flatMap(copyTo)]),
  flow(Stage.DELIVER, priority, { ...match, vlan: "any" }, [POP_VLAN, ...guests.flatMap(copyTo)]),
];

function uplinkOf(node: Node, network: Network): string | undefined {
  const { tunnel, physical } = layoutOf(node);
  if (isTunnelType(network["provider:network_type"])) return tunnel?.patchTun;
  return physical.find(({ physnet }) => physnet === network["provider:physical_network"])?.intPort;
}

/** Flooding would pass every filter by. Multicast answers nothing, so it is judged without tracking. */
function multicastFlows(node: Node, { network, vlan }: Guest, guests: readonly Guest[]): Flow[] {
  const uplink = uplinkOf(node, network);
  return copyFlows(
    10,
    { [NETWORK_REGISTER]: vlan, ethDst: MULTICAST },
    guests.map((guest) => ({ ...guest, filter: guest.filter && { ...guest.filter, stateful: false } })),
    uplink ? [pushVlan(vlan), output(uplink), POP_VLAN] : [],
  );
}

function unicastFlows(mac: string, guest: Guest, holders: readonly Guest[]): Flow[] {
  const match = { [NETWORK_REGISTER]: guest.vlan, ethDst: mac };
  // The guests that share a virtual MAC may differ in their rules.
  if (holders.length > 1) return copyFlows(20, match, holders);
  return [
    flow(Stage.DELIVER, 20, match, [takeUp(guest), resubmit(Fw.TRACK)]),
    ...(guest.filter?.stateful && mac === guest.port.mac_address ? [leaveCommitTo(guest, mac)] : []),
  ];
}

export function* deliveryFlows(node: Node, all: readonly Guest[]): Iterable<FlowsObject> {
  for (const [network, guests] of Map.groupBy(all, (guest) => guest.network)) {
    const first = guests.find(({ filter }) => filter);
    if (!first) continue;
    yield flows(node.integrationBridge, labelOf("networks", network), multicastFlows(node, first, guests));

    const claims = guests.flatMap((guest) => guest.identities.map(({ mac }) => ({ mac, guest })));
    for (const [mac, list] of Map.groupBy(claims, (claim) => claim.mac)) {
      const holders = list.map(({ guest }) => guest);
      const filtered = holders.find(({ filter }) => filter);
      if (filtered) yield flows(node.integrationBridge, filtered.label, unicastFlows(mac, filtered, holders));
    }
  }
}
