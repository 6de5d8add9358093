import { readFileSync } from "node:fs";
import * as fc from "fast-check";
import { NucleonError } from "nucleon/internal";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { describeNode } from "../support/cloud.ts";
import { mangled, SEEDED } from "../support/mangle.ts";

const EXAMPLE = readFileSync("examples/cloud.yaml", "utf8");

function edited(edit: (cloud) => void, options = {}) {
  const cloud = parse(EXAMPLE);
  edit(cloud);
  return describeNode(cloud, options);
}

test.each([
  [
    "an unknown network",
    (cloud) => (cloud.ports[0].network_id = "wbe"),
    'ports[0].network_id: there is no network "wbe"',
  ],
  ["an unknown host", (cloud) => (cloud.ports[0]["binding:host_id"] = "n7"), 'host "n7" is not in hosts'],
  [
    "one address twice",
    (cloud) => (cloud.ports[1].fixed_ips = ["10.0.1.10"]),
    "10.0.1.10 is already used by port web1",
  ],
  ["one MAC twice", (cloud) => (cloud.ports[1].mac_address = "FA:16:3E:00:01:10"), "is already used by port web1"],
  [
    "one segment twice",
    (cloud) => (cloud.networks[2]["provider:segmentation_id"] = 100),
    "vxlan 100 is already used by network web",
  ],
  ["an address outside its subnet", (cloud) => (cloud.ports[0].fixed_ips = ["10.9.9.9"]), "is outside network web"],
  ["overlapping interfaces", (cloud) => (cloud.subnets[2].cidr = "10.0.0.0/16"), "on one router"],
  [
    "a next hop out of reach",
    (cloud) => (cloud.routers[0].routes = [{ destination: "10.8.0.0/16", nexthop: "10.9.9.9" }]),
    "on none of the router's subnets",
  ],
  ["a floating IP with no router", (cloud) => (cloud.routers = []), "no router joins"],
  ["a misspelt key", (cloud) => (cloud.netwroks = []), 'unknown key "netwroks"'],
  ["a line break in a host name", (cloud) => (cloud.ports[0].dns_name = "a\nb"), "is not a DNS name"],
  [
    "an unmapped physical network",
    (cloud) => (cloud.networks[0]["provider:physical_network"] = "other"),
    "bridge_mappings",
  ],
  [
    "a bad option of another host",
    (cloud) => (cloud.hosts[1].config = { agent: { l2_population: "maybe" } }),
    "is not true or false",
  ],
  [
    "ids that start alike",
    (cloud) => {
      for (const index of [0, 1]) cloud.ports[index].id = `12345678-12${index}`;
    },
    "shares its first 11 characters",
  ],
])("%s is refused, with its line", (_, edit, complaint) => {
  expect(edited(edit).errors).toContainEqual(
    expect.toSatisfy((error) => /^cloud.yaml:\d+:\d+/.test(error) && error.includes(complaint)),
  );
});

test.each(["10.0.0.0/31", "10.0.0.1/32", "2001:db8::/127", "2001:db8::1/128"])(
  "%s is fine without DHCP, and refused with it",
  (cidr) => {
    const errors = (enable_dhcp: boolean) =>
      describeNode({ networks: [{ name: "a" }], subnets: [{ network_id: "a", cidr, enable_dhcp }] }).errors;
    expect(errors(false)).toEqual([]);
    expect(errors(true).join()).toContain("too small for DHCP");
  },
);

test("what is derived never changes: other nodes and stored states depend on it", () => {
  const { cloud } = describeNode({
    config: { agent: { tunnel_types: "vxlan" }, ovs: { local_ip: "192.0.2.1" } },
    networks: [{ name: "web" }],
    subnets: [{ network_id: "web", cidr: "10.0.1.0/24" }],
    ports: [{ name: "a", network_id: "web" }],
  }).model;
  expect(
    [cloud.networks[0], ...cloud.ports].map((one) =>
      [one.id, one.mac_address ?? one["provider:segmentation_id"], one.fixed_ips?.[0].ip_address ?? one.mtu].join(" "),
    ),
  ).toMatchInlineSnapshot(`
    [
      "85d66648-91d4-5186-8161-50809e8cf8f0 13024293 1450",
      "481ae815-b260-592d-bab5-cea07c1552cd fa:16:3e:ee:3e:b3 10.0.1.3",
      "538f1e33-d9c2-5465-a702-6cd573948d68 fa:16:3e:57:66:27 10.0.1.2",
    ]
  `);
});

test("every node derives the same cloud from the same file", () => {
  expect(describeNode(EXAMPLE, { host: "n2" }).model.cloud).toEqual(
    describeNode(EXAMPLE, { host: "N1.example.org" }).model.cloud,
  );
});

test("a large deletion needs --yes", () => {
  const stored = describeNode(EXAMPLE).model;
  const { config, hosts } = parse(EXAMPLE);
  expect(() => describeNode({ config, hosts }, { stored })).toThrow("would delete 7 of 7");
  expect(describeNode({ config, hosts }, { stored, yes: true }).model.cloud.networks).toEqual([]);
});

test("a network keeps its local VLAN, and a freed one is not reused in the same run", () => {
  const apply = (names: string[], stored?) =>
    describeNode({ networks: names.map((name) => ({ name })) }, { stored }).model;
  const vlans = ({ cloud, allocations }) => cloud.networks.map(({ id }) => allocations["local-vlan"][id]);
  const second = apply(["c", "b"], apply(["a", "b"]));
  expect([vlans(second), vlans(apply(["d", "c", "b"], second))]).toEqual([
    [3, 2],
    [1, 3, 2],
  ]);
});

test("a mangled cloud file is described or refused, and never a crash", () => {
  fc.assert(
    fc.property(mangled(EXAMPLE), (text) => {
      try {
        for (const error of describeNode(text).errors) expect(error).toMatch(/^(cloud.yaml|option|--host)/);
      } catch (error) {
        if (!(error instanceof NucleonError && error.exitStatus === 2)) throw error;
      }
    }),
    SEEDED,
  );
});
