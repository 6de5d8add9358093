import {
  type Collection,
  destinationOf,
  firewallDriverOf,
  isGuestPort,
  isUp,
  type ModelEdit,
  type Node,
  nameOf,
  type Port,
  type Resource,
  type ResourceView,
} from "nucleon/internal";

const networkName = ({ network_id }: { network_id: string }, node: Node): string =>
  nameOf(node.get("networks", network_id));

export const networkView: ResourceView<"networks"> = {
  collection: "networks",
  noun: "network",
  example: "web",
  columns: {
    name: nameOf,
    type: (network) => network["provider:network_type"],
    physnet: (network) => network["provider:physical_network"],
    segment: (network) => network["provider:segmentation_id"],
    "local vlan": ({ id }, node) => node.model.allocations["local-vlan"]?.[id],
    mtu: ({ mtu }) => mtu,
    subnets: ({ id }, node) => node.subnetsOf(id).map(({ cidr }) => cidr),
    source: ({ source }) => source,
  },
  more: ({ id, admin_state_up }, node) => ({
    subnets: node.subnetsOf(id).map((subnet) => subnet.id),
    status: admin_state_up ? "ACTIVE" : "DOWN",
  }),
  parts: ({ id }, edit: ModelEdit) => [
    ...edit.stored.subnetsOf(id).map((subnet): [Collection, Resource] => ["subnets", subnet]),
    ...edit.stored
      .where("segments", "network_id", id)
      .filter(({ derived }) => !derived)
      .map((segment): [Collection, Resource] => ["segments", segment]),
  ],
};

export const subnetView: ResourceView<"subnets"> = {
  collection: "subnets",
  noun: "subnet",
  example: "web-v4",
  columns: {
    name: nameOf,
    network: networkName,
    cidr: ({ cidr }) => cidr,
    gateway: ({ gateway_ip }) => gateway_ip,
    dhcp: ({ enable_dhcp }) => (enable_dhcp ? "yes" : "no"),
    source: ({ source }) => source,
  },
};

/** Whether security groups filter the port's traffic. */
const isFiltered = (port: Port, { config }: Node): boolean =>
  port.port_security_enabled && port.security_groups !== undefined && firewallDriverOf(config) !== "noop";

function describeFilter(port: Port, node: Node): string | string[] {
  if (!isFiltered(port, node)) return isGuestPort(port) ? "unfiltered" : "";
  const names = (port.security_groups ?? []).map((id) => node.lookup("security_groups", id)?.name || id);
  return names.length > 0 ? names : "closed";
}

export const portView: ResourceView<"ports"> = {
  collection: "ports",
  noun: "port",
  example: "web1",
  columns: {
    name: nameOf,
    network: networkName,
    mac: ({ mac_address }) => mac_address,
    addresses: ({ fixed_ips }) => fixed_ips.map(({ ip_address }) => ip_address),
    host: (port) => [port["binding:host_id"], destinationOf(port)].filter(Boolean).join(" -> "),
    owner: ({ device_owner }) => device_owner,
    up: (port: Port, node) => (isUp(port, node.get("networks", port.network_id)) ? "yes" : "no"),
    source: ({ source }) => source,
    "security groups": describeFilter,
  },
  background: {
    noun: "the ports of routers and DHCP servers",
    includes: (port) => !isGuestPort(port),
    columns: ["owner"],
  },
  more: (port, node) => ({ filtered: isFiltered(port, node) }),
};
