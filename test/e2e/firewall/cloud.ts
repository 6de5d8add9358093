/** The last part of each guest's MAC and addresses. */
export const GUESTS = { server: 10, member: 11, bare: 12, open: 13, closed: 14, stateless: 15, standby: 16, far: 17 };
export type GuestName = keyof typeof GUESTS;

export const macOf = (guest: GuestName) => `fa:16:3e:00:00:${GUESTS[guest]}`;
export const ipOf = (guest: GuestName, family: 4 | 6 = 4) => `${family === 4 ? "10.0.0." : "fd00::"}${GUESTS[guest]}`;

export const VIP = "10.0.0.100";
export const VIRTUAL = { ip_address: "10.0.0.101", mac_address: "00:00:5e:00:01:01" };

const ports = (protocol: string, min: number, max = min) => ({ protocol, port_range_min: min, port_range_max: max });
const ingress = (rule: object, ethertype = "IPv4") => ({ direction: "ingress", ethertype, ...rule });
const egress = (rule: object, ethertype = "IPv4") => ({ direction: "egress", ethertype, ...rule });
const anythingOut = [egress({}), egress({}, "IPv6")];

const port = (name: GuestName, fields: object) => ({
  name,
  network_id: "net",
  mac_address: macOf(name),
  fixed_ips: [ipOf(name), ipOf(name, 6)],
  "binding:host_id": name === "far" ? "n2" : "n1",
  ...fields,
});

export const cloudFor = (firewall_driver: string) => ({
  config: { agent: { tunnel_types: "vxlan" }, securitygroup: { firewall_driver } },
  hosts: [
    { name: "n1", local_ip: "198.51.100.11" },
    { name: "n2", local_ip: "198.51.100.12", roles: ["dhcp"] },
  ],
  networks: [{ name: "net", mtu: 1400 }],
  subnets: [
    { name: "v4", network_id: "net", cidr: "10.0.0.0/24" },
    { name: "v6", network_id: "net", cidr: "fd00::/64", enable_dhcp: false },
  ],
  address_groups: [
    { name: "offices", addresses: ["192.0.2.0/25", "2001:db8:1::/48"] },
    { name: "world", addresses: ["0.0.0.0/0"] },
  ],
  security_groups: [
    {
      name: "service",
      security_group_rules: [
        ingress({ name: "http", ...ports("tcp", 80) }),
        ingress(ports("tcp", 443), "IPv6"),
        ingress(ports("tcp", 1000, 1999)),
        ingress({ name: "dns", ...ports("17", 53), remote_ip_prefix: "10.0.0.16/28" }),
        ingress({ ...ports("udp", 53), remote_ip_prefix: "fd00::17/128" }, "IPv6"),
        ingress(ports("sctp", 3868)),
        ingress({ protocol: 112 }),
        ingress({ protocol: "icmp", port_range_min: 8 }),
        ingress({ protocol: "icmp", port_range_min: 9, port_range_max: 16 }),
        ingress({ protocol: "icmp", port_range_min: 255 }),
        ingress({ protocol: "icmpv6", port_range_min: 128 }, "IPv6"),
        ingress({ ...ports("tcp", 5432), remote_group_id: "clients" }),
        ingress({ ...ports("tcp", 5432), remote_group_id: "clients" }, "IPv6"),
        ingress({ ...ports("tcp", 22), remote_address_group_id: "offices" }),
        ingress({ ...ports("tcp", 22), remote_address_group_id: "offices" }, "IPv6"),
        ingress({ ...ports("udp", 123), remote_address_group_id: "world" }),
        egress({ ...ports("udp", 514), remote_ip_prefix: `${ipOf("open")}/32` }),
        egress({ ...ports("udp", 700), remote_group_id: "clients" }),
      ],
    },
    { name: "extra", security_group_rules: [ingress(ports("udp", 5353))] },
    { name: "clients", security_group_rules: [...anythingOut, ingress(ports("udp", 700))] },
    { name: "untracked", stateful: false, security_group_rules: [ingress(ports("udp", 53)), egress(ports("udp", 9))] },
  ],
  ports: [
    port("server", { security_groups: ["service", "extra"], allowed_address_pairs: [VIP, "10.0.9.0/24", VIRTUAL] }),
    port("member", { security_groups: ["clients"], allowed_address_pairs: ["10.0.0.111"] }),
    port("bare", {}),
    port("open", { port_security_enabled: false }),
    port("closed", { security_groups: [] }),
    port("stateless", { security_groups: ["untracked"] }),
    port("standby", { security_groups: ["extra"], allowed_address_pairs: [VIRTUAL] }),
    port("far", { security_groups: ["clients"], allowed_address_pairs: [VIRTUAL] }),
  ],
});
