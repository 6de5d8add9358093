// Interfaces on br-int that look plugged, and pass nothing or get no lease.
import {
  firewallDriverOf,
  type HostView,
  isAttached,
  isGuestPort,
  labelOf,
  type Node,
  type PortState,
  parseMac,
  patchNames,
  quote,
} from "nucleon/internal";
import { nicsOn } from "./front.ts";
import { type PluggedPort, pairMacs, pluggedPorts, portOf } from "./guests.ts";
import { type QemuMacFinder, qemuMacFinder } from "./qemu.ts";

export interface Misplugged {
  device: string;
  iface_id: string;
  port_id: string | null;
  problem: "unknown-id" | "wrong-mac";
  /** The MAC that the guest has. */
  mac_address: string | null;
  /** False where only DHCP and the ARP responder mind. */
  blocked: boolean;
  message: string;
}

function whyUnknown(node: Node, id: string): string {
  if (node.model.serverDriven) return `the server has bound no port ${quote(id)} to this host`;
  const isShared = node.where("ports", "name", id).length > 1;
  return `its iface-id ${quote(id)} is ${isShared ? "the name of several ports" : "no port's id or name"}`;
}

/** The interfaces whose `iface-id` stands for no port that this node knows. */
export const unknownInterfaces = (node: Node): Misplugged[] =>
  [...node.facts.switch.bridges.keys()]
    .flatMap((bridge) => (node.takesGuests(bridge) ? nicsOn(node, bridge) : []))
    .filter((device) => node.runs("ovs") && !portOf(node, device))
    .map(({ name, portId = "" }) => ({
      device: name,
      iface_id: portId,
      port_id: null,
      problem: "unknown-id",
      mac_address: null,
      blocked: true,
      message: `${name} is in no network: ${whyUnknown(node, portId)}`,
    }));

/** The link that leads to the guest: the interface itself, or the tap behind its qbr bridge. */
function guestLinkOf({ facts }: Node, device: string): string | undefined {
  const { links } = facts.host;
  const uplink = device.startsWith("qvo") ? links.get(device.replace("qvo", "qvb")) : undefined;
  if (!uplink?.master) return device;
  return links.values().find((link) => link.master === uplink.master && link !== uplink)?.name;
}

/** The MACs that the guest may have. The kernel knows that of a veth's far end; of a VM's there is only the hypervisor's word. */
async function guestMacsOf(
  node: Node,
  host: HostView,
  device: PortState,
  qemuMacsOf: QemuMacFinder,
): Promise<string[]> {
  const link = node.facts.host.links.get(guestLinkOf(node, device.name) ?? "");
  const peer = link && (await host.ip.peerMacOf(link));
  if (peer) return [peer];
  const given = link?.type === "tun" ? qemuMacsOf(link.name) : [];
  const stated = isAttached(device)
    ? undefined
    : parseMac(String(device.interface.fields["external_ids:attached-mac"]));
  return given.length === 0 && stated ? [stated] : given;
}

export async function wrongMacOf(
  node: Node,
  host: HostView,
  { port, device: plug }: Pick<PluggedPort, "port" | "device">,
  qemuMacsOf = qemuMacFinder(),
): Promise<Misplugged | undefined> {
  // A subport has no NIC of its own: its MAC is that of a VLAN device inside the guest.
  const device = plug.name === patchNames("subport", port.id).inner ? undefined : node.nicBehind(plug);
  if (!device) return undefined;
  const macs = isGuestPort(port) ? await guestMacsOf(node, host, device, qemuMacsOf) : [];
  const [mac] = macs;
  if (!mac || [port.mac_address, ...pairMacs(port)].some((own) => macs.includes(own))) return undefined;
  const blocked = port.port_security_enabled && firewallDriverOf(node.config) !== "noop";
  const effect = blocked ? "port security drops all that it sends" : "DHCP gives it no lease";
  return {
    device: device.name,
    iface_id: device.portId ?? "",
    port_id: port.id,
    problem: "wrong-mac",
    mac_address: mac,
    blocked,
    message: `the guest on ${device.name} has the MAC ${mac}, but ${labelOf("ports", port)} has ${port.mac_address}, so ${effect}`,
  };
}

export async function mispluggedInterfaces(node: Node, host: HostView): Promise<Misplugged[]> {
  const found = unknownInterfaces(node);
  const qemuMacsOf = qemuMacFinder();
  for (const plugged of pluggedPorts(node)) {
    const wrong = await wrongMacOf(node, host, plugged, qemuMacsOf);
    if (wrong) found.push(wrong);
  }
  return found;
}
