// The base flows of the `standard` pipeline. With DVR on, the dvr plugin supplies those that are left out here.
import {
  BROADCAST_MAC,
  DROP,
  type Flow,
  flow,
  flows,
  learnTunnelSource,
  MULTICAST,
  NORMAL,
  type Node,
  opt,
  output,
  part,
  resubmit,
  UNICAST,
} from "nucleon/internal";
import { layoutOf, type PhysicalBridge, type TunnelBridge } from "./layout.ts";
import { Int, Phys, TUN_TO_LV, Tun } from "./tables.ts";

/** The owner of the flows that serve no resource. */
export const BASE = "base";

export function* integrationBaseFlows(physical: readonly PhysicalBridge[]): Iterable<Flow> {
  yield flow(Int.CLASSIFY, 1, {}, [NORMAL]);
  for (const { intPort } of physical) yield flow(Int.CLASSIFY, 2, { inPort: intPort }, DROP);
  yield flow(Int.CANARY, 0, {}, DROP);
  yield flow(Int.ARP_SPOOF, 0, {}, DROP);
}

function* physicalFlows(node: Node, { phyPort }: PhysicalBridge): Iterable<Flow> {
  yield flow(Phys.CLASSIFY, 0, {}, [NORMAL]);
  if (!node.option(opt.distributedRouting)) yield flow(Phys.CLASSIFY, 2, { inPort: phyPort }, DROP);
}

function* tunnelFlows(node: Node, { patchInt }: TunnelBridge): Iterable<Flow> {
  yield flow(Tun.CLASSIFY, 0, {}, DROP);
  if (!node.option(opt.distributedRouting))
    yield flow(Tun.CLASSIFY, 1, { inPort: patchInt }, [resubmit(Tun.PATCH_LV_TO_TUN)]);
  yield flow(Tun.PATCH_LV_TO_TUN, 0, { ethDst: UNICAST }, [resubmit(Tun.UCAST_TO_TUN)]);
  yield flow(Tun.PATCH_LV_TO_TUN, 0, { ethDst: MULTICAST }, [resubmit(Tun.FLOOD_TO_TUN)]);
  for (const type of node.option(opt.tunnelTypes)) yield flow(TUN_TO_LV[type], 0, {}, DROP);
  yield flow(Tun.LEARN_FROM_TUN, 1, {}, [learnTunnelSource(Tun.UCAST_TO_TUN, BASE), output(patchInt)]);
  yield flow(Tun.UCAST_TO_TUN, 0, {}, [resubmit(Tun.FLOOD_TO_TUN)]);
  yield flow(Tun.FLOOD_TO_TUN, 0, {}, DROP);
  if (!node.option(opt.arpResponder)) return;
  yield flow(Tun.PATCH_LV_TO_TUN, 1, { protocol: "arp", ethDst: BROADCAST_MAC }, [resubmit(Tun.ARP_RESPONDER)]);
  yield flow(Tun.ARP_RESPONDER, 0, {}, [resubmit(Tun.FLOOD_TO_TUN)]);
}

export const baseFlows = part(function* (node) {
  const { integration, tunnel, physical } = layoutOf(node);
  yield flows(integration, BASE, integrationBaseFlows(physical));
  if (tunnel) yield flows(tunnel.name, BASE, tunnelFlows(node, tunnel));
  for (const bridge of physical) yield flows(bridge.name, BASE, physicalFlows(node, bridge));
});
