// nucleon among Debian 13's programs: Neutron 26, RabbitMQ 4 and Open vSwitch 3.5.
// Each part has a lab of its own, and its tests build on one another.
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { ovsTests } from "../../e2e/rpc/changes.ts";
import { FLOATING, GUESTS, OUTSIDE, SNAT } from "../../e2e/rpc/cloud.ts";
import { haTests } from "../../e2e/rpc/ha.ts";
import { HaSite } from "../../e2e/rpc/ha-site.ts";
import { ALL_AGENTS, Site } from "../../e2e/rpc/site.ts";
import { pushTests } from "../../e2e/rpc/unsupported.ts";
import { allActive, buildExample, expectLeases, expectPackets, nodeOptions } from "../../e2e/server/example.ts";
import { LabServer, set } from "../../e2e/server/server.ts";
import { Lab, waitFor } from "../../e2e/support/lab.ts";
import { Broker, type Messaging, Neutron } from "../../e2e/support/neutron.ts";

/** RabbitMQ's default from 4.3 on. */
const DENY_TRANSIENT_QUEUES = "deprecated_features.permit.transient_nonexcl_queues = false";
const DENIAL = "Feature `transient_nonexcl_queues` is deprecated";

/** As Kolla-Ansible sets them. */
const QUORUM = {
  rabbit_quorum_queue: true,
  rabbit_transient_quorum_queue: true,
  rabbit_stream_fanout: true,
  rabbit_qos_prefetch_count: 1,
  use_queue_manager: true,
};

let lab: Lab;
let site: Site;

const debian13 = (nodes = ["n1", "n2"]) =>
  Lab.up(undefined, { nodes, hosts: ["ctl"], enter: join(import.meta.dirname, "enter") });

function underNeutron(messaging: Messaging): void {
  beforeAll(async () => {
    lab = await debian13();
    site = new Site(lab, await Neutron.start(lab, "ctl", {}, messaging));
  });
  afterAll(() => lab?.down());
  afterEach(({ task }) => {
    if (task.result?.state === "fail") site.printLogs();
  });
}

async function expectCentralRouting(): Promise<void> {
  for (const node of lab.nodes) await site.neutron.prepareNode(node);
  await Promise.all([site.start("n1", ALL_AGENTS), site.start("n2", "ovs")]);
  await expect.poll(() => site.aliveAgents(), { timeout: 60_000 }).toHaveLength(6);
  await site.build(false);
  await site.check();
  await waitFor(async () => (await site.on("a").ping(OUTSIDE)) && (await site.labelPackets("n1")) > 0, "a count");
  expect(await site.askNova("b")).toMatchObject({ "x-instance-id": "vm-b", "x-forwarded-for": GUESTS.b.ip });
  for (const node of ["n1", "n2"]) {
    await site.settled(node);
    expect(site.daemon[node].events.filter(({ level }) => level !== "info")).toEqual([]);
    expect(site.daemon[node].stdout).not.toContain(DENIAL);
  }
}

async function expectDistributedRouting(settings: string[] = []): Promise<void> {
  await site.removeRouter();
  await site.hasNamespace("n1", `qrouter-${site.id.router}`, false);
  await Promise.all(Object.values(site.daemon).map((daemon) => daemon.stop()));
  await site.neutron.prepareNode(lab.on("n1"), "dvr_snat");
  await site.neutron.prepareNode(lab.on("n2"), "dvr");
  await Promise.all([site.start("n1", ALL_AGENTS, settings), site.start("n2", "ovs,l3", settings)]);
  await expect.poll(() => site.aliveAgents(), { timeout: 60_000 }).toHaveLength(7);
  await site.router(true);
  await site.check();
  await site.hasNamespace("n2", `fip-${site.id.public}`);
  for (const node of ["n1", "n2"]) await site.settled(node);
}

describe("Neutron 26 with default queues", () => {
  underNeutron({});

  test("the peers are today's", async () => {
    expect(await site.neutron.host.run("dpkg-query --show python3-neutron")).toMatch(/\t\d:26\./);
    expect(await site.neutron.broker.rabbitmqctl("version")).toMatch(/^4\./);
    expect(await lab.on("n1").run("ovs-appctl version")).toContain(" 3.5.");
  });

  test("a central router's cloud carries every kind of traffic", () => expectCentralRouting());
  ovsTests(() => site);
  pushTests(() => site);
  test("a distributed router's cloud carries every kind of traffic", () => expectDistributedRouting());
});

describe("Neutron 26 with quorum queues, on a broker that denies transient ones", () => {
  underNeutron({ broker: [DENY_TRANSIENT_QUEUES], options: QUORUM });

  test("with the server's options, a central router's cloud carries every kind of traffic", () =>
    expectCentralRouting());

  test("with default options, so does a distributed router's", async () => {
    const names = ["rabbit_quorum_queue", "rabbit_transient_quorum_queue"];
    await expectDistributedRouting(names.map((name) => `oslo_messaging_rabbit.${name}=false`));
    expect(site.daemon.n2.stdout).toContain(DENIAL);
    // n2's L3 agent is new, and Python's could take its queue over.
    expect(await site.neutron.broker.rabbitmqctl("list_queues", "name", "type")).toContain("l3_agent.n2\tquorum");
  });

  test("a rule and a floating IP that are deleted stop passing", async () => {
    await site.neutron.api("DELETE", `security-group-rules/${site.id.members}`);
    await site.closes("d", GUESTS.b.ip, 81);
    await site.neutron.api("DELETE", `floatingips/${site.id.fip}`);
    await site.closes("outside", FLOATING, 80);
    expect(await site.on("b").tcp(OUTSIDE, 80)).toBe(SNAT);
  });

  test("changes arrive again after the broker's crash", async () => {
    await site.neutron.broker.kill();
    await site.neutron.broker.start();
    await site.allow("members", { remote_group_id: site.id.web });
    expect(await site.on("d").tcp(GUESTS.b.ip, 81, { seconds: 120 })).toBe(GUESTS.d.ip);
  });
});

describe("Neutron 26 with HA routers", () => {
  let haSite: HaSite;
  beforeAll(async () => {
    lab = await debian13(["n1", "n2", "n3"]);
    haSite = await HaSite.up(lab);
  });
  afterAll(() => lab?.down());
  haTests(() => haSite);
});

describe("our server, on a broker that denies transient queues", () => {
  afterAll(() => lab?.down());

  test("with default options, it and its agents carry the cloud that today's openstack client builds", async () => {
    lab = await debian13();
    const broker = await new Broker(lab, lab.on("ctl"), [DENY_TRANSIENT_QUEUES]).start();
    const url = set({ transport_url: broker.url });
    const server = await (await LabServer.on(lab, "ctl", ...url)).start();
    await server.daemon.waitForOutput(DENIAL);
    for (const [node, agents] of Object.entries({ n1: "ovs,dhcp,l3", n2: "ovs" })) {
      const listen = ["nucleon", "rpc", "listen", "--json", "--agents", agents, ...nodeOptions(lab, node), ...url];
      await lab.on(node).spawn(listen).waitForOutput('"event":"ready"');
    }
    await buildExample(lab, server, { web1: "n1", web2: "n2", db1: "n2" });
    await allActive(server);
    await expectLeases(lab);
    await expectPackets(lab);
  });
});
