// The `vpc` pipeline before it has any network: br-int, br-tun and the physical bridges.
import {
  type Action,
  action,
  BROADCAST_MAC,
  DROP,
  type Flow,
  type FlowsObject,
  flow,
  flows,
  IN_PORT,
  ipToNumber,
  load,
  MULTICAST,
  move,
  NORMAL,
  type Node,
  opt,
  output,
  POP_VLAN,
  portRef,
  resubmit,
  setEthSrc,
  UNICAST,
} from "nucleon/internal";
import { BASE, Int, integrationBaseFlows, type Layout, Phys, TUN_TO_LV, Tun, type TunnelBridge } from "../br/index.ts";
import { dvrMacOf } from "../dvr/index.ts";
import { anyDvrMac } from "./dvr-macs.ts";
import { l2GatewayOf, natGateways } from "./gateways.ts";
import { vpcOptions } from "./options.ts";
import { BEHIND_L2_GATEWAY, INT_ROUTER, RESPONDER_MAC, VpcInt, VpcTun } from "./tables.ts";
import { l2GatewayPort, learnEndpoint, VXLAN_VTP } from "./tunnel-ports.ts";

/** A packet with this mark stays on the node. */
const KEEP_LOCAL = 0x7f000001;
const NEIGHBOUR_ADVERTISEMENT = 136;

/** Passes every IP packet once through tables 30 and 31, where a shortcut could be taken, and back to table 0. */
function* dvrRound(): Iterable<Flow> {
  const seen = load(1, "OXM_OF_METADATA[]");
  const startAgain = [seen, resubmit(Int.CLASSIFY)];
  for (const protocol of ["ip", "ipv6"] as const)
    yield flow(Int.CLASSIFY, 20, { protocol, metadata: 0 }, [seen, resubmit(VpcInt.DVR_L2)]);
  yield flow(VpcInt.DVR_L2, 1, {}, [resubmit(VpcInt.DVR_L3)]);
  yield flow(VpcInt.DVR_L3, 1, {}, startAgain);
  yield flow(VpcInt.DVR_DVR, 1, {}, startAgain);
  yield flow(VpcInt.DVR_ARP, 1, {}, [load(0, "NXM_NX_PKT_MARK[]"), ...startAgain]);
}

function* integrationDvrFlows(node: Node, { patchTun }: TunnelBridge): Iterable<Flow> {
  yield flow(Int.DVR_TO_SRC_MAC, 1, {}, DROP);
  yield flow(VpcInt.DVR_NO_FLOOD, 1, {}, [output(patchTun)]);
  yield flow(VpcInt.DVR_NO_FLOOD, 4, { protocol: "arp" }, [action("mod_vlan_vid:0"), NORMAL]);
  if (node.option(vpcOptions.v2))
    yield flow(Int.CLASSIFY, 2, { inPort: patchTun, ethSrc: anyDvrMac(node) }, [resubmit(Int.DVR_TO_SRC_MAC)]);
  yield* dvrRound();
}

function* integrationV2Flows(node: Node, { patchTun }: TunnelBridge): Iterable<Flow> {
  const { V2_LOCAL_SWITCHING: SWITCHING, V2_ROUTER_INGRESS: FROM_ROUTER, V2_TUN_INGRESS: FROM_TUN } = VpcInt;
  const toTunnels = [output(patchTun)];

  yield flow(SWITCHING, 0, {}, [NORMAL]);
  yield flow(SWITCHING, 2, { inPort: INT_ROUTER }, [resubmit(FROM_ROUTER)]);
  for (const { mac } of natGateways(node))
    yield flow(SWITCHING, 100, { protocol: "ip", inPort: INT_ROUTER, ethDst: mac }, toTunnels);

  yield flow(FROM_ROUTER, 20, BEHIND_L2_GATEWAY, toTunnels);
  yield flow(FROM_ROUTER, 6, { ethDst: MULTICAST }, [NORMAL]);
  yield flow(FROM_ROUTER, 4, { protocol: "arp" }, [NORMAL]);
  yield flow(FROM_ROUTER, 4, { ethSrc: RESPONDER_MAC }, [NORMAL]);
  yield flow(FROM_ROUTER, 2, { protocol: "ip" }, toTunnels);
  yield flow(FROM_ROUTER, 0, {}, DROP);

  yield flow(FROM_TUN, 2, { ethDst: MULTICAST }, [action(`load:${portRef(INT_ROUTER)}->OXM_OF_IN_PORT[]`), NORMAL]);
  for (const table of [FROM_TUN, VpcInt.V2_FG_ARP_REQUEST, VpcInt.V2_FG_ARP_RESPONDER]) yield flow(table, 0, {}, DROP);

  if (node.option(vpcOptions.ifpV6)) {
    yield flow(VpcInt.V2_IFP_TAG, 0, {}, [NORMAL]);
    yield flow(VpcInt.V2_IFP_L2, 16, { protocol: "ipv6", ethDst: MULTICAST }, [NORMAL]);
    yield flow(VpcInt.V2_IFP_L2, 0, {}, DROP);
  } else {
    yield flow(FROM_ROUTER, 4, { protocol: "ipv6", ipSrc: "fe80::/64" }, [NORMAL]);
    yield flow(FROM_ROUTER, 2, { protocol: "ipv6" }, toTunnels);
  }
}

function* integrationFlows(node: Node, { physical }: Layout, tunnel: TunnelBridge): Iterable<Flow> {
  yield* integrationBaseFlows(physical);
  if (node.option(opt.distributedRouting)) yield* integrationDvrFlows(node, tunnel);
  if (node.option(vpcOptions.v2)) yield* integrationV2Flows(node, tunnel);
}

const towards = (ip: string): Action => load(ipToNumber(ip), "NXM_NX_TUN_IPV4_DST[]");

/** Tunnels frames to the NAT and L2 gateways, with the node's DVR MAC as their source. */
function* gatewayFlows(node: Node, { patchInt }: TunnelBridge): Iterable<Flow> {
  const fromThisNode = setEthSrc(dvrMacOf(node));
  for (const { mac, ip } of natGateways(node))
    yield flow(Tun.CLASSIFY, 100, { inPort: patchInt, ethDst: mac }, [towards(ip), fromThisNode, output(VXLAN_VTP)]);

  const l2Gateway = l2GatewayOf(node);
  if (l2Gateway && node.option(opt.distributedRouting))
    yield flow(Tun.UCAST_TO_TUN, 4, { vlan: "any", ...BEHIND_L2_GATEWAY }, [
      POP_VLAN,
      move("NXM_OF_ETH_SRC[0..23]", "NXM_NX_TUN_ID[0..23]"),
      fromThisNode,
      towards(l2Gateway),
      output(VXLAN_VTP),
    ]);
}

function* tunnelDvrFlows(node: Node, { patchInt }: TunnelBridge): Iterable<Flow> {
  const onward = node.option(vpcOptions.offlineSwitch) ? resubmit(Tun.LEARN_FROM_TUN) : output(patchInt);
  yield flow(Tun.CLASSIFY, 2, { inPort: patchInt }, [resubmit(Tun.DVR_PROCESS)]);
  yield flow(Tun.CLASSIFY, 3, { packetMark: KEEP_LOCAL, inPort: patchInt }, DROP);
  yield flow(Tun.DVR_PROCESS, 0, {}, [resubmit(Tun.PATCH_LV_TO_TUN)]);
  yield flow(Tun.DVR_NOT_LEARN, 2, {}, [onward]);
  yield flow(VpcTun.UCAST_TO_INT, 2, { ethSrc: dvrMacOf(node) }, [IN_PORT]);
  yield flow(VpcTun.UCAST_TO_INT, 0, {}, DROP);
}

function* tunnelV2Flows(node: Node): Iterable<Flow> {
  yield flow(Tun.CLASSIFY, 10, { ethSrc: RESPONDER_MAC }, DROP);
  yield flow(Tun.CLASSIFY, 10, { ethDst: RESPONDER_MAC }, DROP);
  const fromVxlan = (inPort?: string): Flow => flow(Tun.CLASSIFY, 1, { inPort }, [resubmit(Tun.VXLAN_TUN_TO_LV)]);
  const gatewayPort = l2GatewayPort(node);
  yield fromVxlan(node.option(vpcOptions.singleTunnel) ? undefined : VXLAN_VTP);
  if (gatewayPort) yield fromVxlan(gatewayPort.name);
}

function* tunnelFlows(node: Node, bridge: TunnelBridge): Iterable<Flow> {
  const flood = [resubmit(Tun.FLOOD_TO_TUN)];
  yield flow(Tun.CLASSIFY, 0, {}, DROP);
  yield flow(Tun.PATCH_LV_TO_TUN, 0, { ethDst: UNICAST }, [resubmit(Tun.UCAST_TO_TUN)]);
  yield flow(Tun.PATCH_LV_TO_TUN, 0, { ethDst: MULTICAST }, flood);
  for (const type of node.option(opt.tunnelTypes)) yield flow(TUN_TO_LV[type], 0, {}, DROP);
  yield flow(Tun.UCAST_TO_TUN, 0, {}, node.option(vpcOptions.bum) ? DROP : flood);
  yield flow(Tun.FLOOD_TO_TUN, 0, {}, DROP);
  yield* gatewayFlows(node, bridge);

  if (node.option(opt.distributedRouting)) yield* tunnelDvrFlows(node, bridge);
  else yield flow(Tun.CLASSIFY, 2, { inPort: bridge.patchInt }, [resubmit(Tun.PATCH_LV_TO_TUN)]);
  if (node.option(vpcOptions.v2)) yield* tunnelV2Flows(node);
  if (node.option(vpcOptions.offlineSwitch))
    yield flow(Tun.LEARN_FROM_TUN, 1, {}, [learnEndpoint(node, BASE), output(bridge.patchInt)]);
  if (node.option(opt.arpResponder)) {
    yield flow(Tun.PATCH_LV_TO_TUN, 1, { protocol: "arp", ethDst: BROADCAST_MAC }, [resubmit(Tun.ARP_RESPONDER)]);
    yield flow(Tun.ARP_RESPONDER, 0, {}, flood);
    yield flow(VpcTun.QR_ARP_RESPONDER, 0, { protocol: "arp" }, [IN_PORT]);
  }
  if (node.option(vpcOptions.ifpV6)) {
    yield flow(Tun.PATCH_LV_TO_TUN, 6, { protocol: "ipv6", ethDst: MULTICAST }, DROP);
    yield flow(Tun.PATCH_LV_TO_TUN, 6, { protocol: "icmp6", icmpType: NEIGHBOUR_ADVERTISEMENT }, DROP);
  }
}

export function* baseFlows(node: Node, layout: Layout, tunnel: TunnelBridge): Iterable<FlowsObject> {
  yield flows(layout.integration, BASE, integrationFlows(node, layout, tunnel));
  yield flows(tunnel.name, BASE, tunnelFlows(node, tunnel));
  for (const { name, phyPort } of layout.physical)
    yield flows(name, BASE, [flow(Phys.CLASSIFY, 0, {}, [NORMAL]), flow(Phys.CLASSIFY, 2, { inPort: phyPort }, DROP)]);
}
