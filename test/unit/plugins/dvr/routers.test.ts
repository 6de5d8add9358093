import { emptyNetState, noFacts } from "nucleon/internal";
import { describe, expect, test } from "vitest";
import { dvrMacOf, peerMacsOf } from "../../../../plugins/dvr/index.ts";
import { distributedCloud, guest, named } from "../../../e2e/dvr/cloud.ts";
import { describeNode } from "../../support/cloud.ts";

const [ROUTER, PUBLIC] = ["1b07dd27-df17-4060-9f66-9c263e6ff2dc", "3c46b24b-40c2-49a5-b3dd-b03c241fb2ec"];
const [QROUTER, FIP, FPR] = [`qrouter-${ROUTER}`, `fip-${PUBLIC}`, "fpr-1b07dd27-d"];

const renderOn = (host: string, cloud: object, facts = noFacts()) => describeNode(cloud, { host, facts });

function cloudWith(change: (cloud: ReturnType<typeof distributedCloud>) => unknown = () => {}) {
  const cloud = distributedCloud();
  cloud.routers[0].id = ROUTER;
  cloud.networks[0].id = PUBLIC;
  change(cloud);
  return cloud;
}

const inMode = (host: string, agent_mode: string) =>
  cloudWith((cloud) => Object.assign(named(cloud.hosts, host), { config: { DEFAULT: { agent_mode } } }));

describe("a node that Neutron's agents set up", () => {
  const found = emptyNetState();
  found.links.set(FPR, { name: FPR, index: 2, type: "veth", mac: "aa:8e:0a:64:61:29", mtu: 1500, up: true, arp: true });
  found.addresses.push({ device: FPR, cidr: "169.254.88.135/31", dynamic: false });
  found.neighbours.push({ device: FPR, ip: "169.254.88.134", mac: "52:da:54:1d:93:eb" });
  const { desired } = renderOn("n2", cloudWith(), { ...noFacts(), shared: new Map([[FIP, found]]) });

  test.each([
    [QROUTER, { kind: "link", name: "rfp-1b07dd27-d", mac: "52:da:54:1d:93:eb" }],
    [QROUTER, { kind: "address", cidr: "169.254.88.134/31" }],
    [QROUTER, { kind: "neighbour", ip: "169.254.88.135", mac: "aa:8e:0a:64:61:29" }],
    [QROUTER, { kind: "route", destination: "0.0.0.0/0", via: ["169.254.88.135"], table: 16 }],
    [QROUTER, { kind: "rule", from: "10.0.1.11/32", table: 16 }],
    [QROUTER, { kind: "rule", priority: 167772417, from: "10.0.1.1/24", table: 167772417 }],
    [FIP, { kind: "link", name: FPR, mac: "aa:8e:0a:64:61:29" }],
    [FIP, { kind: "rule", priority: 2852018311, inDevice: FPR, table: 2852018311 }],
    [FIP, { kind: "route", destination: "0.0.0.0/0", via: ["203.0.113.1"], table: 2852018311 }],
    [FIP, { kind: "route", destination: "203.0.113.20/32", via: ["169.254.88.134"], device: FPR }],
  ])("keeps in %s %o", (netns, object) => {
    expect(desired.contentsOf(netns)).toContainEqual(expect.objectContaining(object));
  });
});

test("every node derives the same MACs and gateway ports", () => {
  const nodes = ["n1", "n2", "n3"].map((host) => renderOn(host, cloudWith()).node);
  const macs = nodes.map(dvrMacOf);
  expect(macs).toEqual(["fa:16:3f:67:6b:8b", "fa:16:3f:04:80:a9", "fa:16:3f:87:21:d6"]);
  for (const node of nodes) {
    expect(peerMacsOf(node)).toEqual(macs.filter((mac) => mac !== dvrMacOf(node)));
    const ports = node.where("ports", "device_owner", "network:floatingip_agent_gateway");
    expect(ports.map((port) => [port["binding:host_id"], ...node.cidrsOf(port)])).toEqual([
      ["n1", "203.0.113.254/24"],
      ["n2", "203.0.113.253/24"],
      ["n3", "203.0.113.252/24"],
    ]);
  }
});

test("a host with dvr_no_external needs no access to the external network", () => {
  const cloud = inMode("n2", "dvr_no_external");
  const { node, desired } = renderOn("n2", cloud);
  expect([...desired.namespaces.keys()]).toEqual([QROUTER]);
  expect(node.localNetworks.map(({ name }) => name)).not.toContain("public");
  const snat = renderOn("n1", cloud).desired.inside(`snat-${ROUTER}`, "address");
  expect(snat.map(({ cidr }) => cidr)).toContain("203.0.113.20/32");
});

test("an address that two ports may hold is left to ARP", () => {
  const cloud = cloudWith(({ ports }) => {
    Object.assign(named(ports, "web1"), { allowed_address_pairs: ["10.0.1.50", "10.0.1.51", "10.0.1.64/28"] });
    Object.assign(named(ports, "web2"), { allowed_address_pairs: ["10.0.1.50"] });
    ports.push(guest("vip", "web", "", "10.0.1.51"));
  });
  const neighbours = renderOn("n3", cloud).desired.inside(QROUTER, "neighbour");
  expect(neighbours.filter(({ ip }) => /^10\.0\.1\.[56]/.test(ip))).toMatchObject([
    { ip: "10.0.1.51", mac: "fa:16:3e:00:01:10" },
  ]);
});

test("a router is also wherever one that routes through it is", () => {
  const cloud = cloudWith(({ networks, subnets, ports, routers }) => {
    networks.push({ name: "transit" }, { name: "far" });
    subnets.push({ network_id: "transit", cidr: "10.0.8.0/24" }, { network_id: "far", cidr: "10.0.9.0/24" });
    ports.push({
      ...guest("iface", "transit", "", "10.0.8.9"),
      device_owner: "network:router_interface",
      device_id: "back",
    });
    routers.push({ name: "back", distributed: true, interfaces: ["far"] });
    routers[0].interfaces.push("transit");
  });
  const hosts = () => {
    const { node } = renderOn("n1", cloud);
    return [...node.hostsOfRouter(node.requireNamed("routers", "back"))].sort();
  };
  expect(hosts()).toEqual(["n1"]);
  cloud.routers[0].routes = [{ destination: "10.0.9.0/24", nexthop: "10.0.8.9" }];
  expect(hosts()).toEqual(["n1", "n2", "n3"]);
});

test.each([
  ["n1", inMode("n1", "dvr"), "router edge has its SNAT on n1, but agent_mode is dvr there"],
  ["n2", inMode("n2", "legacy"), "router edge is distributed, but agent_mode is legacy on n2"],
  [
    "n2",
    cloudWith(({ config }) => delete config.agent.enable_distributed_routing),
    "router edge is distributed, but enable_distributed_routing is off on n2",
  ],
  [
    "n1",
    cloudWith(({ hosts }) => Object.assign(hosts[2], { dvr_mac: "fa:16:3f:04:80:a9" })),
    "fa:16:3f:04:80:a9 is also the DVR MAC of n2",
  ],
])("%s refuses a contradiction (%#)", (host, cloud, message) => {
  expect(renderOn(host, cloud).errors).toEqual([expect.stringContaining(message)]);
});

test("a host that has no part in a distributed router needs no DVR", () => {
  const config = { agent: { enable_distributed_routing: false } };
  const cloud = cloudWith(({ hosts }) => hosts.push({ name: "n4", local_ip: "198.51.100.14", config }));
  const { errors, desired } = renderOn("n4", cloud);
  expect([errors, desired.namespaces.size]).toEqual([[], 0]);
});
