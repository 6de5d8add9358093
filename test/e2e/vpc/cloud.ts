import { guest } from "../dvr/cloud.ts";
import { exampleCloud } from "../support/lab.ts";

/**
 * The example cloud on three nodes, with its router distributed and given a VLAN network. A second tenant's router
 * has the same CIDRs, and its guests the same addresses.
 */
export function vpcCloud(agent: object = {}) {
  const cloud = exampleCloud();
  Object.assign(cloud.config.agent, { pipeline: "vpc", enable_distributed_routing: true, enable_vpc_v2: true }, agent);
  cloud.hosts.push({ name: "n3", local_ip: "198.51.100.13", uplinks: { "br-ex": "eth-ex" } });
  cloud.networks.push(
    { name: "lan", "provider:physical_network": "physnet1", "provider:segmentation_id": 300, mtu: 1400 },
    { name: "twin-web", "provider:segmentation_id": 101, mtu: 1400 },
    { name: "twin-db", "provider:segmentation_id": 201, mtu: 1400 },
  );
  cloud.subnets.push(
    { name: "lan-v4", network_id: "lan", cidr: "10.0.3.0/24" },
    { name: "twin-web-v4", network_id: "twin-web", cidr: "10.0.1.0/24" },
    { name: "twin-db-v4", network_id: "twin-db", cidr: "10.0.2.0/24" },
  );
  cloud.ports.push(
    guest("db2", "db", "n3", "10.0.2.11"),
    guest("lan1", "lan", "n3", "10.0.3.10"),
    guest("twin1", "twin-web", "n2", "10.0.1.11"),
    guest("twin2", "twin-db", "n3", "10.0.2.11"),
  );
  cloud.routers[0].distributed = true;
  cloud.routers[0].interfaces.push("lan-v4");
  cloud.routers.push({
    name: "twin",
    distributed: true,
    interfaces: ["twin-web-v4", "twin-db-v4"],
    external_gateway_info: { network_id: "public", external_fixed_ips: ["203.0.113.11"] },
  });
  cloud.floatingips.push(
    { floating_ip_address: "203.0.113.21", floating_network_id: "public", port_id: "twin1" },
    { floating_ip_address: "203.0.113.22", floating_network_id: "public", port_id: "twin2" },
  );
  return cloud;
}
