import {
  type Action,
  isTunnelType,
  type Match,
  type Network,
  type Node,
  POP_VLAN,
  pushVlan,
  resubmit,
  setVlan,
} from "nucleon/internal";
import { bridgeOptions, Int, type Layout, Phys, Tun } from "../br/index.ts";

/** How one network's frames cross between this node and the others: by tunnel, or on a physical network. */
export interface NetworkPath {
  /** The network's local VLAN. */
  vlan: number;
  /** Egress: the bridge and table that see each frame first, and the action that continues from there. */
  bridge: string;
  outTable: number;
  next: Action;
  /** Ingress: the br-int table for frames from a peer's DVR MAC, and the match for this network's. */
  inTable: number;
  arrival: Match;
  /** The actions that tag an arriving frame with the local VLAN, or strip its tag. */
  retag: Action[];
  untag: Action[];
}

/** Undefined for a network that stays on the node. */
export function networkPathOf(node: Node, { tunnel, physical }: Layout, network: Network): NetworkPath | undefined {
  const vlan = node.localVlan(network);
  if (tunnel && isTunnelType(network["provider:network_type"])) {
    return {
      vlan,
      bridge: tunnel.name,
      outTable: Tun.DVR_PROCESS,
      next: resubmit(Tun.PATCH_LV_TO_TUN),
      inTable: Int.DVR_TO_SRC_MAC,
      arrival: { inPort: tunnel.patchTun, vlan },
      retag: [],
      untag: [POP_VLAN],
    };
  }
  const bridge = physical.find(({ physnet }) => physnet === network["provider:physical_network"]);
  const wire = network["provider:segmentation_id"];
  return (
    bridge && {
      vlan,
      bridge: bridge.name,
      outTable: Phys.DVR_PROCESS_VLAN,
      next: resubmit(Phys.LOCAL_VLAN_TRANSLATION),
      // The vpc pipeline has another use for table 2.
      inTable: node.option(bridgeOptions.pipeline) === "vpc" ? Int.DVR_TO_SRC_MAC : Int.DVR_TO_SRC_MAC_VLAN,
      arrival: { inPort: bridge.intPort, vlan: wire ?? "none" },
      retag: [wire === null ? pushVlan(vlan) : setVlan(vlan)],
      untag: wire === null ? [] : [POP_VLAN],
    }
  );
}
