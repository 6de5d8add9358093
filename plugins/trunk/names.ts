import { deviceName, TRUNK_BRIDGE_PREFIX } from "nucleon/internal";
import type { Trunk } from "./resources.ts";

/** The bridge that the parent's NIC is plugged into. */
export const trunkBridgeOf = ({ id }: Pick<Trunk, "id">): string => deviceName(TRUNK_BRIDGE_PREFIX, id);

export const isTrunkBridge = (name: string): boolean => name.startsWith(TRUNK_BRIDGE_PREFIX);
