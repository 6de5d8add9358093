// The files in fixtures/state-N were written by the first release of that format. They are never written again.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Machine, ROOT } from "./support/lab.ts";

const FIXTURE = join(ROOT, "test/fixtures/state-1");
const CLOUD = join(FIXTURE, "cloud.yaml");

let lab: Lab;
let n1: Machine;

beforeAll(async () => {
  lab = await Lab.up(CLOUD);
  n1 = lab.on("n1");
  cpSync(join(FIXTURE, "state"), n1.path("/var/lib/nucleon"), { recursive: true });
});
afterAll(() => lab?.down());

test("a state folder of format 1 restores its node, and undoes the change that was never confirmed", async () => {
  await n1.nucleon("apply");
  expect((await n1.nucleon("net list")).networks.map(({ name }) => name)).toEqual(["public", "web", "mine"]);
  expect(await n1.run("iptables-save")).toContain(":web-INPUT");
  await lab.lease("web1");
  expect(await lab.on("web1").ping("203.0.113.1")).toBe(true);
});

test("its cloud file still derives the same ids, MACs and addresses", async () => {
  expect((await n1.nucleon(["apply", CLOUD])).changes).toEqual([]);
});

test("its previous state can be returned to", async () => {
  await n1.nucleon("rollback");
  expect((await n1.tryNucleon("status")).status).toBe(0);
  expect(await n1.run("iptables-save")).toContain(":web-INPUT");
});
