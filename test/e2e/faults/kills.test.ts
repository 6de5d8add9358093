import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { gateBefore } from "../support/gate.ts";
import { EXAMPLE, type Lab, type Machine, waitFor } from "../support/lab.ts";
import { LONG, SEED } from "../support/seed.ts";
import { busyLab, cloudWithTenants, expectUndisturbed } from "./bystanders.ts";

let lab: Lab;
let n1: Machine;

beforeAll(async () => {
  lab = await busyLab();
  n1 = lab.on("n1");
});
afterAll(() => lab?.down());

const TENANTS = [[], [1, 2, 3], [3, 4, 5]];
const round = fc.record({
  /** Steps onward in TENANTS, so that the run that is killed always has work. */
  step: fc.integer({ min: 1, max: TENANTS.length - 1 }),
  /** `apply` prints a line as each phase starts. */
  afterLines: fc.integer({ min: 1, max: 11 }),
  andMilliseconds: fc.integer({ min: 0, max: 15 }),
  withChildren: fc.boolean(),
  /** The next run finishes the job, or goes somewhere else. */
  next: fc.option(fc.nat(TENANTS.length - 1), { freq: 2 }),
});

test(`after kill -9 of apply the next run converges, and nothing leaks (seed ${SEED})`, {
  timeout: 3_600_000,
}, async () => {
  const files = TENANTS.map((tenants, index) => lab.file(`cloud-${index}.yaml`, cloudWithTenants(tenants)));
  const expected = [];
  for (const file of files) {
    await n1.nucleon(["apply", file, "--yes"]);
    expected.push(await n1.snapshot());
  }
  let [at, killed] = [files.length - 1, 0];
  const kills = LONG ? 200 : 10;
  // A quick run can end before its kill, so there are rounds to spare.
  const rounds = fc.sample(fc.noBias(round), { seed: SEED, numRuns: kills * 10 });
  await expectUndisturbed(lab, async () => {
    for (const fault of rounds) {
      const goal = (at + fault.step) % files.length;
      const run = n1.spawn(["setsid", "nucleon", "apply", files[goal], "--yes"]);
      while (run.running && run.stderr.split("\n").length <= fault.afterLines) await sleep(1);
      await sleep(fault.andMilliseconds);
      await run.signal("SIGKILL", fault.withChildren);
      if ((await run.exited) !== 0) killed++;

      at = fault.next ?? goal;
      await n1.nucleon(fault.next === null ? ["apply"] : ["apply", files[at], "--yes"]);
      expect(await n1.snapshot(), JSON.stringify(fault)).toEqual(expected[at]);
      expect(Number(await n1.run("pgrep --count --exact dnsmasq"))).toBe(2 + TENANTS[at].length);
      if (killed === kills) break;
    }
  });
  expect(killed).toBe(kills);
});

test("a kill at each write to the state folder leaves a node that the next run repairs", async () => {
  const [from, to] = [[1], [2]].map((tenants) => lab.file(`cloud-with-${tenants}.yaml`, cloudWithTenants(tenants)));
  await n1.nucleon(["apply", from, "--yes"]);
  const before = await n1.snapshot();
  await expectUndisturbed(lab, async () => {
    for (const written of ["-e outgoing.json", "model.json -nt /run/began", "ledger.json -nt /run/began"]) {
      const script = `cd /var/lib/nucleon; touch /run/began; nucleon apply "$1" --yes &
        until [ ${written} ] || ! kill -0 $!; do :; done; kill -9 $!; wait $!`;
      expect((await n1.try(["bash", "--norc", "-c", script, "kill", to])).status, written).toBe(137);
      await n1.nucleon(["apply", from, "--yes"]);
      expect(await n1.snapshot(), written).toEqual(before);
    }
  });
});

test("a child that outlives a killed run has all of its input, and the next run waits for it", async () => {
  const rules = Array.from({ length: 20_000 }, (_, n) => `-A INPUT -p tcp -m tcp --dport ${n + 1} -j ACCEPT`);
  const file = lab.file("many.v4", ["*filter", ...rules, "COMMIT\n"].join("\n"));
  const waiting = lab.standIn(
    "iptables-restore",
    "touch /run/reached; until [ -e /run/go ]; do sleep 0.05; done; cat >/run/given",
  );
  const run = n1.spawn(["nucleon", "iptables", "apply", file], waiting);
  await waitFor(async () => (await n1.try("test -e /run/reached")).status === 0);
  await run.signal("SIGKILL");

  const next = n1.spawn("nucleon iptables remove");
  await sleep(1500);
  expect(next.running).toBe(true);
  await n1.run("touch /run/go");
  expect(await next.exited).toBe(0);
  expect(await n1.run("tail -n2 /run/given")).toMatch(/COMMIT$/);
});

test("if that child hangs, the next run ends it at its deadline", async () => {
  const { env } = lab.standIn("iptables-restore", "kill -9 $PPID; trap '' TERM; sleep 999 & wait");
  const file = lab.file("one.v4", "*filter\n-A INPUT -p tcp -m tcp --dport 1 -j ACCEPT\nCOMMIT\n");
  const hanging = async () => (await n1.try(["pgrep", "--exact", "--full", "sleep 999"])).status === 0;
  await n1.try(["nucleon", "iptables", "apply", file], { env: { ...env, NUCLEON_DEADLINE: "5" } });
  await waitFor(hanging);
  await n1.nucleon("iptables remove");
  expect(await hanging()).toBe(false);
});

test("rollback after a killed run returns to the state before that run", async () => {
  await n1.nucleon(["apply", EXAMPLE, "--yes"]);
  const before = await n1.snapshot();
  await n1.try("nucleon net add late --cidr 10.0.9.0/24", lab.standIn("dnsmasq", "kill -9 $PPID"));
  await n1.nucleon("apply");
  expect((await n1.nucleon("dhcp list")).networks).toHaveLength(3);
  await n1.nucleon("rollback");
  expect(await n1.snapshot()).toEqual(before);
});

test("so does a rollback straight after it", async () => {
  await n1.nucleon("net add early --cidr 10.0.7.0/24");
  const before = await n1.snapshot();
  await n1.try("nucleon net add late --cidr 10.0.9.0/24", lab.standIn("dnsmasq", "kill -9 $PPID"));
  await n1.nucleon("rollback");
  expect(await n1.snapshot()).toEqual(before);
});

test("Ctrl-C, pressed again and again, does not stop the undoing", async () => {
  await n1.nucleon(["apply", EXAMPLE, "--yes"]);
  const before = await n1.snapshot();
  const gate = gateBefore("dnsmasq", lab, n1);
  const run = n1.spawn(["setsid", "nucleon", "apply", lab.file("more.yaml", cloudWithTenants([1, 2, 3]))], gate);
  await gate.reached();
  await run.signal("SIGINT", true);
  gate.open();
  for (let press = 0; press < 40 && run.running; press++) {
    await sleep(25);
    await run.signal("SIGINT", true);
  }
  await run.waitForOutput("The changes were undone.");
  await run.exited;
  expect(await n1.snapshot()).toEqual(before);
});

test("a child that hangs is ended at its deadline, and the change is undone", async () => {
  const before = await n1.snapshot();
  const { env } = lab.standIn("dnsmasq", "trap '' TERM; sleep 1000 & wait");
  await expectUndisturbed(lab, async () => {
    expect(
      await n1.tryNucleon("net add stuck --cidr 10.0.8.0/24", { env: { ...env, NUCLEON_DEADLINE: "5" } }),
    ).toMatchObject({
      status: 1,
      error: { message: expect.stringMatching(/dnsmasq.*no answer within 5 s.*undone/s) },
    });
  });
  expect(await n1.snapshot()).toEqual(before);
});

test("twenty commands at once all take effect", async () => {
  const names = Array.from({ length: 20 }, (_, n) => `crowd${n}`);
  await expectUndisturbed(lab, () =>
    Promise.all(names.map((name, n) => n1.nucleon(`net add ${name} --cidr 10.2.${n}.0/24`))),
  );
  const { status, networks } = await n1.tryNucleon("status");
  const crowd = networks.filter(({ name, dhcp }) => dhcp && names.includes(name));
  expect([status, new Set(crowd.map(({ local_vlan }) => local_vlan)).size]).toEqual([0, 20]);
});
