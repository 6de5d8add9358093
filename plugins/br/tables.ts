import { CANARY_TABLE, type Node, Stage, type TableNames } from "nucleon/internal";
import { layoutOf } from "./layout.ts";

/** br-int */
export const Int = {
  ...Stage,
  DVR_TO_SRC_MAC: 1,
  DVR_TO_SRC_MAC_VLAN: 2,
  CANARY: CANARY_TABLE,
  ARP_SPOOF: 24,
} as const;

/** Each physical bridge. */
export const Phys = { CLASSIFY: 0, DVR_PROCESS_VLAN: 1, LOCAL_VLAN_TRANSLATION: 2, DVR_NOT_LEARN_VLAN: 3 } as const;

/** br-tun */
export const Tun = {
  CLASSIFY: 0,
  DVR_PROCESS: 1,
  PATCH_LV_TO_TUN: 2,
  GRE_TUN_TO_LV: 3,
  VXLAN_TUN_TO_LV: 4,
  GENEVE_TUN_TO_LV: 6,
  DVR_NOT_LEARN: 9,
  LEARN_FROM_TUN: 10,
  UCAST_TO_TUN: 20,
  ARP_RESPONDER: 21,
  FLOOD_TO_TUN: 22,
} as const;

/** The table that maps each tunnel type's key to a local VLAN. */
export const TUN_TO_LV = { gre: Tun.GRE_TUN_TO_LV, vxlan: Tun.VXLAN_TUN_TO_LV, geneve: Tun.GENEVE_TUN_TO_LV } as const;

export function* tableNames(node: Node): Iterable<TableNames> {
  const { integration, tunnel, physical } = layoutOf(node);
  // Table 0 is shown under the name that Neutron gives it.
  yield [integration, { ...Int, LOCAL_SWITCHING: Int.CLASSIFY }];
  if (tunnel) yield [tunnel.name, Tun];
  for (const { name } of physical) yield [name, Phys];
}
