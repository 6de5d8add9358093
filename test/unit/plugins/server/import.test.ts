// What `apply` takes, `import` takes, and an export then says the same to a node.
import { expect, test } from "vitest";
import { describeNode } from "../../support/cloud.ts";
import { InMemory } from "./in-memory.ts";

const base = () => ({
  config: { ovs: { bridge_mappings: "physnet1:br-ex,physnet2:br-two" }, agent: { tunnel_types: "vxlan,gre,geneve" } },
  hosts: ["n1", "n2"].map((name, n) => ({ name, local_ip: `198.51.100.1${n}`, roles: ["dhcp", "l3"] })),
  networks: [
    { name: "web" },
    { name: "out", "provider:network_type": "flat", "provider:physical_network": "physnet1", "router:external": true },
  ],
  subnets: [
    { name: "web4", network_id: "web", cidr: "10.0.1.0/24" },
    { name: "out4", network_id: "out", cidr: "203.0.113.0/24", enable_dhcp: false },
  ],
  security_groups: [{ name: "g" }],
  ports: [{ name: "a", network_id: "web", "binding:host_id": "n1", security_groups: ["g"] }],
  routers: [{ name: "edge", interfaces: ["web4"], external_gateway_info: { network_id: "out" } }],
  floatingips: [{ floating_network_id: "out", floating_ip_address: "203.0.113.20", port_id: "a" }],
});

const set = (collection: string, fields: object) => (cloud) => Object.assign(cloud[collection][0], fields);
const add =
  (collection: string, ...entries: object[]) =>
  (cloud) => {
    cloud[collection] = [...(cloud[collection] ?? []), ...entries];
  };
const rule = (fields: object) => ({ security_group_id: "g", direction: "ingress", ...fields });

const CHANGES: Record<string, (cloud) => unknown> = {
  "a VLAN on any physical network": set("networks", {
    "provider:physical_network": "physnet2",
    "provider:segmentation_id": 7,
  }),
  geneve: set("networks", { "provider:network_type": "geneve" }),
  gre: set("networks", { "provider:network_type": "gre" }),
  "a small MTU": set("networks", { mtu: 68 }),
  "jumbo frames": (cloud) => {
    cloud.config.DEFAULT = { global_physnet_mtu: 9000 };
    cloud.networks[0].mtu = 8950;
  },
  "a long description": set("networks", { description: "x".repeat(300) }),
  "a description of several lines": set("ports", { description: "a\nb" }),
  "a gateway outside the subnet": (cloud) => Object.assign(cloud.subnets[1], { gateway_ip: "192.0.2.1" }),
  "many name servers": set("subnets", { dns_nameservers: [1, 2, 3, 4, 5, 6].map((n) => `192.0.2.${n}`) }),
  "a name server twice": set("subnets", { dns_nameservers: ["192.0.2.1", "192.0.2.1"] }),
  "a host route twice": set("subnets", {
    host_routes: Array(2).fill({ destination: "10.9.0.0/16", nexthop: "10.0.1.9" }),
  }),
  "a route twice": set("routers", { routes: Array(2).fill({ destination: "10.9.0.0/16", nexthop: "10.0.1.9" }) }),
  "no pools": add("subnets", {
    name: "s",
    network_id: "web",
    cidr: "10.0.2.0/24",
    allocation_pools: [],
    enable_dhcp: false,
  }),
  "a /31": add("subnets", { name: "s", network_id: "web", cidr: "10.0.2.0/31", enable_dhcp: false }),
  SLAAC: add("subnets", { name: "s", network_id: "web", cidr: "fd00::/64", ipv6_address_mode: "slaac" }),
  DHCPv6: add("subnets", { name: "s", network_id: "web", cidr: "fd00::/64" }),
  "a pair twice": set("ports", { allowed_address_pairs: ["10.0.1.99", "10.0.1.99"] }),
  "a tagged option": set("ports", { extra_dhcp_opts: [{ opt_name: "tag:ipxe,67", opt_value: "x" }] }),
  "a port with no address": add("ports", { name: "b", network_id: "web", fixed_ips: [], security_groups: ["g"] }),
  "a port with no security": add("ports", { name: "b", network_id: "web", port_security_enabled: false }),
  "a port of a service": add("ports", { name: "b", network_id: "web", device_owner: "network:probe" }),
  "a port of another project": set("ports", { project_id: "other" }),
  "a group of another project": set("security_groups", { project_id: "other" }),
  "a router of another project": set("routers", { project_id: "other" }),
  "a router that is down": set("routers", { admin_state_up: false }),
  "a floating IP with a name": set("floatingips", { name: "front" }),
  "a floating IP of another project": set("floatingips", { project_id: "other" }),
  "a rule twice": add("security_group_rules", rule({ name: "x", protocol: "tcp" }), rule({ name: "y", protocol: "6" })),
  "a rule for all ports": add(
    "security_group_rules",
    rule({ protocol: "tcp", port_range_min: 1, port_range_max: 65535 }),
  ),
  "an ICMP type": add("security_group_rules", rule({ protocol: "icmp", port_range_min: 8 })),
  "an address twice": add("address_groups", { name: "x", addresses: ["10.0.0.1", "10.0.0.1/32"] }),
  "a stateless default group": add("security_groups", { name: "default", stateful: false }),
  "a QoS policy": add("qos_policies", { name: "q", rules: [{ type: "bandwidth_limit", max_kbps: 1000 }] }),
};

test.each(Object.entries(CHANGES))("%s", async (_, change) => {
  const cloud = base();
  change(cloud);
  expect(describeNode(cloud).errors).toEqual([]);
  const server = await InMemory.start();
  await server.import(cloud);
  expect(describeNode({ ...(await server.export()), config: cloud.config, hosts: cloud.hosts }).errors).toEqual([]);
});

test("names and domains are kept, that of the file's options too", async () => {
  const cloud = base();
  Object.assign(cloud.config, { DEFAULT: { dns_domain: "site.test" } });
  set("networks", { dns_domain: "web.test." })(cloud);
  set("ports", { dns_name: "www" })(cloud);
  const server = await InMemory.start();
  await server.import(cloud);
  const { networks, ports } = await server.export();
  expect(networks.map(({ dns_domain }) => dns_domain).sort()).toEqual(["site.test", "web.test."]);
  expect(ports.flatMap(({ dns_name }) => dns_name ?? [])).toEqual(["www"]);
});

test("a floating IP stays on the router that its file names, where two could carry it", async () => {
  const cloud = base();
  add("routers", { name: "second", external_gateway_info: { network_id: "out" } })(cloud);
  add("ports", { name: "side", network_id: "web", device_owner: "network:router_interface", device_id: "second" })(
    cloud,
  );
  set("floatingips", { router_id: "second" })(cloud);
  const server = await InMemory.start();
  await server.import(cloud);
  const [second] = await server.list("routers?name=second");
  expect(await server.list("floatingips")).toMatchObject([{ router_id: second.id }]);
});
