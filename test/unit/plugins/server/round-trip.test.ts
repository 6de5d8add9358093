// Whatever the API accepts is a cloud file that a node applies, and that another server imports unchanged.
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { describeNode } from "../../support/cloud.ts";
import { InMemory } from "./in-memory.ts";
import { randomRequests } from "./random-requests.ts";

const NODE_OPTIONS = {
  ovs: { bridge_mappings: "physnet1:br-ex", local_ip: "198.51.100.11" },
  agent: { tunnel_types: "vxlan", l2_population: true, enable_distributed_routing: true },
};

test("whatever the API accepts exports, applies and imports again", async () => {
  const accepted = new Set<string>();
  const property = fc.asyncProperty(fc.noShrink(fc.integer()), async (seed) => {
    const [from, to] = [await InMemory.start(), await InMemory.start()];
    for (const name of await randomRequests(from, seed, 150)) accepted.add(name);
    expect(from.failures).toEqual([]);
    const exported = await from.export();
    expect(describeNode({ ...exported, config: NODE_OPTIONS }).errors).toEqual([]);
    await to.import(exported);
    expect(await to.export()).toEqual(exported);
  });
  await fc.assert(property, {
    seed: Number(process.env.NUCLEON_SEED ?? 1),
    numRuns: process.env.NUCLEON_LONG ? 300 : 12,
  });
  expect([...accepted].sort()).toEqual(randomRequests.names);
}, 600_000);
