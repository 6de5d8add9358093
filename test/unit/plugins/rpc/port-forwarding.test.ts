// Port forwardings from a server. They also stand for any kind that belongs to a router.
import { faultyResources } from "nucleon/internal";
import { expect, onTestFinished, test, vi } from "vitest";
import { agentsOf, answers, boundPort, portBody, routed, versioned } from "./server.ts";

const ADDRESS = "203.0.113.30";
const FIP = {
  id: "shared",
  floating_network_id: "ext",
  floating_ip_address: ADDRESS,
  port_id: null,
  fixed_ip_address: null,
  status: "DOWN",
};

const forwarding = (id: string, port: number, fields: object = {}) => ({
  id,
  floatingip_id: "shared",
  router_id: "router",
  protocol: "tcp",
  external_port_range: `${port}:${port}`,
  internal_port_id: "far",
  internal_ip_address: "10.0.0.11",
  internal_port_range: `${port - 8000}:${port - 8000}`,
  ...fields,
});
type Forwarding = ReturnType<typeof forwarding>;

const fail = () => {
  throw new Error("the database is away");
};

/** A server whose forwardings are `rows`, and a node that knows the VM `far` only through them. */
async function forwardingAgents(rows: Forwarding[], router: object = {}, start: Parameters<typeof agentsOf>[1] = {}) {
  const base = routed({ _floatingips: [], ...router });
  const pulls: object[] = [];
  const table = {
    ...base,
    get_active_networks_info: [],
    sync_routers: () => [{ ...base.sync_routers[0], _pf_floatingips: rows.length > 0 ? [FIP] : [] }],
    Port: ({ filter_kwargs: { id = [] } }) =>
      answers().Port.filter((port) => id.includes(port["versioned_object.data"].id)),
    PortForwarding: ({ version, filter_kwargs }) => {
      pulls.push({ version, ...filter_kwargs });
      return rows.map((row) => versioned("PortForwarding", row));
    },
    get_dvr_mac_address_by_host: {},
    get_dvr_mac_address_list: [{ host: "n1", mac_address: "fa:16:3f:00:00:01" }],
    get_ports_by_subnet: [],
    get_agent_gateway_port: null,
  };
  const options = { "agent.extensions": "qos,port_forwarding", ...start.options };
  const agents = await agentsOf(table, { ...start, options });
  onTestFinished(() => agents.agentSet.stop());
  return {
    ...agents,
    pulls,
    reported: base.reported,
    push: (event_type: string, row: object) =>
      agents.send("neutron-vo-PortForwarding-1.3", "push", {
        resource_list: [versioned("PortForwarding", row)],
        event_type,
      }),
    /** A pass, and its reports. */
    async settle() {
      const result = await agents.pass();
      result.tell();
      await agents.pass();
      return result;
    },
  };
}

const idsOf = ({ cloud }) => cloud.port_forwardings.map(({ id }) => id);
const addressesIn = ({ desired }, netns = "qrouter-router") => desired.inside(netns, "address").map(({ cidr }) => cidr);
const dnatIn = ({ desired }, netns = "qrouter-router") =>
  desired
    .inside(netns, "chain")
    .flatMap(({ rules }) => rules.filter((rule) => rule.includes(`-d ${ADDRESS}/32 -p`) && rule.includes("DNAT")));

test("forwardings are pulled by floating IP at the start, which then turns ACTIVE", async () => {
  const range = { protocol: "udp", external_port_range: "9000:9009", internal_port_range: "100:109" };
  const { first, pulls, settle, reported, log } = await forwardingAgents([
    forwarding("web", 8080),
    forwarding("range", 0, range),
  ]);
  expect(pulls).toEqual([{ version: "1.3", floatingip_id: ["shared"] }]);
  expect(addressesIn(first)).toContain(`${ADDRESS}/32`);
  expect(dnatIn(first)).toEqual([
    expect.stringMatching(/udp --dport 9000:9009 .* 10.0.0.11:100-109\/9000$/),
    expect.stringMatching(/tcp --dport 8080 .* 10.0.0.11:80$/),
  ]);
  expect([...first.warnings, ...log]).toEqual([]);
  await settle();
  expect(reported).toEqual([{ shared: "ACTIVE" }]);
});

test("the L3 agent reports the extension, and asks for the object's version", async () => {
  const report_state = vi.fn(() => "alive");
  await agentsOf({ ...answers(), report_state });
  expect(report_state.mock.calls.map(([{ agent_state }]) => agent_state.agent_state)).toContainEqual(
    expect.objectContaining({
      agent_type: "L3 agent",
      resource_versions: expect.objectContaining({ PortForwarding: "1.3" }),
      configurations: expect.objectContaining({ extensions: expect.arrayContaining(["port_forwarding"]) }),
    }),
  );
});

test("pushes create, update and delete a forwarding, and the last to go turns its floating IP DOWN", async () => {
  const rows: Forwarding[] = [];
  const { push, settle, pulls, reported } = await forwardingAgents(rows);
  expect(pulls).toEqual([]);
  rows.push(forwarding("one", 8080), forwarding("two", 8081));
  for (const row of rows) await push("created", row);
  expect(idsOf(await settle())).toEqual(["one", "two"]);

  rows[0] = forwarding("one", 8082);
  await push("updated", rows[0]);
  await push("deleted", rows.pop());
  expect(dnatIn(await settle())).toEqual([expect.stringContaining("--dport 8082")]);
  expect(reported).toEqual([{ shared: "ACTIVE" }]);

  await push("deleted", rows.pop());
  expect(addressesIn(await settle())).not.toContain(`${ADDRESS}/32`);
  expect(reported.at(-1)).toEqual({ shared: "DOWN" });
});

test("a floating IP turns DOWN also when a fetch has overtaken the push of the deletion", async () => {
  const rows = [forwarding("one", 8080)];
  const { push, send, settle, reported } = await forwardingAgents(rows);
  await settle();
  const deleted = rows.pop();
  await send("l3_agent", "routers_updated", { routers: ["router"] });
  await settle();
  await push("deleted", deleted);
  await settle();
  expect(reported.at(-1)).toEqual({ shared: "DOWN" });
});

test("a deletion that is pushed before its commit holds, and one that is rolled back is undone", async () => {
  const rows = [forwarding("one", 8080)];
  const { push, pass } = await forwardingAgents(rows);
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  await push("deleted", rows[0]);
  expect((await pass()).cloud).toMatchObject({ port_forwardings: [], floatingips: [] });
  vi.advanceTimersByTime(30_000);
  expect(idsOf(await pass())).toEqual(["one"]);
});

test("a deletion is carried out while the server answers no call, even if its push has only the id", async () => {
  const { push, pass, table } = await forwardingAgents([forwarding("one", 8080), forwarding("two", 8081)]);
  table.sync_routers = fail;
  await push("deleted", { id: "one" });
  expect(idsOf(await pass())).toEqual(["two"]);
});

test("a push about another node's router costs no call", async () => {
  const { push, pass, calls } = await forwardingAgents([forwarding("one", 8080)]);
  calls.length = 0;
  for (const event of ["created", "deleted"]) await push(event, forwarding("theirs", 8080, { router_id: "other" }));
  await pass();
  expect(calls).toEqual([]);
});

test("a push that overtakes the first reply about its router is not missed", async () => {
  const rows: Forwarding[] = [];
  const { push, send, pass, table } = await forwardingAgents(rows);
  await send("l3_agent", "router_deleted", { router_id: "router" });
  await pass();
  const describeRouters = table.sync_routers;
  const [asked, reply] = [Promise.withResolvers<void>(), Promise.withResolvers()];
  const stale = describeRouters();
  table.sync_routers = () => {
    asked.resolve();
    return reply.promise;
  };
  await send("l3_agent", "router_added_to_agent", { payload: ["router"] });
  await asked.promise;
  table.sync_routers = describeRouters;
  rows.push(forwarding("one", 8080));
  await push("created", rows[0]);
  await new Promise(setImmediate);
  reply.resolve(stale);
  expect(idsOf(await pass())).toEqual(["one"]);
});

test("a full sync makes up for missed pushes", async () => {
  const rows = [forwarding("old", 8080)];
  const { agentSet, pass } = await forwardingAgents(rows);
  rows[0] = forwarding("new", 8081);
  agentSet.resync();
  expect(idsOf(await pass())).toEqual(["new"]);
});

test("forwardings leave with their router, whose next node reports their floating IP", async () => {
  const { send, settle, table, reported } = await forwardingAgents([forwarding("one", 8080)]);
  await settle();
  table.sync_routers = [];
  await send("l3_agent", "router_removed_from_agent", { payload: { router_id: "router" } });
  expect((await settle()).cloud).toMatchObject({ port_forwardings: [], floatingips: [] });
  expect(reported).toEqual([{ shared: "ACTIVE" }, {}]);
});

test.each(["PortForwarding", "Port", "sync_routers"])("a failing %s prunes nothing", async (call) => {
  const { agentSet, pass, table, first } = await forwardingAgents([forwarding("one", 8080)]);
  table[call] = fail;
  agentSet.resync();
  expect((await pass()).cloud).toEqual(first.cloud);
});

test("after a restart, a router whose forwardings cannot be fetched keeps them, until one is deleted", async () => {
  const { first, table } = await forwardingAgents([forwarding("one", 8080)]);
  const again = await agentsOf({ ...table, PortForwarding: fail }, { model: first.node.model });
  onTestFinished(() => again.agentSet.stop());
  expect(again.first.warnings).toEqual([expect.stringContaining("router router is left as it stands")]);
  expect(dnatIn(again.first)).toHaveLength(1);
  expect(again.first.desired.contentsOf("qrouter-router")).toEqual(first.desired.contentsOf("qrouter-router"));
  const resource_list = [versioned("PortForwarding", forwarding("one", 8080))];
  await again.send("neutron-vo-PortForwarding-1.3", "push", { resource_list, event_type: "deleted" });
  expect(dnatIn(await again.pass())).toEqual([]);
});

test.each([
  ["another protocol", { protocol: "sctp" }, "protocol"],
  ["ports that overlap another's", { external_port_range: "8080:8080" }, "overlaps"],
  ["a port that the server does not give", { internal_port_id: "lost" }, "port lost is not known"],
  ["an address that its port lacks", { internal_ip_address: "10.0.0.99" }, "10.0.0.99"],
])("a forwarding with %s is left out alone, and its floating IP is in ERROR", async (_, fields, reason) => {
  const { settle, reported } = await forwardingAgents([forwarding("one", 8080), forwarding("two", 8081, fields)]);
  const result = await settle();
  expect(dnatIn(result)).toEqual([expect.stringContaining("--dport 8080")]);
  expect(result.warnings).toEqual([expect.stringMatching(`^port_forwarding two: it is left out: .*${reason}`)]);
  expect(Object.keys(faultyResources.read(result.node.model)).sort()).toEqual([
    "floatingips/shared",
    "port_forwardings/two",
  ]);
  expect(reported).toEqual([{ shared: "ERROR" }]);
});

test("a floating IP is in ERROR for as long as the engine sets a forwarding aside", async () => {
  const { first, settle, pass, reported } = await forwardingAgents([forwarding("one", 8080)]);
  first.tell({ setAside: [{ collection: "port_forwardings", id: "one", reason: "the kernel refuses it" }] });
  await pass();
  await settle();
  expect(reported).toEqual([{ shared: "ERROR" }, { shared: "ACTIVE" }]);
});

const distributedOn = (gw_port_host: string) => ({
  distributed: true,
  gw_port_host,
  _interfaces: [{ ...answers().sync_routers[0]._interfaces[0], device_owner: "network:router_interface_distributed" }],
  _snat_router_interfaces: [
    portBody("snat", 3, { device_owner: "network:router_centralized_snat", device_id: "router" }),
  ],
});
const DVR = { options: { "agent.enable_distributed_routing": "true", "DEFAULT.agent_mode": "dvr_snat" } };

test("a distributed router forwards in its SNAT namespace, and its other nodes neither pull nor report", async () => {
  const snat = await forwardingAgents([forwarding("one", 8080)], distributedOn("n1"), DVR);
  expect(dnatIn(snat.first, "snat-router")).toHaveLength(1);
  expect(dnatIn(snat.first)).toEqual([]);

  const rows = [forwarding("one", 8080)];
  const other = await forwardingAgents(rows, distributedOn("n2"), DVR);
  expect(other.first.cloud).toMatchObject({ routers: [{ id: "router" }], port_forwardings: [], floatingips: [] });
  await other.push("deleted", rows.pop());
  await other.settle();
  expect([...other.pulls, ...other.reported]).toEqual([]);
});

test("a target port is fetched again when its address has a new MAC", async () => {
  const { send, pass, table } = await forwardingAgents([forwarding("one", 8080)], distributedOn("n1"), DVR);
  const mac_address = "fa:16:3e:00:00:77";
  table.Port = [boundPort("far", 11, "n2", { mac_address })];
  const arp_table = { subnet_id: "sub", ip_address: "10.0.0.11", mac_address };
  await send("l3_agent", "add_arp_entry", { payload: { arp_table } });
  expect((await pass()).node.get("ports", "far").mac_address).toBe(mac_address);
});
