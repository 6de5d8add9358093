import { join } from "node:path";
import {
  DeviceOwner,
  derived,
  deviceName,
  isOffSegment,
  type ModelEdit,
  type Network,
  type Node,
  type Port,
  Slot,
  type Subnet,
} from "nucleon/internal";
import { dhcpOptions } from "./options.ts";

/** One network's DHCP server on this node. */
export interface DhcpServer {
  network: Network;
  port: Port;
  /** The subnets that it serves. Those of other segments come last, and reach it through a DHCP relay. */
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

/** A DHCP server's port with an address on the subnet, `preferred` if that has one. */
export function dhcpPortOn(node: Node, subnet: Subnet, preferred?: Port): Port | undefined {
  const fits = ({ device_owner, fixed_ips }: Port): boolean =>
    device_owner === DeviceOwner.DHCP && fixed_ips.some(({ subnet_id }) => subnet_id === subnet.id);
  return preferred && fits(preferred) ? preferred : node.portsOn(subnet.network_id).find(fits);
}

export const dhcpServerOn = derived((node: Node, id: string): DhcpServer | undefined => {
  // Only the DHCP agent serves. Under a server, a DHCP port that is bound here may belong to another process.
  if (!node.runs("dhcp") || withheld.read(node.model)[id]) return undefined;
  const port = node.portsOn(id).find((one) => isServing(node, one));
  const subnets = node.subnetsOf(id).filter(({ enable_dhcp }) => enable_dhcp);
  if (!port || subnets.length === 0) return undefined;
  const network = node.get("networks", id);
  const { local = [], relayed = [] } = Object.groupBy(subnets, (one) =>
    isOffSegment(network, one) ? "relayed" : "local",
  );
  const segmentFolder = network.dhcp_by_segment ? String(network["provider:segmentation_id"] ?? "None") : "";
  return {
    network,
    port,
    subnets: [...local, ...relayed],
    netns: `qdhcp-${id}`,
    device: deviceName("tap", port.id),
    folder: join(node.option(dhcpOptions.folder) ?? join(node.context.statePath, "dhcp"), segmentFolder, id),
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
