// A distributed router's interface has the same MAC and address on every node. These flows isolate its instances from
// each other: the source MAC becomes the node's DVR MAC on egress, and the interface's MAC again on arrival.
import {
  type Action,
  action,
  DeviceOwner,
  DROP,
  deliver,
  derived,
  destinationOf,
  type Flow,
  type FlowOwner,
  fixedAddressesOf,
  flow,
  flows,
  type HostObject,
  isGuestPort,
  linkLocalOf,
  type Match,
  type Network,
  type Node,
  output,
  ownerOf,
  type Port,
  part,
  partForEach,
  portRef,
  resubmit,
  setEthDst,
  setEthSrc,
  setField,
} from "nucleon/internal";
import { BASE, Int, layoutOf } from "../br/index.ts";
import { haDeviceOf, interfaceDevice, runsAs } from "../l3/index.ts";
import { isDeliveredHere, switchedNetworks } from "../net/index.ts";
import { dvrMacOf, peerMacsOf } from "./macs.ts";
import { type NetworkPath, networkPathOf } from "./network-path.ts";

/** This node's instance of a router's interface. */
interface LocalInterface {
  port: Port;
  device: string;
}

const ARP_REQUEST: Match = { protocol: "arp", arpOp: 1 };
const ARP_REPLY: Match = { protocol: "arp", arpOp: 2 };
const ROUTER_ADVERTISEMENT: Match = { protocol: "icmp6", icmpType: 134 };
const SOLICITATION: Match = { protocol: "icmp6", icmpType: 135, icmpCode: 0 };
const ADVERTISEMENT: Match = { protocol: "icmp6", icmpType: 136, icmpCode: 0 };

/** The network's distributed interfaces on this node. When Neutron's L3 agent plugs them, the model has no router. */
function localInterfacesOn(node: Node, network: Network): LocalInterface[] {
  return node.portsOn(network.id).flatMap((port) => {
    if (port.device_owner !== DeviceOwner.DISTRIBUTED_INTERFACE || !port.admin_state_up) return [];
    const router = node.lookup("routers", port.device_id);
    if (router) return runsAs(node, router, "local") ? [{ port, device: interfaceDevice(port) }] : [];
    return node.interfacesFor(port).map(({ name }) => ({ port, device: name }));
  });
}

/**
 * Whether a port is really on this node. Without `hosts` every port counts as local, which is not enough to take its
 * traffic.
 */
function isPresent(node: Node, port: Port): boolean {
  if (port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE || !isDeliveredHere(node, port)) return false;
  const router = port.device_owner === DeviceOwner.ROUTER_SNAT ? node.lookup("routers", port.device_id) : undefined;
  return router ? runsAs(node, router, "snat") : !isGuestPort(port) || node.interfacesFor(port).length > 0;
}

/** Drops ARP, ND and RAs that must not leave the node, and rewrites the rest to its DVR MAC. */
function* egressFlows({ vlan, outTable, next }: NetworkPath, { port }: LocalInterface, dvrMac: string): Iterable<Flow> {
  const mac = port.mac_address;
  const fromInterface = { vlan, ethSrc: mac };
  const leave = [setEthSrc(dvrMac), next];

  for (const ip of fixedAddressesOf(port, 4)) yield flow(outTable, 5, { protocol: "arp", vlan, arpTargetIp: ip }, DROP);
  // Include the link-local address, which each instance has even on an IPv4 network.
  for (const ip of [linkLocalOf(mac), ...fixedAddressesOf(port, 6)])
    yield flow(outTable, 5, { ...SOLICITATION, vlan, ndTarget: ip }, DROP);
  yield flow(outTable, 5, { ...ROUTER_ADVERTISEMENT, ...fromInterface }, DROP);
  yield flow(outTable, 4, { vlan, ethDst: mac }, DROP);

  // Send ARP requests and neighbour solicitations from the DVR MAC, since a reply to the interface's MAC would stay on
  // the replying node. The sender IP is not the gateway's, so that the guest's cache entry for its router is not
  // overwritten.
  yield flow(outTable, 2, { ...ARP_REQUEST, ...fromInterface }, [
    setField("arp_sha", dvrMac),
    setField("arp_spa", "0.0.0.0"),
    ...leave,
  ]);
  if (fixedAddressesOf(port, 6).length > 0)
    yield flow(outTable, 2, { ...SOLICITATION, ...fromInterface }, [
      setField("nd_sll", dvrMac),
      setField("ipv6_src", linkLocalOf(dvrMac)),
      ...leave,
    ]);
  yield flow(outTable, 1, fromInterface, leave);
}

/**
 * Delivers ARP replies and neighbour advertisements for the DVR MAC to every local interface, since none says which
 * asked.
 */
function* neighbourReplyFlows(
  { arrival, untag }: NetworkPath,
  interfaces: readonly LocalInterface[],
  dvrMac: string,
): Iterable<Flow> {
  const toInterface = ({ port, device }: LocalInterface): Action[] => [setEthDst(port.mac_address), output(device)];
  const toUs = { ...arrival, ethDst: dvrMac };
  yield flow(Int.CLASSIFY, 99, { ...ARP_REPLY, ...toUs }, [...untag, ...interfaces.flatMap(toInterface)]);

  const advertise = interfaces.flatMap((iface) => {
    const [ip] = fixedAddressesOf(iface.port, 6);
    return ip ? [setField("ipv6_dst", ip), ...toInterface(iface)] : [];
  });
  if (advertise.length > 0) yield flow(Int.CLASSIFY, 99, { ...ADVERTISEMENT, ...toUs }, [...untag, ...advertise]);
}

/** Delivers what other nodes have routed to this node's ports. */
function* ingressFlows(
  node: Node,
  path: NetworkPath,
  gateway: LocalInterface,
  present: readonly Port[],
): Iterable<Flow> {
  const { vlan, inTable, arrival, retag, untag } = path;
  // Set in_port to the local interface, or br-int would learn the interface's MAC on the wrong port.
  const asIfRoutedHere = [
    ...untag,
    setEthSrc(gateway.port.mac_address),
    action(`set_field:${portRef(gateway.device)}->in_port`),
    ...deliver(vlan),
  ];
  for (const port of present) {
    // An HA router's SNAT port takes the frame directly. Switched as a local one, it could bounce between its hosts.
    const device = haDeviceOf(node, port);
    const actions = device ? [...untag, setEthSrc(gateway.port.mac_address), output(device)] : asIfRoutedHere;
    yield flow(inTable, 20, { ...arrival, ethDst: port.mac_address }, actions);
  }

  // Frames that may be for several nodes keep the DVR MAC as their source, so that they cannot be flooded back.
  const sharedMacs = present.flatMap((port) => port.allowed_address_pairs.flatMap((pair) => pair.mac_address ?? []));
  const hasOpenPort = present.some((port) => isGuestPort(port) && !port.port_security_enabled);
  const kinds: Match[] = hasOpenPort ? [{}] : [ARP_REQUEST, SOLICITATION, ...sharedMacs.map((ethDst) => ({ ethDst }))];
  for (const kind of kinds) yield flow(inTable, 10, { ...kind, ...arrival }, [...retag, ...deliver(vlan)]);
}

/**
 * Drops frames from the interface's own MAC, sent by a node that still has the router as central or is just creating
 * it.
 */
const dropForeignInstance = (
  { arrival, inTable }: NetworkPath,
  { port: { mac_address: ethSrc } }: LocalInterface,
): Flow[] => [
  flow(Int.CLASSIFY, 5, { ...arrival, ethSrc }, [resubmit(inTable)]),
  flow(inTable, 15, { ...arrival, ethSrc }, DROP),
];

/**
 * Keeps routed frames for local ports on the node. br-int floods unknown unicast, which could loop between two nodes
 * during a migration.
 */
const keepLocalFlows = ({ vlan, outTable }: NetworkPath, gateway: LocalInterface, present: readonly Port[]): Flow[] =>
  present.map((port) => flow(outTable, 3, { vlan, ethSrc: gateway.port.mac_address, ethDst: port.mac_address }, DROP));

const holdsGateway = (node: Node, { port }: LocalInterface): boolean =>
  port.fixed_ips.some(({ subnet_id, ip_address }) => node.lookup("subnets", subnet_id)?.gateway_ip === ip_address);

/** A network on which this node routes, and whose frames can leave it. */
interface RoutedNetwork {
  network: Network;
  path: NetworkPath;
  interfaces: LocalInterface[];
  gateway: LocalInterface;
}

const routingOn = derived((node: Node, network: Network): RoutedNetwork | undefined => {
  const interfaces = localInterfacesOn(node, network);
  const gateway = interfaces.find((iface) => holdsGateway(node, iface)) ?? interfaces[0];
  const path = gateway && networkPathOf(node, layoutOf(node), network);
  return path && { network, path, interfaces, gateway };
});

function* networkFlows(node: Node, { network, path, interfaces, gateway }: RoutedNetwork): Iterable<HostObject> {
  const dvrMac = dvrMacOf(node);
  const present = node.portsOn(network.id).filter((port) => isPresent(node, port));
  const ownerAt = ({ port }: LocalInterface): FlowOwner => {
    const router = node.lookup("routers", port.device_id);
    return router ? ownerOf("routers", router) : ownerOf("ports", port);
  };
  for (const iface of interfaces) {
    yield flows(path.bridge, ownerAt(iface), egressFlows(path, iface, dvrMac));
    yield flows(node.integrationBridge, ownerAt(iface), dropForeignInstance(path, iface));
  }
  const onlyHere = present.filter((port) => !node.haRouterOf(port) && !destinationOf(port));
  yield flows(path.bridge, ownerAt(gateway), keepLocalFlows(path, gateway, onlyHere));
  yield flows(node.integrationBridge, ownerAt(gateway), [
    ...neighbourReplyFlows(path, interfaces, dvrMac),
    ...ingressFlows(node, path, gateway, present),
  ]);
}

const onNetworks = partForEach(({ network }) => network.id, networkFlows);

/** Repeats the base flows' DVR MAC match at a priority above the networks' own flows. */
const fromPeers = part((node: Node, inPort: string) => {
  const fromPeer = (ethSrc: string): Flow => flow(Int.CLASSIFY, 4, { inPort, ethSrc }, [resubmit(Int.DVR_TO_SRC_MAC)]);
  return [flows(node.integrationBridge, BASE, peerMacsOf(node).map(fromPeer))];
});

export const interfaceFlows = part(function* (node: Node) {
  const { tunnel } = layoutOf(node);
  const routed = switchedNetworks(node).flatMap((network) => routingOn(node, network) ?? []);
  yield* onNetworks(node, routed);
  if (tunnel && routed.some(({ path }) => path.bridge === tunnel.name)) yield* fromPeers(node, tunnel.patchTun);
});
