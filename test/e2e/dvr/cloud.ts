import { exampleCloud } from "../support/lab.ts";

export const guest = (name: string, network_id: string, host: string, ...addresses: string[]) => ({
  name,
  network_id,
  "binding:host_id": host,
  fixed_ips: addresses,
});

/** The example cloud on three nodes, with its router distributed, a VLAN network, and IPv6. */
export function distributedCloud() {
  const cloud = exampleCloud();
  cloud.config.agent.enable_distributed_routing = true;
  cloud.hosts.push({ name: "n3", local_ip: "198.51.100.13", uplinks: { "br-ex": "eth-ex" } });
  cloud.networks.push({
    name: "lan",
    "provider:physical_network": "physnet1",
    "provider:segmentation_id": 300,
    mtu: 1400,
  });
  cloud.subnets.push(
    { name: "lan-v4", network_id: "lan", cidr: "10.0.3.0/24" },
    ...Object.entries({ public: "ff", web: "1", db: "2", lan: "3" }).map(([network_id, number]) => ({
      name: `${network_id}-v6`,
      network_id,
      cidr: `2001:db8:${number}::/64`,
      enable_dhcp: false,
    })),
  );
  for (const port of cloud.ports) {
    const [, , subnet, last] = port.fixed_ips[0].ip_address.split(".");
    port.fixed_ips.push(`2001:db8:${subnet}::${last}`);
  }
  cloud.ports.push(
    guest("db2", "db", "n3", "10.0.2.11", "2001:db8:2::11"),
    guest("lan1", "lan", "n3", "10.0.3.10", "2001:db8:3::10"),
  );
  const [edge] = cloud.routers;
  Object.assign(edge, { distributed: true, interfaces: ["web", "db", "lan"] });
  edge.external_gateway_info.external_fixed_ips.push("2001:db8:ff::10");
  return cloud;
}

export const named = (list: Record<string, unknown>[], name: string) =>
  list.find((item) => item.name === name) as Record<string, unknown>;
