import * as fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab } from "./support/lab.ts";
import { GUESTS, randomCloud } from "./support/random-cloud.ts";
import { LONG, SEED } from "./support/seed.ts";

let labs: Lab[] = [];

beforeAll(async () => {
  labs = await Promise.all([1, 2].map(() => Lab.up(undefined, { nodes: ["n1"] })));
  for (const node of labs.flatMap(({ nodes }) => nodes))
    for (const guest of GUESTS)
      await node.sh(`ip link add ${guest} up type veth peer name in-${guest}
        ovs-vsctl add-port br-int ${guest} -- set Interface ${guest} external_ids:iface-id=${guest}`);
});
afterAll(() => Promise.all(labs.map((lab) => lab.down())));

// One node goes through every file. The other is torn down before each, so it has only ever seen that one.
test(`any sequence of cloud files ends as the last one alone does (seed ${SEED})`, { timeout: 3_600_000 }, async () => {
  const [worn, fresh] = labs.map((lab) => lab.on("n1"));
  for (const [step, cloud] of fc.sample(randomCloud, { seed: SEED, numRuns: LONG ? 100 : 10 }).entries()) {
    const apply = ["apply", labs[0].file(`step-${step}.yaml`, cloud), "--yes"];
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
