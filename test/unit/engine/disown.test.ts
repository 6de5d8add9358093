import { CommandError, emptyModel } from "nucleon/internal";
import { expect, test } from "vitest";
import type { FakeNode } from "../support/fake-host/node.ts";
import { example, exampleNode } from "./clouds.ts";

const disown = (node: FakeNode, check = false) => node.change({ disown: emptyModel, check });
const SUCCESSORS_FLOW = " cookie=0x1, table=0, priority=0 actions=NORMAL";

/** Another agent replaces table 0 of each bridge, and leaves the tables that nothing leads to any more. */
async function takenOver(cloud?: object): Promise<FakeNode> {
  const node = await exampleNode();
  if (cloud) await node.apply(cloud);
  for (const bridge of Object.keys(node.host.snapshot().bridges)) {
    const dump = await node.host.output(["ovs-ofctl", "dump-flows", bridge, "table=0"]);
    const deletions = dump.split("\n").map((line) => line.replace(/.* table=0, (\S+) .*/, "delete_strict table=0,$1"));
    const input = [...deletions, "add cookie=0x1,table=0,priority=0,actions=NORMAL"].join("\n");
    await node.host.run(["ovs-ofctl", "add-flows", bridge, "-"], { input });
  }
  return node;
}

function expectDisowned(node: FakeNode, before): void {
  const { bridges, ...kernel } = node.host.snapshot();
  expect(kernel).toEqual({ host: before.host, namespaces: before.namespaces });
  for (const [name, { flows, ports }] of Object.entries(bridges))
    expect([flows, Object.keys(ports)]).toEqual([[SUCCESSORS_FLOW], Object.keys(before.bridges[name].ports)]);
  expect(JSON.stringify(bridges)).not.toContain("nucleon");
  expect(node.stateFiles).toEqual([]);
}

test("disowning is refused while packets still pass by our flows", async () => {
  const node = await exampleNode();
  const before = [node.host.snapshot(), node.store.model()];
  await expect(disown(node)).rejects.toThrow("still forwards by nucleon's flows");
  expect([node.host.snapshot(), node.store.model()]).toEqual(before);
});

test("it removes our flows, marks and state, and nothing that the successor uses", async () => {
  const node = await takenOver();
  const before = node.host.snapshot();
  const planned = await disown(node, true);
  expect(node.host.snapshot()).toEqual(before);
  expect((await disown(node)).changes).toEqual(planned.changes);
  expectDisowned(node, before);
});

test("one that fails keeps the model, and can be run again", async () => {
  const node = await takenOver();
  const [before, model] = [node.host.snapshot(), node.store.model()];
  node.at(
    2,
    ({ argv }) => Promise.reject(new CommandError(argv, "out of memory")),
    ({ writes }) => writes,
  );
  await expect(disown(node)).rejects.toThrow(/out of memory$/);
  expect(node.store.model()).toEqual(model);
  await disown(node);
  expectDisowned(node, before);
});

test("it removes the bridge and the patch ports of IGMP snooping", async () => {
  const cloud = example();
  cloud.config.ovs.igmp_snooping_enable = true;
  const node = await takenOver(cloud);
  const isSnooping = () => /br-mcast|mci-/.test(JSON.stringify(node.host.snapshot().bridges));
  expect(isSnooping()).toBe(true);
  await disown(node);
  expect(isSnooping()).toBe(false);
});
