// Two gateways, and guests on a third node.
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Background, Lab } from "../support/lab.ts";
import { Broker } from "../support/neutron.ts";
import { allActive, nodeOptions } from "./example.ts";
import { LabServer, set } from "./server.ts";

const OUTSIDE = "203.0.113.1";
/** Each router has a network and a guest of its own name. */
const ROUTERS = {
  pair: { ha: true, prefix: "10.0.1", external: "203.0.113.10" },
  single: { ha: false, prefix: "10.0.2", external: "203.0.113.11" },
};
const POLL = { timeout: 30_000 };

const daemons: Record<string, Background> = {};
const ids: Record<string, string> = {};
let lab: Lab;
let broker: Broker;
let server: LabServer;
let stream: Awaited<ReturnType<ReturnType<Lab["on"]>["stream"]>>;

async function listen(node: string, agents: string): Promise<void> {
  await daemons[node]?.stop();
  const options = set({ transport_url: broker.url, "agent.l2_population": true, rpc_response_timeout: 5 });
  daemons[node] = lab
    .on(node)
    .spawn(["nucleon", "rpc", "listen", "--json", "--agents", agents, ...nodeOptions(lab, node), ...options]);
  await daemons[node].waitForOutput('"event":"ready"');
}

async function statesOf(router: string): Promise<Record<string, string | null>> {
  const { agents } = await server.admin.api("GET", `routers/${ids[router]}/l3-agents`);
  return Object.fromEntries(agents.map(({ host, ha_state }) => [host, ha_state]));
}

const namespacesOf = async (node: string) => (await lab.on(node).run("ls /run/netns")).match(/^q[a-z]+/gm) ?? [];

beforeAll(async () => {
  lab = await Lab.up(undefined, { nodes: ["n1", "n2", "n3"], hosts: ["ctl", "mq"] });
  broker = await new Broker(lab, lab.on("mq")).start();
  server = await (await LabServer.on(lab, "ctl", ...set({ transport_url: broker.url }))).start();
  await Promise.all([listen("n1", "ovs,dhcp,l3"), listen("n3", "ovs"), lab.on("outside").listen(80)]);

  const { admin } = server;
  const flat = { "router:external": true, "provider:network_type": "flat", "provider:physical_network": "physnet1" };
  const outside = await admin.network("203.0.113.0/24", flat, { enable_dhcp: false });
  for (const [name, { ha, prefix, external }] of Object.entries(ROUTERS)) {
    const { network_id, subnet_id } = await admin.network(`${prefix}.0/24`, { mtu: 1400 });
    const external_gateway_info = { network_id: outside.network_id, external_fixed_ips: [{ ip_address: external }] };
    ids[name] = (await admin.create("routers", { name, ha, external_gateway_info })).id;
    await admin.api("PUT", `routers/${ids[name]}/add_router_interface`, { subnet_id });
    const port = await admin.create("ports", { network_id, "binding:host_id": "n3" });
    await lab.plug(name, "n3", { portId: port.id, mac: port.mac_address, mtu: 1400 });
  }
  await allActive(server);
  await lab.lease(...Object.keys(ROUTERS));
});
afterAll(() => lab?.down());

test("a second gateway becomes the standby, and all three nodes run BFD to each other", async () => {
  await expect.poll(() => statesOf("pair"), POLL).toEqual({ n1: "active" });
  await listen("n2", "ovs,dhcp,l3");
  await expect.poll(() => namespacesOf("n2"), POLL).toEqual(["qrouter"]);
  const sessions = async (node: string) =>
    (await lab.on(node).run("ovs-vsctl --bare --columns=bfd_status list Interface")).match(/ state=up/g);
  for (const node of ["n1", "n2", "n3"]) await expect.poll(() => sessions(node), POLL).toHaveLength(2);
  expect([await statesOf("pair"), await statesOf("single")]).toEqual([{ n1: "active", n2: "standby" }, { n1: null }]);
  stream = await lab.on("pair").stream(OUTSIDE, 80);
  expect(stream.peer).toBe(ROUTERS.pair.external);
});

test("a drain keeps a connection through SNAT open, and moves DHCP and the router without HA", async () => {
  await lab.on("n1").nucleon("host drain");
  expect(await stream.echoes()).toBe(true);
  await expect.poll(() => statesOf("pair"), POLL).toEqual({ n1: "standby", n2: "active" });
  expect(await statesOf("single")).toEqual({ n2: null });
  await expect.poll(() => namespacesOf("n1"), POLL).toEqual(["qrouter"]);
  await allActive(server);
  const ports = await server.admin.list(`ports?device_id=${ids.pair}`);
  expect(ports.map((port) => port["binding:host_id"])).toEqual(["n2", "n2"]);
  await lab.lease("single");
  expect(await lab.on("single").tcp(OUTSIDE, 80)).toBe(ROUTERS.single.external);
});

test("the drain lasts through a restart of the agents, and nothing moves back after it", async () => {
  const drained = async () =>
    (await server.admin.list("agents?host=n1")).filter((agent) => agent.configurations.drained);
  await listen("n1", "ovs,dhcp,l3");
  expect(await drained()).toHaveLength(2);
  await lab.on("n1").nucleon("host undrain");
  await expect.poll(drained, POLL).toEqual([]);
  expect([await statesOf("pair"), await statesOf("single")]).toEqual([{ n1: "standby", n2: "active" }, { n2: null }]);
  expect(await stream.echoes()).toBe(true);
});

test("the connection outlasts the active host while the server is stopped, which learns of it afterwards", async () => {
  await server.stop();
  await lab.on("n2").powerOff();
  expect(await stream.echoes()).toBe(true);
  await Promise.all([server.start(), lab.on("n2").powerOn()]);
  await listen("n2", "ovs,dhcp,l3");
  await expect.poll(() => statesOf("pair"), POLL).toEqual({ n1: "active", n2: "standby" });
  expect(await stream.echoes()).toBe(true);
});
