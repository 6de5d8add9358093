// How the guests of the bridges in front of br-int look from outside the switch: as a device, and perhaps a tag.
import { type Node, type PortState, peerNameOf } from "nucleon/internal";

/** Where the frames of an interface of br-int enter and leave the switch. */
export interface WayIn {
  nic: PortState;
  /** The bridges between it and br-int. */
  bridges: string[];
  /** A subport's tag there. */
  vlan?: number;
}

export function wayInOf(node: Node, device: PortState): WayIn | undefined {
  const nic = node.nicBehind(device);
  const outer = device.type === "patch" ? node.facts.switch.ports.get(peerNameOf(device)) : undefined;
  return nic && { nic, bridges: outer ? [nic.bridge, outer.bridge] : [], vlan: outer?.tag || undefined };
}

export const describeWayIn = ({ nic, vlan }: WayIn): string => (vlan ? `${nic.name}, with VLAN ${vlan}` : nic.name);
