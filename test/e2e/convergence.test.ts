import * as fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab } from "./support/lab.ts";
import { GUESTS, randomCloud } from "./support/random-cloud.ts";
import { LONG, SEED } from "./support/seed.ts";

let lab: Lab;

beforeAll(async () => {
  lab = await Lab.up(undefined, { nodes: ["worn", "fresh"] });
  for (const node of lab.nodes)
    for (const guest of GUESTS)
      await node.sh(`ip link add ${guest} up type veth peer name in-${guest}
        ovs-vsctl add-port br-int ${guest} -- set Interface ${guest} external_ids:iface-id=${guest}`);
});
afterAll(() => lab?.down());

// One node goes through every file. The other is torn down before each, so it has only ever seen that one.
test(`any sequence of cloud files ends as the last one alone does (seed ${SEED})`, { timeout: 3_600_000 }, async () => {
  const [worn, fresh] = [lab.on("worn"), lab.on("fresh")];
  for (const [step, cloud] of fc.sample(randomCloud, { seed: SEED, numRuns: LONG ? 100 : 10 }).entries()) {
    const apply = ["apply", lab.file(`step-${step}.yaml`, cloud), "--host", "n1", "--yes"];
    const [reached, expected] = await Promise.all([
      worn.nucleon(apply).then(() => worn.snapshot()),
      fresh
        .nucleon("teardown --yes")
        .then(() => fresh.nucleon(apply))
        .then(() => fresh.snapshot()),
    ]);
    expect(reached, `step ${step}: ${JSON.stringify(cloud)}`).toEqual(expected);
  }
});
