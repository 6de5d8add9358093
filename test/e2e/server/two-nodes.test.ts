import { afterAll, beforeAll, expect, test } from "vitest";
import { expectToPullByMac } from "../rpc/pull.ts";
import { type Background, Lab, waitFor } from "../support/lab.ts";
import { Broker } from "../support/neutron.ts";
import { SEED } from "../support/seed.ts";
import { allActive, buildExample, expectLeases, expectPackets, nodeOptions } from "./example.ts";
import { expectToOutlastKills } from "./kills.ts";
import { withPostgres } from "./postgres.ts";
import { LabServer, set } from "./server.ts";

const postgres = withPostgres();
const daemons: Record<string, Background> = {};
let lab: Lab;
let broker: Broker;
let server: LabServer;

async function listen(node: string, agents: string, options: object = {}): Promise<void> {
  await daemons[node]?.stop();
  const all = {
    transport_url: broker.url,
    "agent.l2_population": true,
    "agent.report_interval": 1,
    rpc_response_timeout: 5,
    ...options,
  };
  const flags = ["--json", "--agents", agents, ...nodeOptions(lab, node), ...set(all)];
  daemons[node] = lab.on(node).spawn(["nucleon", "rpc", "listen", ...flags]);
  await daemons[node].waitForOutput('"event":"ready"');
}

const namespacesOf = async (node: string) => (await lab.on(node).run("ls /run/netns")).match(/^[a-z]+/gm) ?? [];

beforeAll(async () => {
  lab = await Lab.up(undefined, { nodes: ["n1", "n2"], hosts: ["ctl", "mq"] });
  broker = await new Broker(lab, lab.on("mq")).start();
  const options = { transport_url: broker.url, "database.connection": await postgres().database(), api_workers: 2 };
  server = await (await LabServer.on(lab, "ctl", ...set(options))).start();
  await Promise.all([listen("n1", "ovs,dhcp,l3"), listen("n2", "ovs")]);
});
afterAll(() => lab?.down());

test("the openstack client builds the example cloud, and its packets flow", { timeout: 600_000 }, async () => {
  await buildExample(lab, server, { web1: "n1", web2: "n2", db1: "n2" });
  await allActive(server);
  await expectLeases(lab);
  await expectPackets(lab);
});

/** Forwards a new floating IP to db1, changes that, and takes it all away again. */
async function expectToForward(): Promise<void> {
  const { admin } = server;
  const [[network], [db1]] = [await admin.list("networks?name=public"), await admin.list("ports?name=db1")];
  const address = "203.0.113.30";
  const { id } = await admin.create("floatingips", { floating_network_id: network.id, floating_ip_address: address });
  const path = `floatingips/${id}/port_forwardings`;
  const target = { protocol: "tcp", internal_port_id: db1.id, internal_ip_address: "10.0.2.10", internal_port: 80 };
  const seen = (from: string, port: number, seconds = 60) => lab.on(from).tcp(address, port, { seconds });
  const closes = (port: number) => waitFor(async () => (await seen("outside", port, 1)) === undefined);

  const forwarding = await admin.create(path, { ...target, external_port: 8080 });
  expect(await seen("outside", 8080)).toBe("203.0.113.1");
  expect(await seen("web1", 8080)).toBe("203.0.113.10");
  await allActive(server);
  await admin.update(path, forwarding.id, { external_port_range: "9000:9009" });
  expect(await seen("outside", 9009)).toBe("203.0.113.1");
  await closes(8080);
  await admin.api("DELETE", `${path}/${forwarding.id}`);
  await closes(9009);
  await admin.api("DELETE", `floatingips/${id}`);
}

test("a central router's port forwarding comes, changes and goes", expectToForward);

test("the server finds one port by its MAC", async () => {
  const [port] = await server.admin.list("ports?name=web2");
  await expectToPullByMac(lab.on("n2"), port, set({ transport_url: broker.url }));
});

test("agents hear of a change that was committed, and not yet sent, when the server was killed", async () => {
  const outside = lab.on("outside");
  const syncs = () => daemons.n2.events.filter(({ message }) => message.includes("in sync")).length;
  const [before, [port]] = [syncs(), await server.admin.list("ports?name=web2")];
  await lab.on("web2").listen(81);

  await server.stop();
  await server.host.run(`ip route add blackhole ${broker.host.ip}`);
  await server.start();
  const ports = { protocol: "tcp", port_range_min: 81, port_range_max: 81 };
  await server.admin.create("security-group-rules", {
    security_group_id: port.security_groups[0],
    direction: "ingress",
    ...ports,
  });
  await server.stop("SIGKILL");
  expect(await outside.tcp("203.0.113.20", 81, { seconds: 1 })).toBeUndefined();

  await server.host.run(`ip route del blackhole ${broker.host.ip}`);
  await server.start();
  expect(await outside.tcp("203.0.113.20", 81, { seconds: 60 })).toBe("203.0.113.1");
  expect(syncs()).toBe(before);
});

test(`kill -9 at random points loses no packet and leaks nothing (seed ${SEED})`, { timeout: 3_600_000 }, () =>
  expectToOutlastKills(lab, server),
);

test("networks and routers move off a node that has died, and keep their addresses", async () => {
  const addresses = async () =>
    (await server.admin.list("ports")).map(({ id, mac_address, fixed_ips }) => [id, mac_address, fixed_ips]);
  const before = await addresses();
  await listen("n2", "ovs,dhcp,l3");
  await server.stop();
  await server.start(...set({ agent_down_time: 6 }));
  expect(await namespacesOf("n2")).toEqual([]);

  await lab.on("n1").reboot();
  await expect.poll(() => namespacesOf("n2"), { timeout: 90_000 }).toEqual(["qdhcp", "qdhcp", "qrouter"]);
  await lab.lease("db1");
  expect(await lab.on("db1").tcp("203.0.113.1", 80, { seconds: 60 })).toBe("203.0.113.10");
  expect(await addresses()).toEqual(before);
  expect([server.event("agent-dead"), server.event("moved")]).toMatchObject([{ host: "n1" }, { from: "n1", to: "n2" }]);

  await server.stop();
  await server.start();
  await listen("n1", "ovs,dhcp,l3");
  await waitFor(async () => (await namespacesOf("n1")).length === 0);
  await expectPackets(lab);
});

test("networks and routers move off a disabled agent, and guests still resolve outside names", async () => {
  const upstream = lab
    .on("outside")
    .spawn("dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --address=/example.org/192.0.2.80");
  for (const [from, to] of [
    ["n2", "n1"],
    ["n1", "n2"],
  ]) {
    await lab.on(to).useNameServers("203.0.113.1");
    const agents = await server.admin.list(`agents?host=${from}&topic=l3_agent&topic=dhcp_agent`);
    for (const { id } of agents) await server.admin.update("agents", id, { admin_state_up: false });
    await expect.poll(() => namespacesOf(from), { timeout: 60_000 }).toEqual([]);
    await expect.poll(() => namespacesOf(to), { timeout: 60_000 }).toEqual(["qdhcp", "qdhcp", "qrouter"]);
    const lookUp = async () => (await lab.on("db1").try(`busybox nslookup -type=a ${to}.example.org 10.0.2.2`)).stdout;
    await expect.poll(lookUp, { timeout: 60_000 }).toContain("192.0.2.80");
    for (const { id } of agents) await server.admin.update("agents", id, { admin_state_up: true });
  }
  await upstream.stop();
});

test("a router becomes distributed, and follows its guests", async () => {
  const distributed = (agent_mode: string) => ({ agent_mode, "agent.enable_distributed_routing": true });
  await listen("n1", "ovs,dhcp,l3,metering", distributed("dvr"));
  await listen("n2", "ovs,dhcp,l3", distributed("dvr_snat"));
  const [{ id }] = await server.admin.list("routers");
  for (const fields of [{ admin_state_up: false }, { distributed: true }, { admin_state_up: true }])
    await server.admin.update("routers", id, fields);
  await expect.poll(() => namespacesOf("n1"), { timeout: 60_000 }).toContain("qrouter");
  await expect
    .poll(() => namespacesOf("n2"), { timeout: 60_000 })
    .toEqual(["fip", "qdhcp", "qdhcp", "qrouter", "snat"]);
  await allActive(server);
  await expectPackets(lab);
});

test("a distributed router's port forwarding comes, changes and goes", expectToForward);

test("a disabled agent goes on routing for its own guests", async () => {
  const [{ id }] = await server.admin.list("agents?host=n1&topic=l3_agent");
  const syncs = () => daemons.n1.events.filter(({ message }) => message.includes("in sync")).length;
  const before = syncs();
  await server.admin.update("agents", id, { admin_state_up: false });
  await waitFor(() => syncs() > before);
  expect(await lab.on("web1").tcp("203.0.113.1", 80)).toBe("203.0.113.10");
  expect(await namespacesOf("n1")).toContain("qrouter");
  await server.admin.update("agents", id, { admin_state_up: true });
});

test("a second server, which also runs its node's agents, carries on without the first", async () => {
  await daemons.n1.stop();
  const second = await LabServer.on(lab, "n1", ...server.shared);
  second.token = server.token;
  await second.start("--with-agents", ...set({ rpc_response_timeout: 5 }));
  await second.daemon.waitForOutput('"event":"ready"');
  const [port] = await server.admin.list("ports?name=web1");
  await lab.on("web1").listen(82);
  await server.admin.create("security-group-rules", {
    security_group_id: port.security_groups[0],
    direction: "ingress",
  });
  await server.stop("SIGKILL");

  const [floating] = await second.admin.list("floatingips");
  await second.admin.update("floatingips", floating.id, { port_id: port.id });
  expect(await lab.on("outside").tcp("203.0.113.20", 82, { seconds: 60 })).toBe("203.0.113.1");
  server = second;
});

test("that server's own node is drained of its DHCP, and goes on routing for its guests", async () => {
  const { admin } = server;
  const [[agent], [port]] = [await admin.list("agents?host=n1&topic=dhcp_agent"), await admin.list("ports?name=web1")];
  await admin.api("POST", `agents/${agent.id}/dhcp-networks`, { network_id: port.network_id });
  await expect.poll(() => namespacesOf("n1"), { timeout: 60_000 }).toContain("qdhcp");
  expect((await lab.on("n1").nucleon("host drain")).warnings).toEqual([]);
  expect(await namespacesOf("n1")).not.toContain("qdhcp");
  await lab.lease("web1");
  expect(await lab.on("web1").tcp("203.0.113.1", 80)).toBe("203.0.113.20");
});
