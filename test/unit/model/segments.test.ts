import { expect, test } from "vitest";
import { withPins } from "../../../plugins/node/pinning.ts";
import { rackCloud } from "../../e2e/routed/cloud.ts";
import { describeNode } from "../support/cloud.ts";

const edited = (edit: (cloud) => unknown) => {
  const cloud = rackCloud();
  edit(cloud);
  return cloud;
};
const portIn = ({ model }, name: string) => model.cloud.ports.find((port) => port.name === name);
const addressesOf = (described, name: string) => portIn(described, name).fixed_ips.map((ip) => ip.ip_address);
const fileOf = ({ desired }, name: string): string =>
  desired.all("daemon")[0].files.find((file) => file.name === name).content;

test("every node stores the same cloud, and wires only its own segment", () => {
  const nodes = ["n1", "n2", "n3"].map((host) => describeNode(rackCloud(), { host }));
  expect(nodes.flatMap(({ errors }) => errors)).toEqual([]);
  for (const { model } of nodes) expect(model.cloud).toEqual(nodes[0].model.cloud);
  expect(nodes.map(({ node }) => node.localNetworks[0]["provider:segmentation_id"])).toEqual([101, 102, null]);
  expect(nodes[0].warnings).toEqual([expect.stringContaining("no dhcp host is on segment rack3")]);
});

test("a port has its segment's addresses of both families, and none while it has no host", () => {
  const cloud = edited(({ subnets, ports }) => {
    subnets.push({ network_id: "racks", segment_id: "rack2", cidr: "2001:db8:2::/64", ipv6_address_mode: "slaac" });
    ports.push({ name: "waiting", network_id: "racks" });
  });
  const first = describeNode(cloud);
  expect(addressesOf(first, "a")).toEqual(["10.1.1.3"]);
  expect(addressesOf(first, "b")).toEqual(["10.1.2.3", expect.stringMatching(/^2001:db8:2:/)]);
  expect(portIn(first, "waiting")).toMatchObject({ ip_allocation: "deferred", fixed_ips: [] });
  expect(withPins([cloud], first.model.cloud)[0].ports[3]).not.toHaveProperty("fixed_ips");
  cloud.ports[3]["binding:host_id"] = "n1";
  expect(addressesOf(describeNode(cloud, { stored: first.model }), "waiting")).toEqual(["10.1.1.4"]);
});

test("a port with a derived address moves to another segment only with --yes", () => {
  const stored = describeNode(rackCloud()).model;
  const moved = edited(({ ports }) => Object.assign(ports[2], { "binding:host_id": "n1" }));
  expect(describeNode(moved, { stored }).errors).toEqual([
    expect.stringContaining("its address 10.1.3.2 does not live"),
  ]);
  expect(addressesOf(describeNode(moved, { stored, yes: true }), "c")).toEqual(["10.1.1.4"]);
});

test("a network's own provider fields are a segment of its name, and Neutron's list of them is read too", () => {
  const own = edited((cloud) => {
    Object.assign(cloud.networks[0], { "provider:physical_network": "rack1", "provider:segmentation_id": 101 });
    cloud.segments.shift();
    cloud.subnets[0].segment_id = "racks";
  });
  expect(addressesOf(describeNode(own), "a")).toEqual(["10.1.1.3"]);

  const listed = edited((cloud) => {
    cloud.networks[0].segments = [1, 2].map((rack) => ({
      "provider:physical_network": `rack${rack}`,
      "provider:segmentation_id": 100 + rack,
    }));
    Object.assign(cloud, {
      segments: [],
      subnets: [{ network_id: "racks", cidr: "10.1.0.0/24" }],
      ports: cloud.ports.slice(0, 2),
    });
  });
  const bridged = describeNode(listed, { host: "n2" });
  expect([bridged.errors, addressesOf(bridged, "b")]).toEqual([[], ["10.1.0.5"]]);
  expect(bridged.node.localNetworks[0]["provider:segmentation_id"]).toBe(102);
});

test("a node alone is on the segment of its own mappings", () => {
  const cloud = edited((one) =>
    Object.assign(one, { hosts: [], config: one.hosts[1].config, ports: [{ name: "b", network_id: "racks" }] }),
  );
  const alone = describeNode(cloud);
  expect([alone.errors, addressesOf(alone, "b")]).toEqual([[], ["10.1.2.3"]]);
});

test("only a segment's own subnets are on its link, and a hundred others still fit a DHCP reply", () => {
  const cloud = edited(({ segments, subnets }) => {
    subnets.push({ network_id: "racks", segment_id: "rack1", cidr: "10.2.1.0/24" });
    for (let rack = 4; rack < 104; rack++) {
      segments.push({ name: `rack${rack}`, network_id: "racks", physical_network: `rack${rack}` });
      subnets.push({ network_id: "racks", segment_id: `rack${rack}`, cidr: `10.1.${rack}.0/24` });
    }
  });
  const described = describeNode(cloud);
  expect(described.errors).toEqual([]);
  const [routes] = fileOf(described, "opts").match(/classless-static-route.*/);
  expect(routes).toMatch(/,10.2.1.0\/24,0.0.0.0,10.1.2.0\/24,10.1.1.1,10.1.3.0\/24,10.1.1.1,.*,0.0.0.0\/0,10.1.1.1$/);
});

const mapping = (text: string) => ({ config: { ovs: { bridge_mappings: text } } });
const trunked = (fields: object) => (cloud) => {
  cloud.ports.push({ name: "sub", network_id: "racks", ...fields });
  cloud.trunks = [
    { name: "t", port_id: "a", sub_ports: [{ port_id: "sub", segmentation_type: "vlan", segmentation_id: 7 }] },
  ];
};
const external = ({ networks }) => Object.assign(networks[0], { "router:external": true });

test.each<[string, (cloud) => unknown]>([
  [
    "ports[0].binding:host_id: its address lives on segment rack2",
    ({ ports }) => Object.assign(ports[0], { fixed_ips: ["10.1.2.9"] }),
  ],
  [
    "ports[0].fixed_ips: its addresses lie on",
    ({ ports }) => Object.assign(ports[0], { fixed_ips: ["10.1.1.9", { subnet_id: "rack2-v4" }] }),
  ],
  [
    "its address lives on segment rack1, and host n2",
    ({ ports }) => Object.assign(ports[0], { "binding:profile": { migrating_to: "n2" } }),
  ],
  ["its address lives on segment rack2, and host n1", trunked({ fixed_ips: ["10.1.2.9"] })],
  ["ports[3].fixed_ips: is required on a routed network", trunked({})],
  ["host n3 is on no segment", ({ hosts }) => Object.assign(hosts[2], mapping("other:br-rack"))],
  ["host n3 is on several segments", ({ hosts }) => Object.assign(hosts[2], { physnets: ["rack2", "rack3"] })],
  [
    "subnets[3].segment_id: only some subnets",
    ({ subnets }) => subnets.push({ network_id: "racks", cidr: "10.2.0.0/24" }),
  ],
  ['there is no segment "rack9"', ({ subnets }) => Object.assign(subnets[2], { segment_id: "rack9" })],
  [
    "is not of network other",
    ({ networks, subnets }) =>
      networks.push({ name: "other" }) &&
      subnets.push({ network_id: "other", segment_id: "rack1", cidr: "10.2.0.0/24" }),
  ],
  [
    "segments[1].segmentation_id: vlan 102 on rack2 is already used by network other",
    ({ networks }) =>
      networks.push({ name: "other", "provider:physical_network": "rack2", "provider:segmentation_id": 102 }),
  ],
  [
    "a vxlan segment cannot share a network",
    ({ segments }) => segments.push({ network_id: "racks", network_type: "vxlan", segmentation_id: 7 }),
  ],
  [
    "segments[3].physical_network: a flat network needs a physical network",
    ({ segments }) => segments.push({ network_id: "racks" }),
  ],
  [
    "is routed, so it takes no router",
    (cloud) =>
      external(cloud) &&
      cloud.hosts[0].roles.push("l3") &&
      Object.assign(cloud, { routers: [{ name: "r", external_gateway_info: { network_id: "racks" } }] }),
  ],
  [
    "is routed, so it takes no router",
    (cloud) =>
      cloud.hosts[0].roles.push("l3") && Object.assign(cloud, { routers: [{ name: "r", interfaces: ["rack1-v4"] }] }),
  ],
  [
    "floatingips[0].floating_network_id: network racks is routed",
    (cloud) => external(cloud) && Object.assign(cloud, { floatingips: [{ name: "f", floating_network_id: "racks" }] }),
  ],
])("a file is refused: %s", (message, edit) => {
  expect(describeNode(edited(edit)).errors).toEqual([expect.stringContaining(message)]);
});
