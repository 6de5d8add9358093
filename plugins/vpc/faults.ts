// Packets that br-router cannot forward. Flows detect the fault, and the slow path makes the ICMP error or the
// fragments. As in a kernel, the check is after routing and before NAT, so an error quotes the packet as its sender
// knows it.
import {
  type Action,
  action,
  type Flow,
  familyOf,
  flow,
  type Match,
  type MeterObject,
  move,
  type Network,
  type Node,
  POP_VLAN,
  pushVlan,
  resubmit,
  setEthDst,
  setField,
  setRegister,
  unique,
} from "nucleon/internal";
import { FIELDS } from "./hops.ts";
import type { FlowInterface, FlowRouter } from "./routers.ts";
import {
  ARRIVAL,
  CHECK,
  FAULT,
  FAULT_FIELD,
  Fault,
  HELD_TAG_FIELD,
  MTU_MASK,
  ONWARD_SHIFT,
  ROUTER_BRIDGE,
  ROUTER_REGISTER,
  SLOW_PATH_CONTROLLER,
  RouterTable as Table,
} from "./tables.ts";

const ETHERNET_HEADER = 14;
const TAG_FIELD = "NXM_OF_VLAN_TCI[0..11]";

/** The tables in which a packet may go on after its check. */
const ONWARD = [Table.V2_FG_INGRESS, Table.V2_FIP, Table.V2_FG, Table.V2_ARP] as const;
const ONWARD_MASK = 0xff << ONWARD_SHIFT;

export const UNCHECKED: Match = { [CHECK]: 0 };

/** Suppresses ICMP errors, for a packet that the router originated or has translated. */
export const NO_ERRORS = setRegister(ARRIVAL, 0);

/** Checks the TTL, and the size against the network that comes next. Nothing may follow in a flow: a size check does not return. */
export const checkThen = (table: (typeof ONWARD)[number], next?: Network): Action[] => [
  setRegister(CHECK, (table << ONWARD_SHIFT) | Math.min(next?.mtu ?? MTU_MASK, MTU_MASK)),
  resubmit(Table.CHECK),
];

export const reject = (fault: Fault): Action[] => [setRegister(FAULT, fault), resubmit(Table.SLOW_PATH)];

export function* faultStages(): Iterable<Flow> {
  yield flow(Table.CHECK, 30, { [ARRIVAL]: 0 }, [resubmit(Table.CHECKED)]);
  for (const { protocol } of Object.values(FIELDS))
    for (const ttl of [0, 1]) yield flow(Table.CHECK, 20, { protocol, ttl }, reject(Fault.TTL_EXCEEDED));
  yield flow(Table.CHECK, 0, {}, [resubmit(Table.CHECKED)]);

  yield flow(Table.MEASURED, 1, { [FAULT]: Fault.TOO_BIG }, [resubmit(Table.SLOW_PATH)]);
  yield flow(Table.MEASURED, 0, {}, [resubmit(Table.FITS)]);
  yield flow(Table.FITS, 0, {}, [pushVlan(0), move(HELD_TAG_FIELD, TAG_FIELD), resubmit(Table.CHECKED)]);
  for (const table of ONWARD)
    yield flow(Table.CHECKED, 1, { [CHECK]: [table << ONWARD_SHIFT, ONWARD_MASK] }, [resubmit(table)]);
}

/**
 * Checks the size with the VLAN tag popped, since one datapath counts the tag in a frame's length and the other does
 * not.
 */
const measure = (mtu: number): Action[] => [
  move(TAG_FIELD, HELD_TAG_FIELD),
  POP_VLAN,
  setRegister(FAULT, 0),
  action(`check_pkt_larger(${mtu + ETHERNET_HEADER})->${FAULT_FIELD}[0]`),
  resubmit(Table.MEASURED),
];

/** MTU checks, only for packets routed to a network with a smaller MTU. */
function* sizeChecks({ number, interfaces, translations, direct }: FlowRouter): Iterable<Flow> {
  const sides = [...interfaces, ...[...translations, direct ?? []].flat().map(({ uplink }) => uplink)];
  const mtus = unique(sides.map(({ network }) => network.mtu));
  for (const [vlan, from] of new Map(sides.map(({ vlan, network }) => [vlan, network.mtu])))
    for (const mtu of mtus.filter((to) => to < from))
      yield flow(
        Table.CHECK,
        10,
        { [ROUTER_REGISTER]: number, vlan: "any", [ARRIVAL]: vlan, [CHECK]: [mtu, MTU_MASK] },
        measure(mtu),
      );
}

/** Gives an ICMP error the router's address on the ingress network as its source, and routes it as if from there. */
function* errorsOn({ number }: FlowRouter, vlan: number, interfaces: readonly FlowInterface[]): Iterable<Flow> {
  const addresses = interfaces.flatMap(({ port, addresses }) => addresses.map((address) => ({ ...address, port })));
  for (const [family, own] of Map.groupBy(addresses, ({ ip }) => familyOf(ip)))
    for (const [index, { ip, subnet, port }] of own.entries()) {
      const arrived: Match = { protocol: FIELDS[family].protocol, [ROUTER_REGISTER]: number, [ARRIVAL]: vlan };
      const route = [pushVlan(vlan), setEthDst(port.mac_address), resubmit(Table.V2_GW_EGRESS)];
      const fromAddress = [setField(family === 4 ? "ip_src" : "ipv6_src", ip), ...route];
      if (index > 0) yield flow(Table.ICMP_ERROR, 2, { ...arrived, ipDst: subnet.cidr }, fromAddress);
      else {
        yield flow(Table.ICMP_ERROR, 1, arrived, fromAddress);
        // A reply to a packet for the router keeps that packet's destination as its source.
        yield flow(Table.ICMP_ERROR, 3, { ...arrived, [FAULT]: Fault.FOR_ROUTER }, route);
      }
    }
}

const METERS = { name: "router-meter", min: 0x8000, max: 0xffff };
/**
 * Further routers share meters: each takes an `ovs-ofctl` process to create, which delays refilling a restarted switch.
 */
const MAX_METERS = 32;
const SLOW_PATH_PACKETS_A_SECOND = 1000;

/** Rate-limits a router's packets to the slow path. The datapath drops the excess, so a flood causes no upcalls. */
export const slowPathMeter = (node: Node, { router }: FlowRouter): MeterObject => ({
  kind: "meter",
  bridge: ROUTER_BRIDGE,
  id: METERS.min + ((node.allocator.number(METERS, router.id) as number) % MAX_METERS),
  pps: SLOW_PATH_PACKETS_A_SECOND,
  burstPackets: SLOW_PATH_PACKETS_A_SECOND / 5,
});

export function* faultFlows(one: FlowRouter, meter: MeterObject): Iterable<Flow> {
  yield* sizeChecks(one);
  yield flow(Table.SLOW_PATH, 1, { [ROUTER_REGISTER]: one.number }, [
    action(`meter:${meter.id}`),
    action(`controller(id=${SLOW_PATH_CONTROLLER})`),
  ]);
  for (const [vlan, interfaces] of Map.groupBy(one.interfaces, (iface) => iface.vlan))
    yield* errorsOn(one, vlan, interfaces);
}
