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
export interface Crossing {
  /** The network's local VLAN. */
  vlan: number;
  /** Outward: the bridge and table that see each frame first, and the way on from there. */
  bridge: string;
  outTable: number;
  goOn: Action;
  /** Inward: the table of br-int for frames under a peer's DVR MAC, and what tells this network's from the others. */
  inTable: number;
  arrival: Match;
  /** What gives an arriving frame the local VLAN as its tag, or no tag. */
  retag: Action[];
  untag: Action[];
}

/** Undefined for a network that stays on the node. */
export function crossingOf(node: Node, { tunnel, physical }: Layout, network: Network): Crossing | undefined {
  const vlan = node.localVlan(network);
  if (tunnel && isTunnelType(network["provider:network_type"])) {
    return {
      vlan,
      bridge: tunnel.name,
      outTable: Tun.DVR_PROCESS,
      goOn: resubmit(Tun.PATCH_LV_TO_TUN),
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
      goOn: resubmit(Phys.LOCAL_VLAN_TRANSLATION),
      // The vpc pipeline has another use for table 2.
      inTable: node.option(bridgeOptions.pipeline) === "vpc" ? Int.DVR_TO_SRC_MAC : Int.DVR_TO_SRC_MAC_VLAN,
      arrival: { inPort: bridge.intPort, vlan: wire ?? "none" },
      retag: [wire === null ? pushVlan(vlan) : setVlan(vlan)],
      untag: wire === null ? [] : [POP_VLAN],
    }
  );
}
