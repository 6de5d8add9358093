// Under Neutron 26, both nodes of a cloud go from Neutron's agents to ours and back, under traffic. The tests build on one another.
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { type Lab, waitFor } from "../../../e2e/support/lab.ts";
import { ParityCloud } from "../cloud.ts";
import { gateway } from "./gateway.ts";
import { qos } from "./qos.ts";
import { routedNetwork } from "./routed-network.ts";
import { scopes } from "./scopes.ts";
import type { Witness } from "./witness.ts";

const NODES = ["n1", "n2"];

const parts = [gateway, qos, routedNetwork, scopes];
const witnesses = new Map<string, Witness>();
let lab: Lab;
let cloud: ParityCloud;

async function keepingConnections(work: () => Promise<void>): Promise<void> {
  const paths = [...witnesses.values()].flatMap(({ streams = [] }) => streams);
  const streams = await Promise.all(paths.map(([from, ip, port]) => from.stream(ip, port)));
  const silencers = streams.map((stream) => stream.keepTalking());
  try {
    await work();
    const open = await Promise.all(streams.map((stream) => stream.echoes(60)));
    expect(paths.filter((_, at) => !open[at]).map(([from, ip]) => `${from.name} to ${ip}`)).toEqual([]);
  } finally {
    for (const silence of silencers) silence();
    await Promise.all(streams.map((stream) => stream.close()));
  }
}

async function withoutLoss(work: () => Promise<void>): Promise<void> {
  const paths = [...witnesses.values()].flatMap(({ pings = [] }) => pings);
  const pings = await Promise.all(paths.map(([from, ip]) => from.startPing(ip)));
  await work();
  const results = await Promise.all(pings.map((ping) => ping.stop()));
  const losses = paths.flatMap(([from, ip], at) =>
    results[at].lost ? `${from.name} to ${ip}: ${results[at].lost}` : [],
  );
  expect(losses).toEqual([]);
}

beforeAll(async () => {
  lab = await ParityCloud.lab(26);
  cloud = await ParityCloud.up(lab, 26, "neutron", parts);
});
afterAll(() => lab?.down());
afterEach(({ task }) => {
  if (task.result?.state === "fail") cloud.printLogs();
});

for (const { name, build } of parts)
  test.concurrent(`under Neutron's agents: ${name}`, async () => void witnesses.set(name, await build(cloud)));

test("the take-over loses no packet", () =>
  keepingConnections(() =>
    withoutLoss(async () => {
      for (const node of NODES) {
        await cloud.stopAgents(node);
        await cloud.startAgents(node, "nucleon");
        await cloud.settled(node);
      }
    }),
  ));
for (const { name } of parts) test(`taken over: ${name}`, () => witnesses.get(name).takenOver());

test("the way back keeps connections open, and leaves nothing of nucleon's on the switch", async () => {
  await keepingConnections(async () => {
    for (const node of NODES) {
      await cloud.stopAgents(node);
      await cloud.startAgents(node, "neutron");
    }
    for (const node of NODES) {
      await cloud.pythonSyncedOn(node, "openvswitch", "dhcp", "l3");
      const isNeutrons = "! grep -qs follow.sh /var/lib/neutron/ha_confs/*/keepalived.conf && echo yes";
      await waitFor(() => cloud.on(node).sh(isNeutrons), "Neutron's agent to configure keepalived", 120);
      await waitFor(() => cloud.on(node).nucleon("rpc release"), "the release", 180);
    }
  });
  for (const node of lab.nodes) {
    expect(await node.sh("ovsdb-client dump | grep nucleon || true")).toBe("");
    for (const bridge of (await node.run("ovs-vsctl list-br")).split("\n"))
      expect((await node.flows(bridge)).filter((flow) => flow.includes("cookie=0x6e75"))).toEqual([]);
  }
});
for (const { name } of parts) test(`given back: ${name}`, () => witnesses.get(name).givenBack());
