import { afterAll, beforeAll, expect, test } from "vitest";
import { builtInPlugins } from "../../bin/plugins.ts";
import { Lab, type Machine } from "./support/lab.ts";

const PROJECT = "8d2f0c6b1e7a4f3c9b5d2e8a7c6f1b04";
const HOST = "gateway-01.rack-12.example.org";
const UNNAMED = "6f1c2a9e-3b7d-4c58-9e21-0a4d8b7c5f36";
const GUEST = "payments-api-production-7f9c6b5d4-x2k8p";
const PREFIX = "2001:db8:4f2a:91c7";
const long = (what: string) => `payments-production-eu-west-${what}`;
const [NETWORK, GROUP, ROUTER, PUBLIC] = ["backend", "frontends", "router", "public"].map(long);

const cloud = {
  config: {
    DEFAULT: { nova_metadata_host: "127.0.0.1" },
    ovs: { bridge_mappings: "physnet-provider:br-ex" },
    agent: { tunnel_types: "vxlan" },
  },
  hosts: [
    { name: "n1", local_ip: "198.51.100.11", roles: ["dhcp", "l3"] },
    { name: HOST, local_ip: "198.51.100.12" },
  ],
  networks: [
    { name: PUBLIC, "provider:physical_network": "physnet-provider", "router:external": true },
    { name: NETWORK, mtu: 1400, qos_policy_id: long("bronze") },
  ],
  subnets: [
    { name: long("public-v4"), network_id: PUBLIC, cidr: "203.0.113.0/24", enable_dhcp: false },
    { network_id: PUBLIC, cidr: "2001:db8:ffff:ff00::/64", enable_dhcp: false },
    { name: long("backend-v4"), network_id: NETWORK, cidr: "192.168.100.0/24" },
    { network_id: NETWORK, cidr: `${PREFIX}::/64`, ipv6_ra_mode: "slaac", ipv6_address_mode: "slaac" },
  ],
  ports: [
    { name: GUEST, network_id: NETWORK, "binding:host_id": "n1", security_groups: [GROUP, long("monitoring")] },
    { id: UNNAMED, network_id: NETWORK, "binding:host_id": HOST, device_owner: "compute:nova" },
    { name: long("tagged"), network_id: NETWORK },
  ],
  trunks: [
    { name: long("firewall"), port_id: UNNAMED, sub_ports: [{ port_id: long("tagged"), segmentation_id: 4094 }] },
  ],
  routers: [
    {
      name: ROUTER,
      interfaces: [NETWORK],
      external_gateway_info: { network_id: PUBLIC },
      routes: [{ destination: "2001:db8:aaaa:bbbb:cccc:dddd:eeee:0/112", nexthop: `${PREFIX}:f816:3eff:fe12:3456` }],
    },
  ],
  floatingips: [
    ...[0, 1, 2, 3, 4, 5].map((n) => ({
      floating_ip_address: `203.0.113.10${n}`,
      floating_network_id: PUBLIC,
      port_forwardings: [
        { protocol: "tcp", external_port_range: "30000:30009", internal_port_id: GUEST, internal_port: 8000 + n },
      ],
    })),
    { floating_ip_address: "203.0.113.200", floating_network_id: PUBLIC, port_id: UNNAMED },
  ],
  address_groups: [{ name: long("offices"), addresses: [1, 2, 3, 4, 5, 6].map((n) => `2001:db8:${n}:ff00::/56`) }],
  security_groups: [
    { name: long("monitoring") },
    {
      name: GROUP,
      security_group_rules: [
        { direction: "ingress", remote_address_group_id: long("offices") },
        { direction: "egress", ethertype: "IPv6", protocol: "icmp", port_range_min: 128, port_range_max: 0 },
      ],
    },
  ],
  qos_policies: [{ name: long("bronze"), rules: [{ type: "bandwidth_limit", max_kbps: 10_000_000 }] }],
  metering_labels: [{ name: long("internet"), project_id: PROJECT }],
  metering_label_rules: [
    {
      metering_label_id: long("internet"),
      direction: "egress",
      source_ip_prefix: `${PREFIX}::/64`,
      destination_ip_prefix: "2001:db8:aaaa:bbbb::/64",
    },
  ],
};

const LISTS = (await builtInPlugins())
  .flatMap(({ module }) => Object.keys(module.commands ?? {}))
  .filter((id) => id.endsWith(":list"))
  .map((id) => id.replaceAll(":", " "));

let lab: Lab;
let n1: Machine;

beforeAll(async () => {
  lab = await Lab.up({ hosts: [{ name: "n1", local_ip: "198.51.100.11" }] });
  n1 = lab.on("n1");
  const { datapath_type } = (await n1.nucleon("br list")).bridges[0];
  await n1.nucleon(["apply", lab.file("cloud.yaml", cloud), "--set", `ovs.datapath_type=${datapath_type}`]);
  await n1.nucleon(["server", "token", "add", long("continuous-integration"), "--project", PROJECT]);
});
afterAll(() => lab?.down());

test.each([...LISTS, "port list --all", "dhcp leases", "meter show", "status"])(
  "%s fits 100 columns",
  async (command) => {
    const text = await n1.run(`nucleon ${command}`);
    // The sentences of `status`, such as "Alert: …", are left for the terminal to wrap.
    const lines = text.split("\n").filter((line) => !/^[A-Z][a-z]+: /.test(line));
    expect(lines.filter((line) => line.length > 100)).toEqual([]);
  },
);

test("names, ids and addresses stay whole", async () => {
  const text = await n1.run("nucleon port list");
  const guests = (await n1.nucleon("port list")).ports.filter(({ derived }) => !derived);
  expect(guests).toHaveLength(3);
  for (const { name, id, mac_address, fixed_ips, "binding:host_id": host } of guests)
    for (const word of [name || id, mac_address, host, ...fixed_ips.map(({ ip_address }) => ip_address)])
      expect(text).toContain(word);
  const rules = await n1.run("nucleon firewall rule list");
  for (const { id } of (await n1.nucleon("firewall rule list")).security_group_rules) expect(rules).toContain(id);
});

test("service ports are in the table only with --all, and always in the JSON", async () => {
  const service = (await n1.nucleon("port list")).ports.filter(({ derived }) => derived);
  expect(service.map(({ device_owner }) => device_owner)).toContain("network:dhcp");
  const [plain, all] = [await n1.run("nucleon port list"), await n1.run("nucleon port list --all")];
  for (const { id } of service) expect([plain.includes(id), all.includes(id)]).toEqual([false, true]);
});
