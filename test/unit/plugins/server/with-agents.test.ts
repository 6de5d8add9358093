// What the real agents of a node n1 make of the real server's answers.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { emptyModel, type Model, Store } from "nucleon/internal";
import { expect, onTestFinished, test } from "vitest";
import { watchDrain } from "../../../../plugins/rpc/agents/drain-watch.ts";
import { agentsOf, answers } from "../rpc/server.ts";
import { endpointOf, Fleet } from "./fleet.ts";

const PULLED = ["Port", "Network", "Subnet", "Agent", "QosPolicy", "PortForwarding"];
const COMPUTE = { "DEFAULT.agent_mode": "dvr", "agent.enable_distributed_routing": "true" };

async function nodeUnder(fleet: Fleet, start: Parameters<typeof agentsOf>[1] = {}) {
  const table = { ...fleet.methods, ...Object.fromEntries(PULLED.map((type) => [type, fleet.methods.bulk_pull])) };
  const node = await agentsOf(table, start);
  /** The node's cloud once it has heard of `work`. */
  const after = async (work: () => Promise<unknown>) => {
    for (const { address, method, args } of await fleet.casts(work)) await node.transport.cast(address, method, args);
    return (await node.pass()).cloud;
  };
  return { ...node, after };
}

const rolesIn = ({ hosts }) => Object.fromEntries(hosts.map(({ name, roles }) => [name, roles.join(" ")]));

test("every host that can carry routers has the role l3, from its first report until it is disabled or deleted", async () => {
  const fleet = await Fleet.start({ n1: "dvr", n2: "dvr_snat", n3: "dvr" });
  const { server } = fleet;
  const { first, after, log } = await nodeUnder(fleet, { options: COMPUTE });
  expect((await after(() => fleet.drain("n1", "dvr"))).hosts[0].roles).not.toContain("l3");
  expect(rolesIn(first.cloud)).toMatchObject({ n2: "dhcp l3", n3: "" });

  const { hosts } = await after(() => fleet.join("n4"));
  expect(hosts.at(-1)).toMatchObject({
    name: "n4",
    roles: ["dhcp", "l3"],
    local_ip: endpointOf("n4"),
    agent_mode: "legacy",
  });
  expect(await fleet.casts(() => fleet.join("n4"))).toEqual([]);
  expect(rolesIn(await after(() => fleet.drain("n4"))).n4).toBe("l3");
  expect(rolesIn(await after(() => fleet.kill("n4"))).n4).toBe("l3");
  expect(rolesIn(await after(async () => server.api("DELETE", `agents/${await fleet.agentId("n2")}`))).n2).toBe("dhcp");
  expect(log).toEqual([]);
});

test("a node's own role follows the server too", async () => {
  const fleet = await Fleet.start({ n1: "legacy" });
  const { first, after } = await nodeUnder(fleet);
  expect(rolesIn(first.cloud).n1).toContain("l3");
  const disable = async () => fleet.server.update("agents", await fleet.agentId("n1"), { admin_state_up: false });
  expect(rolesIn(await after(disable)).n1).not.toContain("l3");
});

test.each([
  ["Neutron's server", true],
  ["a server of ours that lacks the call", "nucleon"],
])("under %s no other host has a role", async (_, has_alive_neutron_server) => {
  const { first, log } = await agentsOf({ ...answers(), has_alive_neutron_server });
  expect([rolesIn(first.cloud), log]).toEqual([{ n1: "dhcp l3", n2: "" }, []]);
});

// The ports of a large network are fetched by host, and in another form.
test.each([
  [false, "10.0.0.0/24"],
  [false, "10.0.0.0/16"],
  [true, "10.0.0.0/24"],
  [true, "10.0.0.0/16"],
])(
  "a node that starts floods to all of an HA router's hosts, and pins it to none (distributed: %s, %s)",
  async (distributed, cidr) => {
    const fleet = await Fleet.start({ n1: "dvr", n2: "dvr_snat", n3: "dvr_snat" });
    const { id, inside } = await fleet.router({ ha: true, distributed }, cidr);
    await fleet.wire("n2", id);
    const guest = await fleet.server.create("ports", { network_id: inside.network_id, "binding:host_id": "n1" });
    const { pass } = await nodeUnder(fleet, { options: COMPUTE, wired: [guest.id] });
    const { cloud } = await pass();
    expect(cloud.networks.find((network) => network.id === inside.network_id).hosts).toEqual(["n1", "n2", "n3"]);
    expect(cloud.ports.filter((port) => ["n2", "n3"].includes(port["binding:host_id"]))).toEqual([]);
  },
);

test("a node without the router knows its MAC, and follows the set of its hosts", async () => {
  const fleet = await Fleet.start({ n1: "dvr", n2: "legacy" });
  const { id, inside } = await fleet.router();
  await fleet.wire("n2", id);
  const [{ mac_address }] = await fleet.server.list(`ports?device_id=${id}&network_id=${inside.network_id}`);
  const guest = await fleet.server.create("ports", { network_id: inside.network_id, "binding:host_id": "n1" });
  const { pass, after } = await nodeUnder(fleet, { options: COMPUTE, wired: [guest.id] });
  const hostsIn = ({ ports }) => ports.find((port) => port.mac_address === mac_address)?.ha_hosts;

  const { cloud, desired } = await pass();
  expect([cloud.routers, hostsIn(cloud)]).toEqual([[], ["n2"]]);
  expect(JSON.stringify(desired.all("flows"))).toContain(mac_address);
  expect(hostsIn(await after(() => fleet.join("n3")))).toEqual(["n2", "n3"]);
  const detach = () =>
    fleet.server.api("PUT", `routers/${id}/remove_router_interface`, { subnet_id: inside.subnet_id });
  expect(hostsIn(await after(detach))).toBeUndefined();
});

const drained = (server: Model["server"]): Model => ({
  ...emptyModel(),
  server,
  slots: { maintenance: { drain: "drained" } },
});

test.each(["nucleon", "neutron"] as const)(
  "a drained node's first reports say so only to our server (%s)",
  async (server) => {
    const marked = new Set<string>();
    const report_state = ({ agent_state: { agent_state: state } }) => {
      if (state.configurations.drained) marked.add(state.topic);
      return "alive";
    };
    const { first } = await agentsOf({ ...answers(), report_state }, { model: drained(server) });
    expect([...marked].sort()).toEqual(server === "nucleon" ? ["dhcp_agent", "l3_agent"] : []);
    expect(first.node.model.slots.maintenance).toEqual({ drain: "drained" });
  },
);

test("a drain that another process stores is noticed", async () => {
  const dir = mkdtempSync(join(tmpdir(), "nucleon-drain-"));
  const seen: boolean[] = [];
  const timer = watchDrain({ store: new Store(dir) }, (state) => seen.push(state));
  onTestFinished(() => {
    clearInterval(timer);
    rmSync(dir, { recursive: true });
  });
  new Store(dir).write("model", drained("nucleon"));
  await expect.poll(() => seen, { timeout: 10_000 }).toEqual([true]);
  new Store(dir).write("model", { ...drained("nucleon"), slots: {} });
  await expect.poll(() => seen, { timeout: 10_000 }).toEqual([true, false]);
});

test("the policies of a gateway and of a floating IP with port forwardings reach their node, and follow each change", async () => {
  const fleet = await Fleet.start({ n1: "legacy" });
  const { server } = fleet;
  const { id, inside, outside } = await fleet.router({});
  const { id: qos_policy_id } = await server.create("qos/policies", {});
  const port = await server.create("ports", { network_id: inside.network_id });
  const fip = await server.create("floatingips", { floating_network_id: outside.network_id });
  const forwarding = {
    protocol: "tcp",
    external_port: 80,
    internal_port: 80,
    internal_port_id: port.id,
    internal_ip_address: port.fixed_ips[0].ip_address,
  };
  await server.create(`floatingips/${fip.id}/port_forwardings`, forwarding);
  const { after } = await nodeUnder(fleet, { options: { "agent.extensions": "fip_qos,gateway_ip_qos" } });

  const bound = await after(() => server.update("floatingips", fip.id, { qos_policy_id }));
  expect(bound.floatingips).toMatchObject([{ qos_policy_id }]);
  const external_gateway_info = { network_id: outside.network_id, qos_policy_id };
  expect((await after(() => server.update("routers", id, { external_gateway_info }))).routers).toMatchObject([
    { qos_policy_id },
  ]);
  const ruled = await after(() =>
    server.create(`qos/policies/${qos_policy_id}/packet_rate_limit_rules`, { max_kpps: 3 }),
  );
  expect(ruled.qos_policies).toMatchObject([{ rules: [{ type: "packet_rate_limit", max_kpps: 3 }] }]);
});
