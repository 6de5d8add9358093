export const VPC = { pipeline: "vpc", enable_distributed_routing: true, enable_vpc_v2: true };

const COLOURS = ["red", "blue", "green"];

const network = (name: string, number: number) => ({
  name,
  "provider:network_type": "vxlan",
  "provider:segmentation_id": 100 * number,
});

export const port = (name: string, network_id: string, ip: string, host?: string, more = {}) => ({
  name,
  network_id,
  fixed_ips: [{ ip_address: ip }],
  mac_address: macOf(ip),
  ...(host && { "binding:host_id": host }),
  security_groups: ["any"],
  ...more,
});

export const macOf = (ip: string): string => `fa:16:3e:00:0${ip.split(".").slice(2).join(":")}`;

export const OPEN = { security_groups: [], port_security_enabled: false };

/** Two nodes, and three networks of which a router joins two. */
export const baseCloud = () => ({
  config: { agent: { tunnel_types: "vxlan" } as object, ovs: {} },
  hosts: [
    { name: "n1", local_ip: "198.51.100.11", roles: ["dhcp", "l3"] },
    { name: "n2", local_ip: "198.51.100.12" },
  ],
  networks: COLOURS.map((name, at) => network(name, at + 1)),
  subnets: COLOURS.map((name, at) => ({
    name: `${name}-v4`,
    network_id: name,
    cidr: `10.0.${at + 1}.0/24`,
    enable_dhcp: name === "blue",
  })),
  routers: [{ name: "edge", distributed: false, interfaces: ["red-v4", "blue-v4"] }],
  security_groups: [
    { name: "any", security_group_rules: [{ direction: "ingress" }, { direction: "egress" }] },
    { name: "out", security_group_rules: [{ direction: "egress" }] },
  ],
});
