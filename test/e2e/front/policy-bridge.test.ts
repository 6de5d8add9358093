import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Machine } from "../support/lab.ts";
import { baseCloud, macOf, OPEN, port, VPC } from "./cloud.ts";

const [ONE, TWO, LATE, FAR, BLUE] = ["10.0.1.10", "10.0.1.11", "10.0.1.12", "10.0.1.20", "10.0.2.10"];

let lab: Lab;
let n1: Machine;

/** All but far are on n1's policy bridge, and two lets nothing in. */
function cloud(agent = {}) {
  const base = baseCloud();
  Object.assign(base.config.agent, agent);
  base.config.ovs = { policy_bridge: "br-ply" };
  base.routers[0].distributed = "pipeline" in agent;
  const ports = [
    port("one", "red", ONE, "n1", OPEN),
    port("two", "red", TWO, "n1", { security_groups: ["out"] }),
    port("blue", "blue", BLUE, "n1"),
    port("far", "red", FAR, "n2"),
  ];
  return { ...base, ports };
}

beforeAll(async () => {
  lab = await Lab.up(cloud(), { static: true });
  n1 = lab.on("n1");
});
afterAll(() => lab?.down());

test.each([
  ["vpc", VPC],
  ["standard", {}],
])("in the %s pipeline, its guests are switched, routed and filtered on br-int", async (_, agent) => {
  await lab.apply(cloud(agent), "--yes");
  const [one, two] = [lab.on("one"), lab.on("two")];
  expect(await n1.run(`ovs-vsctl port-to-br ${one.info.tap}`)).toBe("br-ply");
  expect(await Promise.all([two.ping(ONE), two.ping(FAR), two.ping(BLUE)])).toEqual([true, true, true]);
  expect(await one.cannotPing(TWO)).toBe(true);
  expect(await n1.nucleon("apply")).toMatchObject({ changed: false, warnings: [] });
});

test("trace follows a packet from tap to tap", async () => {
  const { verdict, steps } = await n1.nucleon(`trace two ${ONE}`);
  const devices = steps.flatMap(({ kind, device }) => (kind === "device" ? device : []));
  expect([verdict, devices]).toEqual(["delivered", ["two", "one"].map((name) => lab.on(name).info.tap)]);
  expect((await n1.tryNucleon(`trace one ${TWO}`)).verdict).toBe("dropped");
});

test("a new guest reaches no neighbour until it is wired, and status names one of no port", async () => {
  const late = await lab.plug("late", "n1", { mac: macOf(LATE), ip: `${LATE}/24` });
  await late.run(`ip neighbour replace ${ONE} lladdr ${macOf(ONE)} dev eth0`);
  const dump = lab.on("one").spawn(`tcpdump -lne --immediate-mode -i eth0 ether src ${macOf(LATE)}`);
  await dump.waitForOutput("listening on");
  expect(await late.cannotPing(ONE)).toBe(true);
  expect((await n1.tryNucleon("status")).misplugged).toMatchObject([{ device: late.info.tap, problem: "unknown-id" }]);
  expect(dump.stdout.trim()).toBe("");

  const all = cloud();
  all.ports.push(port("late", "red", LATE, "n1"));
  await lab.apply(all);
  expect(await late.ping(ONE)).toBe(true);
  await dump.waitForOutput("echo request");
  await dump.stop();
});

test("no flow of another program stays, and a restarted switch passes nothing", async () => {
  await n1.run("ovs-ofctl add-flow br-ply priority=100,actions=NORMAL");
  expect(await lab.on("one").ping(TWO)).toBe(true);
  await n1.nucleon("apply");
  expect((await n1.flows("br-ply")).join()).not.toContain("NORMAL");
  await n1.restartSwitch();
  expect(await lab.on("two").cannotPing(ONE)).toBe(true);
  await n1.nucleon("apply");
  expect(await lab.on("two").ping(ONE)).toBe(true);
});

test("port attach and port xml use it, and a patch pair goes with its guest", async () => {
  const pairs = async () => (await n1.run("ovs-vsctl list-ports br-int")).match(/^pvo-/gm)?.length;
  await lab.unplug("one");
  await n1.nucleon("apply");
  expect([await pairs(), (await n1.nucleon("port xml one")).xml]).toEqual([3, expect.stringContaining("'br-ply'")]);
  await n1.sh("ip netns add app; nucleon port attach one --netns app");
  expect([await pairs(), await n1.ping(FAR, { netns: "app" })]).toEqual([4, true]);
  await n1.nucleon("port detach one");
  expect(await pairs()).toBe(3);
});
