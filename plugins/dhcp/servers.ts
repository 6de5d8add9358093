import { join } from "node:path";
import {
  DeviceOwner,
  derived,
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

const isServing = (node: Node, port: Port): boolean => port.device_owner === DeviceOwner.DHCP && node.isLocal(port);

export const dhcpServerOn = derived((node: Node, id: string): DhcpServer | undefined => {
  // Only the DHCP agent serves. Under a server, a DHCP port that is bound here may belong to another process.
  if (!node.runs("dhcp") || withheld.read(node.model)[id]) return undefined;
  const port = node.portsOn(id).find((one) => isServing(node, one));
  const subnets = node.subnetsOf(id).filter(({ enable_dhcp }) => enable_dhcp);
  if (!port || subnets.length === 0) return undefined;
  return {
    network: node.get("networks", id),
    port,
    subnets,
    netns: `qdhcp-${id}`,
    device: deviceName("tap", port.id),
    folder: join(node.context.statePath, "dhcp", id),
  };
});

export const dhcpServers = derived((node: Node): readonly DhcpServer[] => {
  const servers: DhcpServer[] = [];
  for (const port of node.where("ports", "device_owner", DeviceOwner.DHCP)) {
    const server = node.isLocal(port) ? dhcpServerOn(node, port.network_id) : undefined;
    if (server?.port === port) servers.push(server);
  }
  return servers;
});
