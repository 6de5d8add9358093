import { readFileSync, writeFileSync } from "node:fs";
import * as fc from "fast-check";
import { emptyModel } from "nucleon/internal";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Machine } from "./support/lab.ts";
import { GUESTS, randomCloud } from "./support/random-cloud.ts";
import { LONG, SEED } from "./support/seed.ts";

let labs: Lab[] = [];

beforeAll(async () => {
  labs = await Promise.all([1, 2].map(() => Lab.up(undefined, { nodes: ["n1"] })));
  // Flows hold the port numbers of VMs, so both nodes use the same ones.
  for (const node of labs.flatMap(({ nodes }) => nodes))
    for (const [index, guest] of GUESTS.entries())
      await node.sh(`ip link add ${guest} up type veth peer name in-${guest}
        ovs-vsctl add-port br-int ${guest} -- set Interface ${guest} external_ids:iface-id=${guest} ofport_request=${index + 1}`);
});
afterAll(() => Promise.all(labs.map((lab) => lab.down())));

const MODEL = "/var/lib/nucleon/model.json";

/** Numbers such as conjunction and meter ids depend on history, so a new node is given those of the other. */
function copyNumbers(from: Machine, to: Machine): void {
  const { format, content } = JSON.parse(readFileSync(from.path(MODEL), "utf8"));
  writeFileSync(
    to.path(MODEL),
    JSON.stringify({ format, content: { ...emptyModel(), allocations: content.allocations } }),
  );
}

const stateOf = async (node: Machine) => ({
  ...(await node.snapshot()),
  meters: (await node.run("ovs-ofctl -O OpenFlow13 dump-meters br-int")).match(/meter=.*\n.*/g)?.sort(),
});

// One node goes through every file. The other is torn down before each, so it has only ever seen that one.
test(`any sequence of cloud files ends as the last one alone does (seed ${SEED})`, { timeout: 3_600_000 }, async () => {
  const [worn, fresh] = labs.map((lab) => lab.on("n1"));
  for (const [step, cloud] of fc.sample(randomCloud, { seed: SEED, numRuns: LONG ? 100 : 10 }).entries()) {
    const apply = ["apply", labs[0].file(`step-${step}.yaml`, cloud), "--yes"];
    await Promise.all([worn.nucleon(apply), fresh.nucleon("teardown --yes")]);
    copyNumbers(worn, fresh);
    const [reached, expected] = await Promise.all([stateOf(worn), fresh.nucleon(apply).then(() => stateOf(fresh))]);
    expect(reached, `step ${step}: ${JSON.stringify(cloud)}`).toEqual(expected);
  }
});
