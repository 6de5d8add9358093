// br-int's part: what goes to br-router, and how routed packets reach local ports.
import {
  type Action,
  deliver,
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
import { crossingOf, dvrMacOf } from "../dvr/index.ts";
import { ADVERTISEMENT } from "./discovery.ts";
import { peerSources } from "./dvr-macs.ts";
import { protocolOf } from "./hops.ts";
import { vpcOptions } from "./options.ts";
import { type FlowInterface, hasOutsiders, hasRoamingAddresses, ipv4Of, type Uplink } from "./routers.ts";
import { INT_ROUTER, RESPONDER_MAC, VpcInt } from "./tables.ts";

const TAGGED = { vlan: "any" } as const;
const NETWORK_BY_TAG = move("NXM_OF_VLAN_TCI[0..11]", "NXM_NX_REG6[0..11]");
const DELIVER_BY_TAG: Action[] = [NETWORK_BY_TAG, resubmit(Stage.DELIVER)];

/** The base flows of these tables end in NORMAL or in a tunnel. The ones here lie above them, and lead past the firewall. */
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

/** Takes a local port's frames for the interface, and its questions for the interface's addresses, to br-router. */
export function* diversion({ port, vlan }: FlowInterface): Iterable<Flow> {
  const fromLocalPort = { [NETWORK_REGISTER]: vlan, vlan: "none" } as const;
  yield flow(VpcInt.V2_LOCAL_SWITCHING, 50, { ...fromLocalPort, ethDst: port.mac_address }, toRouter(vlan));
  for (const ip of ipv4Of(port))
    yield flow(VpcInt.V2_LOCAL_SWITCHING, 51, { protocol: "arp", ...fromLocalPort, arpOp: 1, arpTargetIp: ip }, [
      setEthDst(RESPONDER_MAC),
      ...toRouter(vlan),
    ]);
}

/** A physical network has no L2 gateway, whatever a MAC on it looks like. */
export const physicalEgress = (vlan: number): Flow => flow(VpcInt.V2_ROUTER_INGRESS, 21, { vlan }, DELIVER_BY_TAG);

const toRouter = (vlan: number): Action[] => [pushVlan(vlan), output(INT_ROUTER), POP_VLAN];

/** br-router answers ARP, and learns its neighbours from it. */
export const floodToRouter = (vlan: number): Flow =>
  flow(Stage.BY_MAC, 31, { [NETWORK_REGISTER]: vlan, ethDst: MULTICAST }, [...toRouter(vlan), resubmit(Stage.FLOOD)]);

/** The MAC of this node's floating IPs. */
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
    // Other nodes send a frame for the interface only on behalf of a router, or of a machine outside the cloud.
    if (hasOutsiders(node, network) || ports.filter(isRouterInterface).length > 1)
      yield flow(Stage.OUTPUT, 20, { [NETWORK_REGISTER]: vlan, ...TAGGED, ethDst: iface.port.mac_address }, [
        output(INT_ROUTER),
      ]);
  }

  const crossing = network["provider:physical_network"] === null ? undefined : crossingOf(node, layout, network);
  if (crossing) {
    const { arrival, retag } = crossing;
    yield physicalEgress(vlan);
    yield flow(VpcInt.V2_ROUTER_INGRESS, 22, { vlan, ethSrc: dvrMacOf(node) }, [output(arrival.inPort as string)]);
    for (const ethSrc of peerSources(node))
      yield flow(Int.CLASSIFY, 4, { ...arrival, ethSrc }, [...retag, resubmit(Int.DVR_TO_SRC_MAC)]);
  }

  yield floodToRouter(vlan);
  // The answers to br-router's own questions.
  if (hasRoamingAddresses(node, network))
    for (const kind of [{ protocol: "arp" } as const, ADVERTISEMENT])
      yield flow(Stage.BY_MAC, 20, { ...kind, [NETWORK_REGISTER]: vlan, ethDst: dvrMacOf(node) }, [
        setEthDst(RESPONDER_MAC),
        ...toRouter(vlan),
      ]);
  // A local port's MAC may look like that of a host behind the L2 gateway.
  for (const port of ports)
    if (node.isLocal(port) && port.mac_address.startsWith("fa:00:"))
      yield flow(VpcInt.V2_ROUTER_INGRESS, 21, { vlan, ethDst: port.mac_address }, DELIVER_BY_TAG);
}
