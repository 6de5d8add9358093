const host = (number: number, physnet: string, roles: string[]) => ({
  name: `n${number}`,
  local_ip: `198.51.100.1${number}`,
  uplinks: { "br-rack": "eth-rack" },
  roles,
  config: { ovs: { bridge_mappings: `${physnet}:br-rack` } },
});

const guest = (name: string, where: string) => ({
  name,
  network_id: "racks",
  "binding:host_id": where,
  device_id: `vm-${name}`,
  project_id: "p",
});

/** One network over three racks, with a node in each. The third is flat, and has no DHCP server. */
export const rackCloud = (config: object = {}) => ({
  config,
  hosts: [host(1, "rack1", ["dhcp"]), host(2, "rack2", ["dhcp"]), host(3, "rack3", [])],
  networks: [{ name: "racks" }],
  segments: [
    { name: "rack1", network_id: "racks", physical_network: "rack1", segmentation_id: 101 },
    { name: "rack2", network_id: "racks", physical_network: "rack2", segmentation_id: 102 },
    { name: "rack3", network_id: "racks", physical_network: "rack3" },
  ],
  subnets: [1, 2, 3].map((rack) => ({
    name: `rack${rack}-v4`,
    network_id: "racks",
    segment_id: `rack${rack}`,
    cidr: `10.1.${rack}.0/24`,
  })),
  ports: [guest("a", "n1"), guest("b", "n2"), guest("c", "n3")] as Record<string, unknown>[],
});
