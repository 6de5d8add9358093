// br-int's part: what goes to br-router, and how routed packets reach local ports.

import {
  type Action,
  action,
  deliver,
  destinationOf,
  type Flow,
  flow,
  isRouterInterface,
  MULTICAST,
  move,
  NETWORK_REGISTER,
  type Network,
  type Node,
  opt,
  output,
  POP_VLAN,
  pushVlan,
  resubmit,
  Stage,
  setEthDst,
  setEthSrc,
} from "nucleon/internal";
import { Int, type Layout, type TunnelBridge } from "../br/index.ts";
import { dvrMacOf, networkPathOf } from "../dvr/index.ts";
import { isDeliveredHere, uplinkOf } from "../net/index.ts";
import { ADVERTISEMENT } from "./discovery.ts";
import { peerSources } from "./dvr-macs.ts";
import { protocolOf } from "./hops.ts";
import { vpcOptions } from "./options.ts";
import { type FlowInterface, hasExternalHosts, ipv4Of, needsResolution, type Uplink } from "./routers.ts";
import { INT_ROUTER, RESPONDER_MAC, VpcInt } from "./tables.ts";

const TAGGED = { vlan: "any" } as const;
const NETWORK_BY_TAG = move("NXM_OF_VLAN_TCI[0..11]", "NXM_NX_REG6[0..11]");
const DELIVER_BY_TAG: Action[] = [NETWORK_BY_TAG, resubmit(Stage.DELIVER)];

/**
 * Delivers tunnel traffic through the firewall's stages. These flows override the base flows, which end in NORMAL or a
 * tunnel.
 */
export function* tunnelIngress(node: Node, { patchTun }: TunnelBridge): Iterable<Flow> {
  if (!node.option(vpcOptions.v2)) return yield flow(Int.CLASSIFY, 3, { inPort: patchTun, ...TAGGED }, DELIVER_BY_TAG);
  yield flow(Int.CLASSIFY, 3, { inPort: patchTun }, [resubmit(VpcInt.V2_TUN_INGRESS)]);
  yield flow(VpcInt.V2_TUN_INGRESS, 10, TAGGED, DELIVER_BY_TAG);
  if (!node.option(opt.distributedRouting)) return;
  for (const ethSrc of peerSources(node))
    yield flow(VpcInt.V2_TUN_INGRESS, 20, { ethSrc }, [resubmit(Int.DVR_TO_SRC_MAC)]);
  yield flow(Int.DVR_TO_SRC_MAC, 2, TAGGED, DELIVER_BY_TAG);
}

export function* routerTraffic(node: Node, { patchTun }: TunnelBridge): Iterable<Flow> {
  yield flow(Stage.SWITCH, 1, {}, [resubmit(VpcInt.V2_LOCAL_SWITCHING)]);
  yield flow(VpcInt.V2_LOCAL_SWITCHING, 1, {}, [resubmit(Stage.DELIVER)]);
  yield flow(Int.CLASSIFY, 3, { inPort: INT_ROUTER }, [resubmit(VpcInt.V2_LOCAL_SWITCHING)]);
  yield flow(VpcInt.V2_ROUTER_INGRESS, 8, { ethSrc: dvrMacOf(node) }, [output(patchTun)]);
  yield flow(VpcInt.V2_ROUTER_INGRESS, 23, { ...TAGGED, ethDst: MULTICAST }, [NETWORK_BY_TAG, resubmit(Stage.OUTPUT)]);
  yield flow(VpcInt.V2_ROUTER_INGRESS, 5, TAGGED, DELIVER_BY_TAG);
}

/** Sends a local port's frames for the interface, and its ARP requests for the interface's addresses, to br-router. */
export function* redirectToRouter({ port, vlan }: FlowInterface): Iterable<Flow> {
  const fromLocalPort = { [NETWORK_REGISTER]: vlan, vlan: "none" } as const;
  yield flow(VpcInt.V2_LOCAL_SWITCHING, 50, { ...fromLocalPort, ethDst: port.mac_address }, toRouter(vlan));
  for (const ip of ipv4Of(port))
    yield flow(VpcInt.V2_LOCAL_SWITCHING, 51, { protocol: "arp", ...fromLocalPort, arpOp: 1, arpTargetIp: ip }, [
      setEthDst(RESPONDER_MAC),
      ...toRouter(vlan),
    ]);
}

/** Delivers a physical network's frames normally, even to a MAC in the L2 gateway's range. */
export const physicalEgress = (vlan: number): Flow => flow(VpcInt.V2_ROUTER_INGRESS, 21, { vlan }, DELIVER_BY_TAG);

const toRouter = (vlan: number): Action[] => [pushVlan(vlan), output(INT_ROUTER), POP_VLAN];

/** Copies broadcasts to br-router, which answers and snoops ARP. */
export const floodToRouter = (vlan: number): Flow =>
  flow(Stage.BY_MAC, 31, { [NETWORK_REGISTER]: vlan, ethDst: MULTICAST }, [...toRouter(vlan), resubmit(Stage.FLOOD)]);

/** Sends frames for the MAC of this node's floating IPs to br-router. */
export const reachUplink = ({ port, vlan }: Uplink): Flow =>
  flow(Stage.BY_MAC, 20, { [NETWORK_REGISTER]: vlan, ethDst: port.mac_address }, toRouter(vlan));

/** How routed packets leave this node for a network, and arrive in it. */
export function* routedNetworkFlows(
  node: Node,
  layout: Layout,
  network: Network,
  interfaces: readonly FlowInterface[],
): Iterable<Flow> {
  const vlan = node.localVlan(network);
  const ports = node.portsOn(network.id);

  const asRoutedHere = ({ port }: FlowInterface): Action[] => [setEthSrc(port.mac_address), ...deliver(vlan)];
  for (const [index, iface] of interfaces.entries()) {
    if (index === 0) yield flow(Int.DVR_TO_SRC_MAC, 10, { vlan }, asRoutedHere(iface));
    else
      for (const { subnet } of iface.addresses.filter(({ ip, subnet }) => ip === subnet.gateway_ip))
        yield flow(
          Int.DVR_TO_SRC_MAC,
          11,
          { protocol: protocolOf(subnet.cidr), vlan, ipDst: subnet.cidr },
          asRoutedHere(iface),
        );
    // Accept frames for the interface from other nodes only where another router or an external machine can send them.
    if (hasExternalHosts(node, network) || ports.filter(isRouterInterface).length > 1)
      yield flow(Stage.OUTPUT, 20, { [NETWORK_REGISTER]: vlan, ...TAGGED, ethDst: iface.port.mac_address }, [
        output(INT_ROUTER),
      ]);
  }

  const path = network["provider:physical_network"] === null ? undefined : networkPathOf(node, layout, network);
  if (path) {
    const { arrival, retag } = path;
    yield physicalEgress(vlan);
    yield flow(VpcInt.V2_ROUTER_INGRESS, 22, { vlan, ethSrc: dvrMacOf(node) }, [output(arrival.inPort as string)]);
    for (const ethSrc of peerSources(node))
      yield flow(Int.CLASSIFY, 4, { ...arrival, ethSrc }, [...retag, resubmit(Int.DVR_TO_SRC_MAC)]);
  }

  // A migrating guest's other host gets a copy of what is routed to it here.
  const uplink = uplinkOf(node, network);
  const asThisNode = network["router:external"] ? [] : [setEthSrc(dvrMacOf(node))];
  for (const port of ports)
    if (uplink && destinationOf(port) && isDeliveredHere(node, port))
      yield flow(VpcInt.V2_ROUTER_INGRESS, 24, { vlan, ethDst: port.mac_address }, [
        action(`clone(${[...asThisNode, output(uplink)].join(",")})`),
        ...DELIVER_BY_TAG,
      ]);

  yield floodToRouter(vlan);
  // Send the replies to br-router's own ARP and ND back to it.
  if (needsResolution(node, network))
    for (const kind of [{ protocol: "arp" } as const, ADVERTISEMENT])
      yield flow(Stage.BY_MAC, 20, { ...kind, [NETWORK_REGISTER]: vlan, ethDst: dvrMacOf(node) }, [
        setEthDst(RESPONDER_MAC),
        ...toRouter(vlan),
      ]);
  // Deliver to local ports whose MAC happens to be in the L2 gateway's range.
  for (const port of ports)
    if (node.isLocal(port) && port.mac_address.startsWith("fa:00:"))
      yield flow(VpcInt.V2_ROUTER_INGRESS, 21, { vlan, ethDst: port.mac_address }, DELIVER_BY_TAG);
}
