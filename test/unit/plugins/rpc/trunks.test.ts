// The OVS agent beside a server that treats trunks as Neutron does.
import { expect, test } from "vitest";
import { agentsOf, answers, boundPort, versioned } from "./server.ts";

const binding = (host: string, vif_type: string, more: object = {}) => [{ host, status: "ACTIVE", vif_type, ...more }];

/** The port `near` is the parent of a trunk. A subport is bound to the host that `hosts` gives it. */
async function start(vlans: Record<string, unknown>, hosts: Record<string, string> = {}, more: object = {}) {
  const server = { vlans, hosts, status: "DOWN", parent: { host: "n1", migrating_to: "" }, revision: 5, ...more };
  const told: string[] = [];
  const subPort = (port_id: string) =>
    versioned("SubPort", { trunk_id: "t1", port_id, segmentation_type: "vlan", segmentation_id: vlans[port_id] });
  const portOf = (id: string) => {
    const { host, migrating_to } = server.parent;
    const common = { revision_number: server.revision, status: "DOWN" };
    const parent = binding(host, "ovs", { profile: { migrating_to }, vif_details: { bridge_name: "tbr-t1" } });
    if (id === "near") return boundPort(id, 10, host, { ...common, bindings: parent });
    const last = 20 + id.charCodeAt(0) - 97;
    if (hosts[id] && id !== "x") return boundPort(id, last, hosts[id], { ...common, device_owner: "trunk:subport" });
    const bindings = hosts[id] ? binding(hosts[id], "binding_failed") : binding("", "unbound");
    return boundPort(id, last, "", { ...common, device_owner: "", bindings, binding_levels: [] });
  };
  const table = {
    ...answers(),
    Port: ({ filter_kwargs: { id = [] } }) => id.map(portOf),
    Trunk: () => [
      versioned("Trunk", {
        id: "t1",
        port_id: "near",
        status: server.status,
        sub_ports: Object.keys(vlans).map(subPort),
      }),
    ],
    /** The network of port `x` is out of this node's reach. */
    update_subport_bindings({ subports }) {
      told.push(`bind ${subports.map(({ port_id }) => port_id)}`);
      Object.assign(server, { status: "BUILD", revision: server.revision + 1 });
      for (const { port_id } of subports) {
        hosts[port_id] = server.parent.migrating_to || server.parent.host;
        if (port_id === "x") break;
      }
      return {};
    },
    update_trunk_status: ({ status }) => void told.push(Object.assign(server, { status }).status),
    update_device_list({ devices_up, devices_down }) {
      told.push(...devices_up.map((id) => `up ${id}`), ...devices_down.map((id) => `down ${id}`));
      return {};
    },
  };
  const agents = await agentsOf(table, { agents: ["ovs"] });
  const { facts } = agents.found;
  const others = [...facts.switch.ports];

  /** Runs passes as the engine would, which joins each subport to br-int. Returns the VLANs, and what the server was told. */
  async function settle() {
    let carried = {};
    for (let turn = 0; turn < 5; turn++) {
      const { sub_ports } = (await agents.pass()).cloud;
      const patches = sub_ports.map(({ port_id: id }, at) => {
        const fields = { name: `spi-${id}`, uuid: id, bridge: "br-int", portId: id, ofport: 10 + at, fields: {} };
        return [fields.name, { ...fields, type: "patch", interface: { fields: {} } }];
      });
      facts.switch = { ...facts.switch, ports: new Map([...others, ...patches] as never) };
      (await agents.pass()).tell();
      carried = Object.fromEntries(sub_ports.map((one) => [one.port_id, one.segmentation_id]));
    }
    return { carried, told: told.splice(0).filter((text) => !text.endsWith("near")) };
  }
  const push = (type: string, event_type: string, object: object) =>
    agents.send(`neutron-vo-${type}`, "push", { event_type, resource_list: [object] });
  const pushPort = (id: string) => {
    server.revision++;
    return push("Port-1.4", "updated", portOf(id));
  };
  return { ...agents, server, table, settle, push, pushPort, subPort };
}

test("subports are bound in one call, then the trunk is ACTIVE, and then they are up", async () => {
  const { first, settle } = await start({ a: 7, b: 8 });
  expect(first.cloud.ports.filter(({ device_owner }) => device_owner === "trunk:subport")).toMatchObject([
    { id: "a", "binding:host_id": "n1", security_groups: ["group"], qos_policy_id: "policy" },
    { id: "b" },
  ]);
  expect(await settle()).toEqual({ carried: { a: 7, b: 8 }, told: ["bind a,b", "ACTIVE", "up a", "up b"] });
  expect((await settle()).told).toEqual([]);
});

test("a standing trunk is whole in the first pass, and the server hears nothing of it", async () => {
  const { first, settle } = await start({ a: 7 }, { a: "n1" }, { status: "ACTIVE" });
  expect(first.cloud).toMatchObject({ trunks: [{ id: "t1" }], sub_ports: [{ port_id: "a" }] });
  expect((await settle()).told).toEqual(["up a"]);
});

test("pushes add and remove subports, and a sync makes up for lost ones", async () => {
  const { server, settle, push, subPort, agentSet } = await start({ a: 7 });
  await settle();
  Object.assign(server, { status: "DOWN" }).vlans.b = 8;
  await push("SubPort-1.0", "created", subPort("b"));
  expect(await settle()).toEqual({ carried: { a: 7, b: 8 }, told: ["bind b", "ACTIVE", "up b"] });

  delete Object.assign(server, { status: "DOWN" }).vlans.a;
  await push("SubPort-1.0", "deleted", subPort("a"));
  const removed = await settle();
  expect([removed.carried, removed.told.sort()]).toEqual([{ b: 8 }, ["ACTIVE", "down a"]]);

  Object.assign(Object.assign(server, { status: "DOWN" }).vlans, { b: 9, c: 8 });
  agentSet.resync();
  expect(await settle()).toMatchObject({ carried: { b: 9, c: 8 }, told: expect.arrayContaining(["bind c", "ACTIVE"]) });
});

test("while the server fails, a trunk stays, and a removed subport goes all the same", async () => {
  const { table, settle, push, subPort, agentSet } = await start({ a: 7, b: 8 });
  await settle();
  table.Trunk = () => {
    throw new Error("the database is away");
  };
  agentSet.resync();
  expect((await settle()).carried).toEqual({ a: 7, b: 8 });
  await push("SubPort-1.0", "deleted", subPort("a"));
  expect(await settle()).toEqual({ carried: { b: 8 }, told: ["down a"] });
  agentSet.stop();
});

test("a subport that cannot be bound makes the trunk ERROR, and holds up no other", async () => {
  const { server, settle, push, subPort } = await start({ x: 6, a: 7 });
  expect(await settle()).toEqual({ carried: { a: 7 }, told: ["bind x,a", "bind x", "bind a", "ERROR", "up a"] });
  delete Object.assign(server, { status: "DOWN" }).vlans.x;
  await push("SubPort-1.0", "deleted", subPort("x"));
  expect((await settle()).told).toEqual(["ACTIVE"]);
});

test("a subport without a usable VLAN is left out, and the trunk is DEGRADED", async () => {
  const { settle, pass } = await start({ a: 7, b: 5000 });
  expect(await settle()).toEqual({ carried: { a: 7 }, told: ["bind a", "DEGRADED", "up a"] });
  expect((await pass()).warnings).toContainEqual(expect.stringContaining("trunk t1: a subport is left out"));
});

test("subports that a migration's destination has taken come back if it is given up, and leave with the parent", async () => {
  const { server, settle, pushPort } = await start({ a: 7 });
  await settle();
  server.parent.migrating_to = "n2";
  await pushPort("near");
  await settle();
  server.hosts.a = "n2";
  await pushPort("a");
  expect(await settle()).toEqual({ carried: { a: 7 }, told: ["down a"] });

  server.parent.migrating_to = "";
  await pushPort("near");
  expect((await settle()).told).toEqual(["bind a", "ACTIVE", "up a"]);

  server.parent.host = "n2";
  await pushPort("near");
  expect(await settle()).toEqual({ carried: {}, told: ["down a"] });
});

test("the announcements of bindings are followed up in one batch, after the trunk's report", async () => {
  const { table, settle, send, calls } = await start({ a: 7, b: 8, c: 9 });
  const bind = table.update_subport_bindings;
  table.update_subport_bindings = async (args) => {
    for (const { port_id: id } of args.subports) {
      await send("q-agent-notifier-port-update", "port_update", { port: { id, security_groups: ["group"] } });
      await Bun.sleep(5);
    }
    return bind(args);
  };
  calls.length = 0;
  await settle();
  expect(calls.filter((name) => /^security_group|trunk_status/.test(name))).toEqual([
    "update_trunk_status",
    "security_group_info_for_devices",
  ]);
});

test("the pushes of a subport's binding cost no call", async () => {
  const { server, first, pass, pushPort, calls } = await start({ a: 7 });
  calls.length = 0;
  server.hosts.a = "n1";
  await pushPort("a");
  expect((await pass()).cloud.ports).toEqual(first.cloud.ports);
  expect(calls.filter((name) => name === "bulk_pull")).toEqual([]);
});
