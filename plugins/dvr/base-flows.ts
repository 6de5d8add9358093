// What DVR adds to the `standard` pipeline before the node has any network.
import {
  DROP,
  type Flow,
  type FlowsObject,
  flow,
  flows,
  hasBond,
  NORMAL,
  type Node,
  output,
  part,
  resubmit,
} from "nucleon/internal";
import { BASE, Int, type Layout, layoutOf, Phys, type PhysicalBridge, Tun, type TunnelBridge } from "../br/index.ts";
import { peerMacsOf } from "./macs.ts";

function* integrationFlows({ physical, tunnel }: Layout, peers: readonly string[]): Iterable<Flow> {
  yield flow(Int.DVR_TO_SRC_MAC, 1, {}, DROP);
  yield flow(Int.DVR_TO_SRC_MAC_VLAN, 1, {}, DROP);
  for (const ethSrc of peers) {
    for (const { intPort } of physical)
      yield flow(Int.CLASSIFY, 4, { inPort: intPort, ethSrc }, [resubmit(Int.DVR_TO_SRC_MAC_VLAN)]);
    if (tunnel) yield flow(Int.CLASSIFY, 2, { inPort: tunnel.patchTun, ethSrc }, [resubmit(Int.DVR_TO_SRC_MAC)]);
  }
}

function* physicalFlows(node: Node, { name, phyPort }: PhysicalBridge, peers: readonly string[]): Iterable<Flow> {
  yield flow(Phys.CLASSIFY, 2, { inPort: phyPort }, [resubmit(Phys.DVR_PROCESS_VLAN)]);
  yield flow(Phys.CLASSIFY, 1, {}, [resubmit(Phys.DVR_NOT_LEARN_VLAN)]);
  yield flow(Phys.DVR_PROCESS_VLAN, 0, {}, [resubmit(Phys.LOCAL_VLAN_TRANSLATION)]);
  yield flow(Phys.LOCAL_VLAN_TRANSLATION, 2, { inPort: phyPort }, DROP);
  yield flow(Phys.DVR_NOT_LEARN_VLAN, 1, {}, [NORMAL]);
  // Only NORMAL drops the copy of a flooded frame that a bond's backup member receives.
  if (hasBond(node, name)) return;
  for (const ethSrc of peers) yield flow(Phys.DVR_NOT_LEARN_VLAN, 2, { ethSrc }, [output(phyPort)]);
}

function* tunnelFlows({ patchInt }: TunnelBridge, peers: readonly string[]): Iterable<Flow> {
  yield flow(Tun.CLASSIFY, 1, { inPort: patchInt }, [resubmit(Tun.DVR_PROCESS)]);
  yield flow(Tun.DVR_PROCESS, 0, {}, [resubmit(Tun.PATCH_LV_TO_TUN)]);
  yield flow(Tun.DVR_NOT_LEARN, 0, {}, [resubmit(Tun.LEARN_FROM_TUN)]);
  for (const ethSrc of peers) yield flow(Tun.DVR_NOT_LEARN, 1, { ethSrc }, [output(patchInt)]);
}

export const baseFlows = part(function* (node: Node): Iterable<FlowsObject> {
  const layout = layoutOf(node);
  const peers = peerMacsOf(node);
  yield flows(layout.integration, BASE, integrationFlows(layout, peers));
  if (layout.tunnel) yield flows(layout.tunnel.name, BASE, tunnelFlows(layout.tunnel, peers));
  for (const bridge of layout.physical) yield flows(bridge.name, BASE, physicalFlows(node, bridge, peers));
});
