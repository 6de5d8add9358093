// The bridges in front of br-int, on a fake host.
import { CommandError } from "nucleon/internal";
import { expect, test } from "vitest";
import { HostCache } from "../../../../src/engine/host-cache.ts";
import { insertRow, onBridge } from "../../../../src/ovs-lib/rows.ts";
import { FakeNode, fileWork } from "../../support/fake-host/node.ts";

const BRIDGE = "tbr-t1";

/** The port vm, with subports sub1 and so on under the VLANs of their numbers. */
function cloud(count: number, config = {}) {
  const numbers = Array.from({ length: count }, (_, index) => index + 1);
  return {
    config,
    networks: [{ name: "web" }],
    subnets: [{ network_id: "web", cidr: "10.0.0.0/24", enable_dhcp: false }],
    ports: ["vm", "other", ...numbers.map((number) => `sub${number}`)].map((id) => ({ id, network_id: "web" })),
    trunks: [{ id: "t1", port_id: "vm", sub_ports: numbers.map((n) => ({ port_id: `sub${n}`, segmentation_id: n })) }],
  };
}

function pluggedNode(bridge = BRIDGE): FakeNode {
  const node = new FakeNode();
  node.host.plug("vm", bridge);
  return node;
}

const portsOf = (node: FakeNode, bridge: string) => node.host.snapshot().bridges[bridge]?.ports ?? {};
const namesOn = (node: FakeNode, bridge: string) => Object.keys(portsOf(node, bridge)).filter((one) => one !== bridge);
const uuidsOf = (node: FakeNode) =>
  Object.fromEntries(node.host.switch.database.tables.Port.map((row) => [row.name, row._uuid]));

/** A pair as Neutron 21 makes it, which leaves a parent's outer end a trunk port. */
function addNeutronsPair(node: FakeNode, prefix: string, id: string, tag?: number): void {
  const ends = [
    ["br-int", `${prefix}i-${id}`, `${prefix}t-${id}`, { tag: 1 }],
    [BRIDGE, `${prefix}t-${id}`, `${prefix}i-${id}`, tag ? { tag } : {}],
  ] as const;
  for (const [bridge, name, peer, columns] of ends)
    node.host.switch.transact([
      insertRow("Interface", "iface", { name, type: "patch", "options:peer": peer, "external_ids:iface-id": id }),
      insertRow("Port", "port", { name, ...columns }, { interfaces: ["named-uuid", "iface"] }),
      onBridge(bridge, "insert", ["named-uuid", "port"]),
    ]);
}

test("Neutron's pairs are adopted in place, and its stale ones removed", async () => {
  const node = pluggedNode();
  node.host.plug("other");
  addNeutronsPair(node, "tp", "vm");
  addNeutronsPair(node, "sp", "sub1", 1);
  const before = uuidsOf(node);
  addNeutronsPair(node, "sp", "gone", 2);
  await node.apply(cloud(1));
  expect(uuidsOf(node)).toEqual(before);
  expect(portsOf(node, BRIDGE)["tpt-vm"][0]).toMatchObject({ vlan_mode: "access" });
  expect(node.host.snapshot().bridges[BRIDGE]).toMatchObject({ row: { name: BRIDGE }, flows: [] });
  expect(await node.drift()).toEqual([]);
});

test("a subport is shut from its first moment until its flows stand", async () => {
  const node = pluggedNode();
  await node.apply(cloud(0));
  const states = new Set<string>();
  node.host.before = () => {
    const { ports, flows } = node.host.snapshot().bridges["br-int"];
    const row = ports["spi-sub1"]?.[0];
    if (row)
      states.add(
        `${row.trunks ? "shut" : "open"}, ${flows.some((one) => one.includes("spi-sub1")) ? "filtered" : "bare"}`,
      );
  };
  await node.apply(cloud(1));
  expect([...states]).toEqual(["shut, bare", "shut, filtered", "open, filtered"]);
});

test("a daemon wires 100 subports in one pass, and one more without a dump of the flows", async () => {
  const [node, hostCache] = [pluggedNode(), new HostCache()];
  const pass = (count: number) =>
    node.change({ ...fileWork(cloud(count)), tolerant: true, hostCache, remembers: "host" });
  await pass(0);
  await pass(100);
  expect([namesOn(node, "br-int").length, await node.drift()]).toEqual([101, []]);
  await pass(100);
  const commands: string[] = [];
  node.host.before = ({ argv }) => void commands.push(argv.join(" ").slice(0, 80));
  await pass(101);
  expect(commands.filter((one) => one.includes("dump-flows"))).toEqual([]);
  expect(commands.filter((one) => one.includes("add-flows"))).toHaveLength(1);
  expect(namesOn(node, "br-int")).toHaveLength(102);
  expect(await node.drift()).toEqual([]);
});

test("whichever command fails, the trunk is as it was", async () => {
  const node = pluggedNode();
  await node.apply(cloud(1));
  const before = node.host.snapshot();
  for (let nth = 1; ; nth++) {
    node.at(nth, ({ argv }) => {
      throw new CommandError(argv, "refused");
    });
    if (await node.apply(cloud(3)).catch(() => undefined)) return expect(nth).toBeGreaterThan(4);
    node.host.before = () => {};
    expect(node.host.snapshot(), `command ${nth}`).toEqual(before);
  }
});

test("a second guest on a trunk's bridge is shut, whether or not its port is known", async () => {
  const node = pluggedNode();
  for (const name of ["other", "stranger"]) node.host.plug(name, BRIDGE);
  const { warnings } = await node.apply(cloud(1));
  expect(warnings).toEqual(
    ["other", "stranger"].map((name) => expect.stringContaining(`${name} on ${BRIDGE} passes nothing`)),
  );
  expect(namesOn(node, "br-int")).toEqual(["spi-sub1", "tpi-vm"]);
  expect(["vm", "other", "stranger"].map((name) => portsOf(node, BRIDGE)[name][0].trunks)).toEqual([
    undefined,
    "4095",
    "4095",
  ]);
});

test("the bridge learns no MACs on the subports' VLANs while they migrate here", async () => {
  const node = pluggedNode();
  const flooded = async (host: string, migrating_to?: string) => {
    const file = { ...cloud(10), hosts: [{ name: "n1" }, { name: "n2" }] };
    Object.assign(file.ports[0], { "binding:host_id": host, "binding:profile": { migrating_to } });
    await node.apply(file);
    expect(await node.drift()).toEqual([]);
    return node.host.snapshot().bridges[BRIDGE].row.flood_vlans;
  };
  expect(await flooded("n2", "n1")).toBe("1 10 2 3 4 5 6 7 8 9");
  expect([await flooded("n1"), await flooded("n1", "n2")]).toEqual([undefined, undefined]);
});

test("a subport that has an interface of its own is warned of", async () => {
  const node = pluggedNode();
  node.host.plug("sub1");
  expect((await node.apply(cloud(2))).warnings).toEqual([
    expect.stringContaining("is a subport, but also has its own interface sub1 on br-int"),
  ]);
});

test("a parent that os-vif has isolated is made a trunk port", async () => {
  const node = pluggedNode();
  node.host.retag("vm", 4095);
  await node.apply(cloud(1));
  expect([portsOf(node, BRIDGE).vm[0].vlan_mode, await node.drift()]).toEqual(["trunk", []]);
});

test("a bridge of another datapath is not joined", async () => {
  const node = pluggedNode();
  const { warnings } = await node.apply(cloud(1, { ovs: { datapath_type: "netdev" } }));
  expect([warnings, namesOn(node, "br-int")]).toEqual([[expect.stringContaining("its datapath_type is system")], []]);
});

test("our bridge is there before its guest, outlasts its trunk for that guest, and goes with it", async () => {
  const node = new FakeNode();
  await node.apply(cloud(1));
  expect(Object.keys(portsOf(node, BRIDGE))).toEqual([BRIDGE]);
  node.host.plug("vm", BRIDGE);
  await node.apply({ ...cloud(1), trunks: [] });
  expect(namesOn(node, "br-int")).toEqual(["tpi-vm"]);
  node.host.unplug("vm");
  await node.change();
  expect([namesOn(node, "br-int"), Object.keys(node.host.snapshot().bridges)]).toEqual([[], ["br-int"]]);
});

test.each([BRIDGE, "br-ply"])("teardown leaves %s as it was found", async (bridge) => {
  const node = pluggedNode(bridge);
  const before = node.host.snapshot().bridges;
  await node.apply(cloud(2, { ovs: { policy_bridge: "br-ply" } }));
  expect(namesOn(node, bridge).length).toBeGreaterThan(1);
  await node.teardown();
  expect(node.host.snapshot().bridges).toEqual(before);
});

test.each([
  [cloud(1, { securitygroup: { firewall_driver: "iptables_hybrid" } }), "cannot be carried under the iptables_hybrid"],
  [cloud(1, { ovs: { policy_bridge: "br-int" } }), "br-int has another job"],
  [cloud(1, { ovs: { policy_bridge: "br-mcast", igmp_snooping_enable: true } }), "br-mcast is IGMP snooping"],
  [
    { ...cloud(0), trunks: ["vm", "other"].map((port_id) => ({ id: `0123456789-${port_id}`, port_id })) },
    "tbr-0123456789",
  ],
])("what cannot be kept apart is refused (%#)", async (file, cause) => {
  await expect(pluggedNode().apply(file)).rejects.toThrow(cause);
});
