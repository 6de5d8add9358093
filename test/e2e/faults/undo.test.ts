import * as fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { gateBefore } from "../support/gate.ts";
import { EXAMPLE, Lab, type Machine } from "../support/lab.ts";
import type { Command } from "../support/machine.ts";
import { randomCloud } from "../support/random-cloud.ts";
import { LONG, SEED } from "../support/seed.ts";

const PROGRAMS = ["ip", "ovs-vsctl", "ovs-ofctl", "iptables-save", "iptables-restore"];
const PRESS_ON_WRITE = 'case "$*" in *add-flows*) kill -INT $PPID;; esac; exec /usr/bin/ovs-ofctl "$@"';

let lab: Lab;
let n1: Machine;

beforeAll(async () => {
  lab = await Lab.up(EXAMPLE, { nodes: ["spare"], hosts: ["admin"] });
  n1 = lab.on("n1");
  await Promise.all([n1, lab.on("n2")].map((node) => node.nucleon(["apply", EXAMPLE])));
  await lab.lease();
});
afterAll(() => lab?.down());

/** The options of a command that gets Ctrl-C as its `nth` child starts, and again with each later one. */
function pressingFrom(nth: number) {
  const script = `echo >>/run/children; [ $(wc -l </run/children) -lt ${nth} ] || kill -INT $PPID
    PATH=/usr/bin:/usr/sbin; exec "$(basename "$0")" "$@"`;
  const folders = PROGRAMS.map((program) => lab.standIn(program, script).env.PATH.split(":")[0]);
  return { env: { PATH: `${folders.join(":")}:/run/lab/bin:/usr/bin:/usr/sbin` } };
}

/** Interrupts the command later and later, until it gets through. Each time, the node must be as it was. */
async function interruptThroughout(node: Machine, command: Command, stride: number): Promise<void> {
  const state = async () => ({
    host: await node.snapshot(),
    leases: (await node.nucleon("dhcp leases")).leases,
    status: (await node.tryNucleon("status")).status,
  });
  const before = await state();
  let undone = 0;
  for (let nth = 1; ; nth += LONG ? 1 : stride) {
    await node.run("rm -f /run/children");
    const { status, error } = await node.tryNucleon(command, pressingFrom(nth));
    if (status === 0) break;
    expect(error.message, `child ${nth}`).toMatch(/^interrupted by SIGINT(\nThe changes were undone\.)?$/);
    if (!error.message.includes("undone")) continue;
    expect(await state(), `child ${nth}`).toEqual(before);
    undone++;
  }
  expect(undone).toBeGreaterThan(0);
}

test("an interrupted removal of a network is undone", async () => {
  await n1.nucleon("net add doomed --cidr 10.0.9.0/24");
  await interruptThroughout(n1, "net remove doomed", 2);
});

test("so is that of a router", async () => {
  await n1.nucleon("net add behind --cidr 10.0.8.0/24");
  await n1.nucleon("l3 router add doomed --interface behind --gateway public");
  await interruptThroughout(n1, "l3 router remove doomed", 2);
});

test("a daemon's folder that stays in use under another path is kept, also by undoing", async () => {
  await n1.run("ln -s /var/lib/neutron /run/alias");
  const { leases } = await n1.nucleon("dhcp leases");
  await interruptThroughout(n1, "apply --set DEFAULT.state_path=/run/alias", 2);
  expect((await n1.tryNucleon("status")).drift).toEqual([]);
  await n1.nucleon("apply --unset DEFAULT.state_path");
  expect((await n1.tryNucleon("status")).drift).toEqual([]);
  await expect.poll(async () => (await n1.nucleon("dhcp leases")).leases, { timeout: 30_000 }).toEqual(leases);
});

test("a folder that cannot be removed is named, and is no change until it goes", async () => {
  await n1.nucleon("net add stuck --cidr 10.0.7.0/24");
  const { id } = (await n1.nucleon("net list")).networks.find(({ name }) => name === "stuck");
  const busy = `/var/lib/neutron/dhcp/${id}/busy`;
  await n1.sh(`mkdir ${busy}; mount -t tmpfs busy ${busy}`);
  const warnings = [expect.stringContaining(`could not remove /var/lib/neutron/dhcp/${id}`)];
  expect(await n1.nucleon("net remove stuck")).toMatchObject({ changed: true, warnings });
  expect(await n1.nucleon("apply")).toMatchObject({ changed: false, changes: [], warnings });
  await n1.run(["umount", busy]);
  expect(await n1.nucleon("apply")).toMatchObject({ changed: true, warnings: [] });
});

test("an interrupted teardown is undone, and the guests keep their leases", async () => {
  expect((await n1.nucleon("dhcp leases")).leases).not.toEqual([]);
  await interruptThroughout(n1, "teardown --yes", 3);
});

test("an undone teardown gives an uplink's address back to its bridge", async () => {
  const spare = lab.on("spare");
  await spare.run(`ip route add default via ${lab.on("admin").ip}`);
  await spare.nucleon("br setup --bridge-mappings physnet1:br-ex --uplink br-ex:mgmt0 --confirm-timeout 600");
  await spare.nucleon("confirm");
  await interruptThroughout(spare, "teardown --yes", 3);
});

test(`the change from any cloud file to any other is undone (seed ${SEED})`, { timeout: 3_600_000 }, async () => {
  const clouds = fc.sample(randomCloud, { seed: SEED, numRuns: LONG ? 25 : 3 });
  const [first, ...later] = clouds.map((cloud, step) => ["apply", lab.file(`step-${step}.yaml`, cloud), "--yes"]);
  await n1.nucleon(first);
  for (const command of later) await interruptThroughout(n1, command, 5);
});

test("an interrupted repair says that it is unfinished, and the next run finishes it", async () => {
  await n1.nucleon(["apply", EXAMPLE, "--yes"]);
  const before = await n1.snapshot();
  await n1.run("ip -all netns delete");
  const gate = gateBefore("iptables-restore", lab, n1);
  const run = n1.spawn("nucleon apply --json", gate);
  await gate.reached();
  await run.signal("SIGINT");
  gate.open();
  expect(await run.exited).toBe(1);
  expect(JSON.parse(run.stdout).error).toMatchObject({ code: "interrupted", hint: expect.stringContaining("again") });
  await n1.nucleon("apply");
  expect(await n1.snapshot()).toEqual(before);
});

test("an uplink's NIC that was gone beforehand is not blamed on the undoing", async () => {
  await n1.sh("ovs-vsctl del-port eth-ex; ip link set eth-ex down; ip link set eth-ex name elsewhere");
  const { error } = await n1.tryNucleon("teardown --yes", lab.standIn("ovs-ofctl", PRESS_ON_WRITE));
  expect(error.message).toBe("interrupted by SIGINT\nThe changes were undone.");
});
