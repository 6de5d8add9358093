import { join } from "node:path";
import {
  DeviceOwner,
  deviceName,
  type ModelEdit,
  type Network,
  type Node,
  type Port,
  Slot,
  type Subnet,
} from "nucleon/internal";

/** One network's DHCP server on this node. */
export interface DhcpServer {
  network: Network;
  port: Port;
  /** The subnets that it serves. */
  subnets: Subnet[];
  netns: string;
  device: string;
  folder: string;
}

/** Networks that came with `l3 sync`, which asks for no DHCP. */
const withheld = new Slot<{ network: string }>("dhcp-withheld");

export const withholdDhcp = (edit: ModelEdit, id: string, name: string): void =>
  edit.setRecord(withheld, id, { network: name });

export function serveAllDhcp(edit: ModelEdit): void {
  for (const id of Object.keys(withheld.read(edit.previous))) edit.setRecord(withheld, id, undefined);
}

export function dhcpServers(node: Node): DhcpServer[] {
  // Only the DHCP agent serves. Under a server, a DHCP port that is bound here may belong to another process.
  if (!node.runs("dhcp")) return [];
  const waiting = withheld.read(node.model);
  const ports = node.where("ports", "device_owner", DeviceOwner.DHCP).filter((port) => node.isLocal(port));
  return [...Map.groupBy(ports, ({ network_id }) => network_id)].flatMap(([id, [port]]) => {
    const subnets = node.subnetsOf(id).filter(({ enable_dhcp }) => enable_dhcp);
    if (!port || subnets.length === 0 || waiting[id]) return [];
    return {
      network: node.get("networks", id),
      port,
      subnets,
      netns: `qdhcp-${id}`,
      device: deviceName("tap", port.id),
      folder: join(node.context.statePath, "dhcp", id),
    };
  });
}
