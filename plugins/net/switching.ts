// Layer 2 switching on br-int. NORMAL would flood to every interface without a tag, since that is a trunk of all
// VLANs, and past every filter. So each network has its own MAC table and flood list, in flows.
import {
  type Action,
  action,
  DEAD_VLAN,
  DROP,
  type Flow,
  fixedAddressesOf,
  flow,
  hex,
  learnedCookie,
  MULTICAST,
  NETWORK_REGISTER,
  type Node,
  output,
  POP_VLAN,
  pushVlan,
  resubmit,
  Stage,
} from "nucleon/internal";
import type { Member, Segment } from "./segments.ts";

/** STP, LACP, LLDP and their like, which no bridge passes on. */
const LINK_LOCAL_MULTICAST = "01:80:c2:00:00:00/ff:ff:ff:ff:ff:f0";
const PRIORITY_TAG = 0;
const VLAN_PRESENT = 0x1000;
/** The limit of learned MACs per network. Frames for further MACs are flooded to the ports without port security. */
const MAX_LEARNED_MACS = 2048;

const LOOK_UP = resubmit(Stage.BY_MAC);

/**
 * Drops a VLAN's tagged frames from unknown interfaces. They would fall to NORMAL, where a trunk could choose its VLAN.
 */
const dropTagged = (vlan: number): Flow => flow(Stage.CLASSIFY, 2, { vlan }, DROP);

export const sharedSwitchingFlows = (): Flow[] => [
  dropTagged(PRIORITY_TAG),
  dropTagged(DEAD_VLAN),
  // Drop tagged frames here, since later stages take a tag to mean that the frame came from another bridge.
  flow(Stage.SWITCH, 10, { vlan: "any" }, DROP),
  flow(Stage.OUTPUT, 1, { vlan: "any" }, [POP_VLAN, LOOK_UP]),
  flow(Stage.OUTPUT, 0, {}, [LOOK_UP]),
  flow(Stage.BY_MAC, 40, { ethDst: LINK_LOCAL_MULTICAST }, DROP),
  flow(Stage.BY_MAC, 30, { ethDst: MULTICAST }, [resubmit(Stage.FLOOD)]),
  flow(Stage.BY_MAC, 0, {}, [resubmit(Stage.UNKNOWN_MAC)]),
];

/** Outputs to the members and the uplink. The list may include the ingress port, which OVS skips. */
const sendTo = ({ vlan, uplink }: Segment, members: readonly Member[]): Action[] => [
  ...members.map(({ name }) => output(name)),
  ...(uplink ? [pushVlan(vlan), output(uplink), POP_VLAN] : []),
];

/** MAC learning on open ports and the uplink. The learned flows are deleted when the open ports change. */
function* learningFlows({ vlan, network }: Segment, open: readonly Member[]): Iterable<Flow> {
  const cookie = learnedCookie([network.id, vlan, ...open.map(({ name, ofport }) => `${name}:${ofport}`)].join("/"));
  const learn = (...back: string[]): Action =>
    action(
      `learn(${[
        `table=${Stage.UNKNOWN_MAC},hard_timeout=300,priority=10,delete_learned,cookie=${cookie},limit=${MAX_LEARNED_MACS}`,
        "NXM_NX_REG6[0..11],NXM_OF_ETH_DST[]=NXM_OF_ETH_SRC[]",
        ...back,
      ].join(",")})`,
    );
  const setTag = (tci: number): string => `load:${hex(tci)}->NXM_OF_VLAN_TCI[]`;
  const back = "output:NXM_OF_IN_PORT[]";
  const here = { [NETWORK_REGISTER]: vlan };

  for (const { name } of open) yield flow(Stage.OUTPUT, 3, { inPort: name }, [resubmit(Stage.LEARN_MAC)]);
  yield flow(Stage.LEARN_MAC, 1, here, [learn(back), LOOK_UP]);
  yield flow(Stage.OUTPUT, 2, { ...here, vlan: "any" }, [
    learn(setTag(VLAN_PRESENT | vlan), back, setTag(0)),
    POP_VLAN,
    LOOK_UP,
  ]);
}

/**
 * A network's flood lists. Unknown unicast goes to the uplink and the open ports; learning is needed only with open
 * ports.
 */
export function* segmentFlows(segment: Segment): Iterable<Flow> {
  const here = { [NETWORK_REGISTER]: segment.vlan };
  const open = segment.members.filter(({ isOpen }) => isOpen);
  yield dropTagged(segment.vlan);
  yield flow(Stage.FLOOD, 1, here, sendTo(segment, segment.members));
  yield flow(Stage.UNKNOWN_MAC, 1, here, sendTo(segment, open));
  if (open.length > 0) yield* learningFlows(segment, open);
}

/**
 * Keeps HA routers' ARP from each other. When a hundred fail over at once, each announces its address and asks for its
 * gateway, and a copy for every other would stall the userspace datapath for seconds.
 */
export function* haArpFlows(node: Node, segment: Segment): Iterable<Flow> {
  const routers = segment.members.flatMap(({ name, haPort }) => (haPort ? { name, port: haPort } : []));
  if (routers.length < 2) return;
  const request = { protocol: "arp", [NETWORK_REGISTER]: segment.vlan } as const;
  const toOthers = resubmit(Stage.FLOOD_BESIDE_HA);
  const held = new Set(routers.flatMap(({ port }) => fixedAddressesOf(port, 4)));
  const others = segment.members.filter(({ haPort }) => !haPort);
  yield flow(Stage.FLOOD_BESIDE_HA, 1, { [NETWORK_REGISTER]: segment.vlan }, sendTo(segment, others));
  for (const { name, port } of routers)
    for (const { ip_address, subnet_id } of port.fixed_ips.filter(({ ip_address }) => held.has(ip_address))) {
      yield flow(Stage.FLOOD, 2, { ...request, arpTargetIp: ip_address }, [output(name), toOthers]);
      const gateway = node.get("subnets", subnet_id).gateway_ip;
      if (gateway && !held.has(gateway))
        yield flow(Stage.FLOOD, 2, { ...request, ethSrc: port.mac_address, arpTargetIp: gateway }, [toOthers]);
    }
}

/** A guest's MAC, below the learned flows: without port security it may move to another guest, as a bond's does. */
export const movableMacFlow = (vlan: number, ethDst: string, name: string): Flow =>
  flow(Stage.UNKNOWN_MAC, 5, { [NETWORK_REGISTER]: vlan, ethDst }, [output(name)]);

/** A static FDB entry. A virtual MAC's frames are also forwarded, since its current holder may be on another node. */
export const macFlow = (vlan: number, ethDst: string, holders: readonly string[], isVirtual: boolean): Flow =>
  flow(Stage.BY_MAC, 10, { [NETWORK_REGISTER]: vlan, ethDst }, [
    ...holders.map(output),
    ...(isVirtual ? [resubmit(Stage.UNKNOWN_MAC)] : []),
  ]);
