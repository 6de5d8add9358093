// Routers between address scopes go from Neutron's agents to ours, and back, under traffic.
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Lab, waitFor } from "../../e2e/support/lab.ts";
import { OUTSIDE, ParityCloud } from "./cloud.ts";
import { ScopedCloud } from "./scoped-cloud.ts";

const NODES = ["n1", "n2"];

let lab: Lab;
let cloud: ParityCloud;
let routers: ScopedCloud[];

const checkAll = () => Promise.all(routers.map((scoped) => scoped.check()));

beforeAll(async () => {
  lab = await ParityCloud.lab(26);
  cloud = await ParityCloud.up(lab, 26, "neutron", []);
  routers = await Promise.all([new ScopedCloud(cloud, false, 131).build(), new ScopedCloud(cloud, true, 132).build()]);
  await checkAll();
});
afterAll(() => lab?.down());

/** Holds connections without NAT, by SNAT, by a floating IP, and from that one's guest into the external scope. */
async function keepsConnections(work: () => Promise<unknown>): Promise<void> {
  const streams = await Promise.all(
    routers.flatMap(({ on, ip, floating }) => [
      on("open1").stream(OUTSIDE, 80),
      cloud.on("outside").stream(ip("open1"), 80),
      on("red1").stream(OUTSIDE, 80),
      cloud.on("outside").stream(floating, 80),
      on("red2").stream(ip("open1"), 80),
    ]),
  );
  await work();
  await checkAll();
  expect(await Promise.all(streams.map((stream) => stream.echoes()))).toEqual(streams.map(() => true));
  await Promise.all(streams.map((stream) => stream.close()));
}

/** The direct way on n2: the router's rules, and the routes of `fip-` to its subnets. */
const directWay = () =>
  cloud.on("n2").sh(`ip -n qrouter-${routers[1].id("router")} -4 rule show | grep '^[78]....:' || true
    ip -n fip-${cloud.id.public} route show root 10.0.0.0/8 | cut -d' ' -f1-5`);

let asNeutronMadeIt: string;

test("a take-over loses no packet of the direct way, and leaves none of Neutron's marks", async ({ onTestFailed }) => {
  onTestFailed(() => cloud.printLogs());
  asNeutronMadeIt = await directWay();
  expect(asNeutronMadeIt).toContain("from 10.132.1.0/24 lookup 16");
  await keepsConnections(async () => {
    await Promise.all(NODES.map((node) => cloud.stopAgents(node)));
    const ping = await routers[1].on("open1").startPing(OUTSIDE);
    await Promise.all(NODES.map((node) => cloud.startAgents(node, "nucleon")));
    await Promise.all(NODES.map((node) => cloud.settled(node)));
    expect((await ping.stop()).lost).toBe(0);
  });
  expect(await directWay()).toBe(asNeutronMadeIt);
  for (const scoped of routers)
    expect(await cloud.on("n1").run(`ip netns exec qrouter-${scoped.id("router")} iptables-save`)).not.toContain(
      "0xffff0000",
    );
});

test("the way back keeps connections open, and leaves none of our rules", async ({ onTestFailed }) => {
  onTestFailed(() => cloud.printLogs());
  const rules = () => cloud.on("n1").sh("ip -all netns exec iptables-save; ip -all netns exec ip6tables-save");
  const ours = /0x80000000|-hairpin|-scope -i \S+ -o/;
  expect(await rules()).toMatch(ours);
  await keepsConnections(async () => {
    for (const node of NODES) await cloud.daemon[node].stop();
    for (const node of NODES) await cloud.startAgents(node, "neutron");
    for (const node of NODES) {
      await cloud.pythonSyncedOn(node, "openvswitch", "dhcp", "l3");
      await waitFor(() => cloud.on(node).nucleon("rpc release"), "the release", 120);
    }
    await waitFor(async () => !ours.test(await rules()), "Neutron's rules to replace ours", 120);
  });
  expect(await directWay()).toBe(asNeutronMadeIt);
});
