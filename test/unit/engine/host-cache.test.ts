import { expect, test } from "vitest";
import { HostCache } from "../../../src/engine/host-cache.ts";
import { FakeNode } from "../support/fake-host/node.ts";
import { example } from "./clouds.ts";

async function daemon() {
  const node = new FakeNode();
  const hostCache = new HostCache();
  const { config } = (await node.apply(example(), { hostCache })).node;
  const facts = () => node.engine.viewHost(config, hostCache).facts(true);
  return { node, hostCache, config, facts };
}

test("a plugged guest leaves the bridges and the other ports the same objects", async () => {
  const { node, hostCache, config, facts } = await daemon();
  const first = await facts();
  const before = first.switch;
  hostCache.distrust();
  expect(await facts()).toBe(first);

  node.host.plug("guest");
  const after = (await facts()).switch;
  expect(after).toEqual((await node.engine.viewHost(config).facts(true)).switch);
  expect(after.bridges).toBe(before.bridges);
  expect([...after.ports.keys()].filter((name) => after.ports.get(name) !== before.ports.get(name))).toEqual(["guest"]);
});
