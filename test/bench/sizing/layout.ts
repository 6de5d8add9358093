// A large cloud: ports in networks of 50, dealt out to the hosts. Each network has a security group of its own.
// The real node has 100 guests, each on another network, so it has to know as much of the cloud as 100 guests can ask for.
import { deriveId } from "nucleon/internal";
import { sizeOf, upTo } from "../measure.ts";
import { groupOf, networkOf, type Port, portOf, ruleFields, rulesOf } from "../packets/tenants.ts";

export const HOSTS = sizeOf("HOSTS", 1000);
export const PORTS = sizeOf("PORTS", 100_000);
export const NETWORK_SIZE = 50;
export const NETWORKS = Math.ceil(PORTS / NETWORK_SIZE);
export const LOCAL_NETWORKS = Math.min(100, NETWORKS >> 1);

export const simulatedHosts = upTo(HOSTS - 1).map((n) => ({
  name: `sim${n}`,
  local_ip: `10.200.${n >> 7}.${(n & 127) + 1}`,
}));

export interface PlacedPort extends Port {
  host: string;
}

export const portsOn = (network: number): PlacedPort[] =>
  upTo(NETWORK_SIZE).map((at) => ({
    ...portOf(network, 1, 10 + at),
    host:
      at === 0 && network < LOCAL_NETWORKS ? "n1" : simulatedHosts[(network * NETWORK_SIZE + at) % (HOSTS - 1)].name,
  }));

export const networkIdOf = (network: number): string => deriveId(networkOf(network, 1));
export const groupIdOf = (network: number): string => deriveId(groupOf(network));

export function cloudOf(networks: readonly number[]) {
  return {
    config: { agent: { tunnel_types: "vxlan" } },
    hosts: [{ name: "n1", local_ip: "198.51.100.11" }, ...simulatedHosts],
    networks: networks.map((n) => ({ id: networkIdOf(n), "provider:segmentation_id": n + 1 })),
    subnets: networks.map((n) => ({ network_id: networkIdOf(n), cidr: "10.0.1.0/24", enable_dhcp: false })),
    security_groups: networks.map((n) => ({ id: groupIdOf(n), name: groupOf(n) })),
    security_group_rules: networks.flatMap(rulesOf).map((rule) => ruleFields(rule, groupIdOf(rule.tenant))),
    ports: networks.flatMap(portsOn).map(({ tenant, id, mac, ip, host }) => ({
      id,
      network_id: networkIdOf(tenant),
      mac_address: mac,
      fixed_ips: [ip],
      security_groups: [groupIdOf(tenant)],
      "binding:host_id": host,
    })),
  };
}
