import * as fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { MetadataAgent } from "../../../../plugins/rpc/agents/metadata.ts";
import { WorkQueues } from "../../../../plugins/rpc/sync/work-queue.ts";
import { SEEDED } from "../../support/mangle.ts";
import { agentsOf, answers, boundPort, portBody, versioned } from "./server.ts";

const addressOf = ({ cloud }, id: string) => cloud.ports.find((port) => port.id === id)?.fixed_ips[0].ip_address;
const fail = () => {
  throw new Error("the database is away");
};

test("the agents' answers make one cloud", async () => {
  const { first, log } = await agentsOf();
  expect(log).toEqual([]);
  expect(first.cloud.ports.map((port) => `${port.id} ${port["binding:host_id"]}`)).toEqual([
    "dhcp n1",
    "far n2",
    "inner n1",
    "near n1",
  ]);
  expect([...first.desired.namespaces.keys()].sort()).toEqual(["qdhcp-net", "qrouter-router"]);
  expect(first.desired.all("meter")).toHaveLength(1);
  expect(first.desired.all("counter").some(({ source }) => source)).toBe(true);
});

test("the node knows whose server it works for", async () => {
  expect((await agentsOf()).first.node.underNeutron).toBe(true);
  expect((await agentsOf({ ...answers(), has_alive_neutron_server: "nucleon" })).first.node.underNeutron).toBe(false);
});

test("a port keeps the server's names, though the OVS agent's revision of it is newer", async () => {
  const { send, pass } = await agentsOf({ ...answers(), Port: [boundPort("near", 10, "n1", { revision_number: 9 })] });
  const dns_assignment = [
    { ip_address: "10.0.0.10", hostname: "near", fqdn: "near.example.org." },
    { ip_address: "10.0.0.12", hostname: "a b", fqdn: "a b.example.org." },
  ];
  await send("dhcp_agent", "port_update_end", { payload: { port: portBody("near", 10, { dns_assignment }) } });
  expect((await pass()).node.get("ports", "near").dns_assignment).toEqual([
    { ip_address: "10.0.0.10", hostname: "near", fqdn: "near.example.org" },
  ]);
});

test("a member's wide pair keeps its MAC, and a member that cannot be read spoils no other", async () => {
  const table = answers();
  const mac = "fa:16:3e:00:00:11";
  const members = table.security_group_info_for_devices.sg_member_ips.group.IPv4;
  members.push(["0.0.0.0/0", mac], ["10.0.0.99", mac], ["10.0.0.98", "03:bf:0a:00:00:80"]);
  const { cloud, warnings } = (await agentsOf(table)).first;
  expect(cloud.security_groups[0].member_addresses).toEqual(["10.0.0.11/32", "10.0.0.99/32"]);
  expect(cloud.security_groups[0].member_pairs).toEqual([{ ip_address: "0.0.0.0/0", mac_address: mac }]);
  expect(warnings).toEqual([expect.stringContaining("a member cannot be read")]);
});

test("a stale revision is dropped, and so is an update that follows the deletion", async () => {
  const { send, pass } = await agentsOf();
  const update = (last: number, revision_number: number) =>
    send("dhcp_agent", "port_update_end", { payload: { port: portBody("new", last, { revision_number }) } });
  await update(30, 7);
  await update(20, 6);
  expect(addressOf(await pass(), "new")).toBe("10.0.0.30");
  await send("dhcp_agent", "port_delete_end", { payload: { port_id: "new" } });
  await update(40, 8);
  expect(addressOf(await pass(), "new")).toBeUndefined();
});

test("a burst of messages costs one call", async () => {
  const { send, pass, calls } = await agentsOf();
  calls.length = 0;
  for (let turn = 0; turn < 50; turn++) {
    void send("l3_agent", "routers_updated", { routers: ["router"] });
    void send("metering_agent", "update_metering_label_rules", { routers: [] });
  }
  await pass();
  expect(calls.toSorted()).toEqual(["get_sync_data_metering", "sync_routers"]);
});

test("a sync deletes nothing, whichever of its calls fails or gets nonsense", async () => {
  for (const name of Object.keys(answers()))
    for (const bad of [fail, "nonsense"]) {
      const { agentSet, table, pass, first } = await agentsOf();
      table[name] = bad;
      agentSet.resync();
      expect((await pass()).cloud, name).toEqual(first.cloud);
      agentSet.stop();
    }
});

test("a router that cannot be read at all is named, and stays as it was", async () => {
  const { send, table, pass, first } = await agentsOf();
  table.sync_routers = [{ ...answers().sync_routers[0], _interfaces: 7 }];
  await send("l3_agent", "routers_updated", { routers: ["router"] });
  const { desired, warnings } = await pass();
  expect(warnings).toEqual([expect.stringContaining("cannot be read")]);
  expect(desired.contentsOf("qrouter-router")).toEqual(first.desired.contentsOf("qrouter-router"));
});

test("a router that the server fails on keeps no other from the node", async () => {
  const sync_routers = ({ router_ids }) =>
    router_ids.includes("bad") ? fail() : answers().sync_routers.filter(({ id }) => router_ids.includes(id));
  const { first, agentSet } = await agentsOf({ ...answers(), get_router_ids: ["gone", "bad", "router"], sync_routers });
  agentSet.stop();
  expect(first.cloud.routers.map(({ id }) => id)).toEqual(["router"]);
  expect(first.warnings).toEqual([expect.stringContaining("router bad is left as it stands")]);
});

test("a line break in a DHCP option is cut, and a QoS rule that has no effect is named", async () => {
  const QosPolicy = [versioned("QosPolicy", { id: "policy", rules: [versioned("QosLatencyRule", {})] })];
  const { send, pass } = await agentsOf({ ...answers(), QosPolicy });
  const extra_dhcp_opts = [{ opt_name: "tftp-server", opt_value: "boot\ndhcp-script=/bin/sh" }];
  await send("dhcp_agent", "port_create_end", { payload: { port: portBody("new", 30, { extra_dhcp_opts }) } });
  const { desired, warnings } = await pass();
  expect(JSON.stringify(desired.all("daemon"))).not.toContain("dhcp-script");
  expect(warnings.join()).toMatch(/cut at its line break.*QosLatencyRule|QosLatencyRule.*cut at/);
});

test("after a migration, the old host's FDB removal does not undo the new host's entry", async () => {
  const { send, pass } = await agentsOf();
  const entries = (endpoint: string) => ({
    fdb_entries: { net: { ports: { [endpoint]: [["fa:16:3e:00:00:11", "10.0.0.11"]] } } },
  });
  await send("q-agent-notifier-l2population-update", "add_fdb_entries", entries("192.0.2.3"));
  await send("q-agent-notifier-l2population-update", "remove_fdb_entries", entries("192.0.2.2"));
  expect((await pass()).node.get("ports", "far")["binding:host_id"]).toBe("192.0.2.3");
});

const [HERE, THERE, ELSEWHERE] = ["192.0.2.1", "192.0.2.2", "192.0.2.3"];

test.each([
  { story: "moves here with no FDB removal", events: [`add ${HERE}`], truth: [], asks: 0 },
  { story: "moves here and is deleted before it is up", events: [`remove ${HERE}`], truth: [], asks: 1 },
  { story: "is deleted on a host that never announced it", events: [`remove ${ELSEWHERE}`], truth: [], asks: 1 },
  { story: "is announced after its deletion", events: [`remove ${THERE}`, `add ${THERE}`], truth: [], asks: 1 },
  { story: "goes down and comes up again", events: [`remove ${THERE}`, `add ${THERE}`], truth: [THERE], asks: 1 },
  { story: "moves on as usual", events: [`add ${ELSEWHERE}`, `remove ${THERE}`], truth: [ELSEWHERE], asks: 0 },
])("a remote port that $story is looked for where it is", async ({ events, truth, asks }) => {
  const { send, pass, table, calls } = await agentsOf({ ...answers(), get_active_networks_info: [] });
  if (truth.length === 0) table.Port = answers().Port.slice(0, 1);
  calls.length = 0;
  for (const [verb, endpoint] of events.map((one) => one.split(" "))) {
    const ports = { [endpoint]: [["fa:16:3e:00:00:11", "10.0.0.11"]] };
    await send("q-agent-notifier-l2population-update", `${verb}_fdb_entries`, { fdb_entries: { net: { ports } } });
  }
  const { cloud } = await pass();
  const hosts = cloud.ports.filter((port) => port.mac_address.endsWith(":11")).map((port) => port["binding:host_id"]);
  expect(hosts.map((host) => cloud.hosts.find(({ name }) => name === host)?.local_ip)).toEqual(truth);
  expect(calls.filter((call) => call === "bulk_pull")).toHaveLength(asks);
});

test.each([
  ["DOWN", 1],
  ["ACTIVE", 0],
])("a port that is %s a while after its migration here is reported %i more times", async (status, reports) => {
  const update_device_list = vi.fn(() => ({}));
  const { send, pass, table, agentSet } = await agentsOf({ ...answers(), update_device_list });
  const settle = async () => {
    (await pass()).tell();
    await pass();
  };
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  table.Port = [boundPort("near", 10, "n1", { status: "DOWN", revision_number: 6 })];
  await send("q-agent-notifier-binding-activate", "binding_activate", { port_id: "near" });
  await settle();
  update_device_list.mockClear();

  table.Port = [boundPort("near", 10, "n1", { status, revision_number: 6 })];
  vi.advanceTimersByTime(5000);
  await settle();
  agentSet.stop();
  expect(update_device_list.mock.calls.map(([{ devices_up }]) => devices_up)).toEqual(Array(reports).fill(["near"]));
});

test("a VM's port that calls itself reserved is not taken for the DHCP server", async () => {
  const table = answers();
  const [own] = table.get_active_networks_info[0].ports.splice(
    0,
    1,
    portBody("sly", 9, { device_id: "reserved_dhcp_port" }),
  );
  const { calls, first, agentSet } = await agentsOf({ ...table, create_dhcp_port: own });
  agentSet.stop();
  expect(calls).not.toContain("update_dhcp_port");
  expect(first.desired.namespaces.has("qdhcp-net")).toBe(true);
});

test("a check makes no call that reports or enrols", async () => {
  const table = answers();
  table.get_active_networks_info[0].ports.shift();
  const { calls, first } = await agentsOf(table, { checking: true });
  expect([...new Set(calls)].sort()).toEqual([
    "bulk_pull",
    "get_active_networks_info",
    "get_router_ids",
    "get_sync_data_metering",
    "has_alive_neutron_server",
    "security_group_info_for_devices",
    "sync_routers",
  ]);
  expect(first.warnings).toEqual([expect.stringContaining("its DHCP port would first be made")]);
});

test("metadata names an instance only when exactly one VM behind the router has the address", async () => {
  const { transport, table, first } = await agentsOf();
  const find = (interfaces: object[], ports: object[]) => {
    table.get_ports = ({ filters }) => (filters.device_id ? interfaces : ports);
    const context = { backoff: transport, queues: new WorkQueues(() => {}) };
    return new MetadataAgent(context as never, first.node).findInstance({ routerId: "router", ip: "10.0.0.10" });
  };
  const [inner, guest] = [portBody("inner", 1), portBody("near", 10)];
  expect(await find([inner], [guest])).toEqual({ id: "vm-near", projectId: "project" });
  expect(await find([], [guest])).toBeUndefined();
  expect(await find([inner], [guest, portBody("twin", 10)])).toBeUndefined();
  expect(await find([inner], [{ ...guest, device_owner: "network:dhcp" }])).toBeUndefined();
});

const pathsOf = (value: unknown): string[][] =>
  typeof value === "object" && value !== null
    ? Object.entries(value).flatMap(([key, item]) => [[key], ...pathsOf(item).map((path) => [key, ...path])])
    : [];

const ODD = [
  undefined,
  null,
  "",
  0,
  -1,
  2 ** 40,
  true,
  [],
  {},
  "a\nb",
  "../x",
  "::1",
  "0.0.0.0/0",
  "fd00::/64",
  "net",
  "far",
];

/** The sample with a few of its parts replaced. */
const spoiled = <T>(sample: () => T) =>
  fc
    .array(fc.tuple(fc.constantFrom(...pathsOf(sample())), fc.oneof(fc.constantFrom(...ODD), fc.jsonValue())), {
      minLength: 1,
      maxLength: 3,
    })
    .map((edits) => {
      const copy = JSON.parse(JSON.stringify(sample()));
      for (const [path, value] of edits) {
        const parent = path.slice(0, -1).reduce((part, key) => part?.[key], copy);
        if (typeof parent === "object" && parent !== null) parent[path.at(-1)] = structuredClone(value);
      }
      return copy as T;
    });

const CRASH = /is not a function|is not an object|is not iterable|undefined is not|null is not|Cannot read/;
const LONG_TIMEOUT = { timeout: 3_600_000 };

test("a spoiled answer gets a clear warning, and the node can still be described", LONG_TIMEOUT, async () => {
  await fc.assert(
    fc.asyncProperty(spoiled(answers), async (table) => {
      const { agentSet, log, first } = await agentsOf(table);
      agentSet.stop();
      expect(log.join()).not.toMatch(CRASH);
      expect(first.desired.all("bridge")).not.toEqual([]);
    }),
    SEEDED,
  );
});

const messages = () => ({
  port_update_end: { payload: { port: portBody("new", 30, { extra_dhcp_opts: [{ opt_name: "a", opt_value: "b" }] }) } },
  subnet_delete_end: { payload: { subnet_id: "other", network_id: "other" } },
  routers_updated: { routers: ["router"] },
  add_arp_entry: {
    payload: { arp_table: { subnet_id: "sub", ip_address: "10.0.0.9", mac_address: "fa:16:3e:00:00:09" } },
  },
  add_fdb_entries: { fdb_entries: { net: { ports: { "192.0.2.3": [["fa:16:3e:00:00:12", "10.0.0.12"]] } } } },
  update_fdb_entries: {
    fdb_entries: { chg_ip: { net: { "192.0.2.2": { after: [["fa:16:3e:00:00:11", "10.0.0.13"]] } } } },
  },
  tunnel_update: { tunnel_ip: "192.0.2.4", tunnel_type: "vxlan" },
  port_update: { port: { id: "near", security_groups: ["group"] } },
  push: { resource_list: [versioned("QosPolicy", { id: "policy" })] },
});

const TOPICS = [
  ...["dhcp_agent", "l3_agent", "neutron-vo-QosPolicy-1.10"],
  ...["l2population", "tunnel", "port"].map((subject) => `q-agent-notifier-${subject}-update`),
];

test("a spoiled message is dropped with a clear warning, and takes nothing away", LONG_TIMEOUT, async () => {
  await fc.assert(
    fc.asyncProperty(spoiled(messages), async (sent) => {
      const { agentSet, send, pass, log, first } = await agentsOf();
      for (const [method, args] of Object.entries(sent))
        for (const topic of TOPICS) await send(topic, method, args ?? {});
      const { desired } = await pass();
      agentSet.stop();
      expect(log.join()).not.toMatch(CRASH);
      expect(desired.namespaces.has("qrouter-router")).toBe(first.desired.namespaces.has("qrouter-router"));
    }),
    SEEDED,
  );
});

test("a project's unusable rule or address pair is named, and the rest of its port works", async () => {
  const table = answers();
  table.security_group_info_for_devices.security_groups.group[0].protocol = "carrier-pigeon";
  table.Port[0]["versioned_object.data"].allowed_address_pairs[0].mac_address = "03:bf:0a:00:00:80";
  table.get_active_networks_info = [];
  const { cloud, warnings, node } = (await agentsOf(table)).first;
  expect(warnings.toSorted()).toEqual([expect.stringContaining("address pair"), expect.stringContaining("a rule")]);
  expect(cloud.security_group_rules).toHaveLength(1);
  expect(node.get("ports", "near")).toMatchObject({ "binding:host_id": "n1", allowed_address_pairs: [] });
});
