// What the bridges in front of br-int share: their guests, and the patch pairs that join those to br-int.
import { field as f, type GuestPatchObject, isGuestPatch, type Node, type PortState } from "nucleon/internal";
import { byName, portOf, vifsOn } from "./guests.ts";

/** An interface that a hypervisor has plugged into a bridge in front of br-int. */
export interface FrontGuest {
  device: PortState;
  portId: string;
}

const workingFirst = (a: PortState, b: PortState): number => Number(!a.ofport) - Number(!b.ofport) || byName(a, b);

/** A server is asked only about the ports on br-int, so there a guest is joined before its port is known. */
const portIdOf = (node: Node, device: PortState): string | undefined =>
  node.model.serverDriven ? f.id.safeParse(device.portId).data : portOf(node, device)?.id;

/** The interfaces with an `iface-id` that hypervisors have plugged into a bridge. */
export const nicsOn = (node: Node, bridge: string): PortState[] =>
  vifsOn(node, bridge).filter((device) => !isGuestPatch(device));

/** The guests of a bridge. One whose device is missing counts too, since Nova plugs a port before it starts the VM. */
export const frontGuestsOn = (node: Node, bridge: string): FrontGuest[] =>
  nicsOn(node, bridge)
    .sort(workingFirst)
    .flatMap((device) => {
      const portId = portIdOf(node, device);
      return portId ? { device, portId } : [];
    });

export const guestPatch = (node: Node, patch: Omit<GuestPatchObject, "kind" | "bridge" | "mac">): GuestPatchObject => ({
  kind: "guest-patch",
  bridge: node.integrationBridge,
  mac: node.lookup("ports", patch.portId)?.mac_address,
  ...patch,
});
