// HA routers under Debian's neutron-server. They have a server of their own, since these tests kill nodes.
import { afterAll, afterEach, beforeAll } from "vitest";
import { Lab } from "../support/lab.ts";
import { haTests } from "./ha.ts";
import { HaSite } from "./ha-site.ts";

let lab: Lab;
let site: HaSite;

beforeAll(async () => {
  lab = await Lab.up(undefined, { nodes: ["n1", "n2", "n3"], hosts: ["ctl"] });
  site = await HaSite.up(lab);
}, 600_000);
afterAll(() => lab?.down());
afterEach(({ task }) => {
  if (task.result?.state === "fail") site.printLogs();
});

haTests(() => site);
