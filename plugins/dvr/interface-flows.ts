// A distributed router's interface has one MAC and one address on every node. These flows keep its copies from
// ever hearing each other: what a copy sends leaves under the node's DVR MAC, and gets the interface's MAC back on arrival.
import {
  type Action,
  action,
  DeviceOwner,
  DROP,
  deliver,
  type Flow,
  fixedAddressesOf,
  flow,
  flows,
  type HostObject,
  isGuestPort,
  labelOf,
  linkLocalOf,
  type Match,
  type Network,
  type Node,
  output,
  type Port,
  portRef,
  resubmit,
  setEthDst,
  setEthSrc,
  setField,
} from "nucleon/internal";
import { BASE, Int, layoutOf } from "../br/index.ts";
import { interfaceDevice, runsAs } from "../l3/index.ts";
import { switchedNetworks } from "../net/index.ts";
import { type Crossing, crossingOf } from "./crossing.ts";
import { dvrMacOf, peerMacsOf } from "./macs.ts";

/** This node's copy of a router's interface. */
interface Copy {
  port: Port;
  device: string;
}

const ARP_REQUEST: Match = { protocol: "arp", arpOp: 1 };
const ARP_REPLY: Match = { protocol: "arp", arpOp: 2 };
const ROUTER_ADVERTISEMENT: Match = { protocol: "icmp6", icmpType: 134 };
const SOLICITATION: Match = { protocol: "icmp6", icmpType: 135, icmpCode: 0 };
const ADVERTISEMENT: Match = { protocol: "icmp6", icmpType: 136, icmpCode: 0 };

/** Neutron's own L3 agent may be the one that plugs the interfaces, and then the node knows no router. */
function copiesOn(node: Node, network: Network): Copy[] {
  return node.portsOn(network.id).flatMap((port) => {
    if (port.device_owner !== DeviceOwner.DISTRIBUTED_INTERFACE || !port.admin_state_up) return [];
    const router = node.lookup("routers", port.device_id);
    if (router) return runsAs(node, router, "local") ? [{ port, device: interfaceDevice(port) }] : [];
    return node.interfacesFor(port).map(({ name }) => ({ port, device: name }));
  });
}

/** Without `hosts` every port counts as local, so only one that is really here may claim its traffic. */
function isPresent(node: Node, port: Port): boolean {
  if (port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE || !node.isLocal(port)) return false;
  const router = port.device_owner === DeviceOwner.ROUTER_SNAT ? node.lookup("routers", port.device_id) : undefined;
  return router ? runsAs(node, router, "snat") : !isGuestPort(port) || node.interfacesFor(port).length > 0;
}

/** What must not leave the node, and what leaves under its DVR MAC. */
function* outward({ vlan, outTable, goOn }: Crossing, { port }: Copy, dvrMac: string): Iterable<Flow> {
  const mac = port.mac_address;
  const fromCopy = { vlan, ethSrc: mac };
  const leave = [setEthSrc(dvrMac), goOn];

  for (const ip of fixedAddressesOf(port, 4)) yield flow(outTable, 5, { protocol: "arp", vlan, arpTargetIp: ip }, DROP);
  // Each copy has the link-local address, even on an IPv4 network.
  for (const ip of [linkLocalOf(mac), ...fixedAddressesOf(port, 6)])
    yield flow(outTable, 5, { ...SOLICITATION, vlan, ndTarget: ip }, DROP);
  yield flow(outTable, 5, { ...ROUTER_ADVERTISEMENT, ...fromCopy }, DROP);
  yield flow(outTable, 4, { vlan, ethDst: mac }, DROP);

  // An answer sent to the interface would stay on the answering node. So a question names the DVR MAC as its sender,
  // with an address that is not the gateway's, lest the guest take this node for its router.
  yield flow(outTable, 2, { ...ARP_REQUEST, ...fromCopy }, [
    setField("arp_sha", dvrMac),
    setField("arp_spa", "0.0.0.0"),
    ...leave,
  ]);
  if (fixedAddressesOf(port, 6).length > 0)
    yield flow(outTable, 2, { ...SOLICITATION, ...fromCopy }, [
      setField("nd_sll", dvrMac),
      setField("ipv6_src", linkLocalOf(dvrMac)),
      ...leave,
    ]);
  yield flow(outTable, 1, fromCopy, leave);
}

/** The answers to those questions. Nothing in them tells which copy asked, so each gets them. */
function* answers({ arrival, untag }: Crossing, copies: readonly Copy[], dvrMac: string): Iterable<Flow> {
  const toCopy = ({ port, device }: Copy): Action[] => [setEthDst(port.mac_address), output(device)];
  const toUs = { ...arrival, ethDst: dvrMac };
  yield flow(Int.CLASSIFY, 99, { ...ARP_REPLY, ...toUs }, [...untag, ...copies.flatMap(toCopy)]);

  const advertise = copies.flatMap((copy) => {
    const [ip] = fixedAddressesOf(copy.port, 6);
    return ip ? [setField("ipv6_dst", ip), ...toCopy(copy)] : [];
  });
  if (advertise.length > 0) yield flow(Int.CLASSIFY, 99, { ...ADVERTISEMENT, ...toUs }, [...untag, ...advertise]);
}

/** What other nodes have routed to this node's ports. */
function* inward(crossing: Crossing, gateway: Copy, present: readonly Port[]): Iterable<Flow> {
  const { vlan, inTable, arrival, retag, untag } = crossing;
  // br-int would learn the interface's MAC on the wrong port, unless the frame seems to come from the local copy.
  const asIfRoutedHere = [
    ...untag,
    setEthSrc(gateway.port.mac_address),
    action(`set_field:${portRef(gateway.device)}->in_port`),
    ...deliver(vlan),
  ];
  for (const { mac_address } of present) yield flow(inTable, 20, { ...arrival, ethDst: mac_address }, asIfRoutedHere);

  // What may be for any of several nodes keeps the DVR MAC, and so cannot be flooded back.
  const sharedMacs = present.flatMap((port) => port.allowed_address_pairs.flatMap((pair) => pair.mac_address ?? []));
  const hasOpenPort = present.some((port) => isGuestPort(port) && !port.port_security_enabled);
  const kinds: Match[] = hasOpenPort ? [{}] : [ARP_REQUEST, SOLICITATION, ...sharedMacs.map((ethDst) => ({ ethDst }))];
  for (const kind of kinds) yield flow(inTable, 10, { ...kind, ...arrival }, [...retag, ...deliver(vlan)]);
}

/** A node that still has the router as a central one, or is just making its copy, sends under the interface's own MAC. */
const fromStrayCopy = ({ arrival, inTable }: Crossing, { port: { mac_address: ethSrc } }: Copy): Flow[] => [
  flow(Int.CLASSIFY, 5, { ...arrival, ethSrc }, [resubmit(inTable)]),
  flow(inTable, 15, { ...arrival, ethSrc }, DROP),
];

/** br-int floods a frame for a port that has been silent. While a guest moves, two nodes could pass it to and fro. */
const keptHome = ({ vlan, outTable }: Crossing, gateway: Copy, present: readonly Port[]): Flow[] =>
  present.map((port) => flow(outTable, 3, { vlan, ethSrc: gateway.port.mac_address, ethDst: port.mac_address }, DROP));

const holdsGateway = (node: Node, { port }: Copy): boolean =>
  port.fixed_ips.some(({ subnet_id, ip_address }) => node.lookup("subnets", subnet_id)?.gateway_ip === ip_address);

export function* interfaceFlows(node: Node): Iterable<HostObject> {
  const layout = layoutOf(node);
  const dvrMac = dvrMacOf(node);
  let usesTunnels = false;
  for (const network of switchedNetworks(node)) {
    const copies = copiesOn(node, network);
    const gateway = copies.find((copy) => holdsGateway(node, copy)) ?? copies[0];
    const crossing = gateway && crossingOf(node, layout, network);
    if (!gateway || !crossing) continue;
    usesTunnels ||= crossing.bridge === layout.tunnel?.name;

    const present = node.portsOn(network.id).filter((port) => isPresent(node, port));
    const ownerOf = ({ port }: Copy): string => {
      const router = node.lookup("routers", port.device_id);
      return router ? labelOf("routers", router) : labelOf("ports", port);
    };
    for (const copy of copies) {
      yield flows(crossing.bridge, ownerOf(copy), outward(crossing, copy, dvrMac));
      yield flows(layout.integration, ownerOf(copy), fromStrayCopy(crossing, copy));
    }
    yield flows(crossing.bridge, ownerOf(gateway), keptHome(crossing, gateway, present));
    yield flows(layout.integration, ownerOf(gateway), [
      ...answers(crossing, copies, dvrMac),
      ...inward(crossing, gateway, present),
    ]);
  }

  // The base flows say the same, but below the networks' own flows.
  const inPort = layout.tunnel?.patchTun;
  const fromPeer = (ethSrc: string): Flow => flow(Int.CLASSIFY, 4, { inPort, ethSrc }, [resubmit(Int.DVR_TO_SRC_MAC)]);
  if (usesTunnels) yield flows(layout.integration, BASE, peerMacsOf(node).map(fromPeer));
}
