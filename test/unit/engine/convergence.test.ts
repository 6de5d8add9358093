import { rmSync } from "node:fs";
import { chains, type Feature, Slot, veth } from "nucleon/internal";
import { expect, test } from "vitest";
import { FakeNode } from "../support/fake-host/node.ts";
import { edited, example, exampleNode, namespaceOf } from "./clouds.ts";

const writesOf = ({ host }: FakeNode) => host.calls.splice(0).filter(({ writes }) => writes);

test("a check plans what the change then makes, and writes nothing", async () => {
  const node = new FakeNode();
  const planned = await node.apply(example(), { check: true });
  expect([writesOf(node), node.stateFiles]).toEqual([[], []]);
  expect((await node.apply(example())).changes).toEqual(planned.changes);
  expect(Object.keys(node.host.snapshot().bridges)).toEqual(["br-ex", "br-int", "br-tun"]);
});

test("a second run changes nothing", async () => {
  const node = await exampleNode();
  expect(writesOf(node)).not.toEqual([]);
  expect(await node.apply(example(), { scope: { everything: true } })).toMatchObject({ changed: false });
  expect(writesOf(node)).toEqual([]);
});

test("a namespace is read only when it has changed, or is in scope", async () => {
  const node = await exampleNode();
  const netns = namespaceOf(node, "edge");
  const before = node.host.snapshot();
  for (const scope of [{ owners: ["router edge"] }, { namespaces: [netns] }, { everything: true }]) {
    node.host.kernel.change(netns, "route del 0.0.0.0/0");
    node.host.calls.length = 0;
    expect(await node.change()).toMatchObject({ changed: false });
    expect(node.host.calls.filter((call) => call.netns)).toEqual([]);
    expect((await node.change({ scope })).changes).toMatchObject([{ action: "create", kind: "route" }]);
    expect(node.host.snapshot()).toEqual(before);
  }
});

test("a VM's port gets its tag only after the flows are in", async () => {
  const node = await exampleNode();
  const writes = writesOf(node).map(({ argv }) => argv.join(" "));
  const { _uuid } = node.host.switch.database.tables.Port.find(({ name }) => name === "web1");
  const lastBundle = writes.findLastIndex((line) => line.includes("add-flows"));
  expect(lastBundle).toBeGreaterThan(0);
  expect(writes.findIndex((line) => line.includes(`"${_uuid[1]}"]]],"row":{"tag"`))).toBeGreaterThan(lastBundle);
});

test("a write that does not take is tried once more, and is then an error", async () => {
  const node = await exampleNode();
  const before = node.host.snapshot();
  const loseWrites = (count: number): void => {
    node.host.switch.restart();
    node.host.before = (call) => {
      if (call.argv.join(" ").includes("add-flows br-int") && count-- > 0) call.input = "";
    };
  };
  loseWrites(1);
  await node.change();
  expect(node.host.snapshot()).toEqual(before);
  loseWrites(2);
  await expect(node.change()).rejects.toThrow("the host did not take these changes: create flow br-int/");
});

test("a change of one kind for one owner leaves the switch and other owners alone", async () => {
  const slot = new Slot<string>("guard");
  const guard: Feature = {
    name: "guard",
    standalone: true,
    render: ({ model }) =>
      Object.entries(slot.read(model)).flatMap(([wrap, rule]) =>
        chains({ wrap, owner: wrap }, 4, "filter", { INPUT: [rule] }),
      ),
  };
  const node = new FakeNode({ features: [guard] });
  await node.apply(example());
  const before = node.host.snapshot();
  node.host.calls.length = 0;
  await node.change({
    edit: (edit) => ["a", "b"].map((wrap) => edit.setRecord(slot, wrap, "-p tcp -j DROP")),
    scope: { only: "chain", owners: ["a"] },
  });
  expect(node.host.calls.filter(({ argv, netns }) => netns || argv[0].startsWith("ovs"))).toEqual([]);
  const after = node.host.snapshot();
  expect(Object.keys(after.host.iptables[4]).filter((name) => /^filter .-/.test(name))).toContain("filter a-INPUT");
  expect(after.host.iptables[4]).not.toHaveProperty(["filter b-INPUT"]);
  expect({ ...after, host: undefined }).toEqual({ ...before, host: undefined });
});

test("a veth between two namespaces that stay is removed, though both remove it side by side", async () => {
  const slot = new Slot<true>("joined");
  const pair: Feature = {
    name: "pair",
    standalone: true,
    *render({ model }) {
      for (const netns of ["left", "right"]) yield { kind: "namespace", netns, owner: netns };
      if (slot.read(model).pair) yield* veth({ netns: "left", name: "rfp-0" }, { netns: "right", name: "fpr-0" });
    },
  };
  const node = new FakeNode({ features: [pair] });
  const links = () => Object.values(node.host.snapshot().namespaces).flatMap(({ links }) => Object.keys(links));
  await node.change({ edit: (edit) => edit.setRecord(slot, "pair", true) });
  expect(links()).toEqual(["lo", "rfp-0", "fpr-0", "lo"]);
  await node.change({ edit: (edit) => edit.setRecord(slot, "pair", undefined) });
  expect(links()).toEqual(["lo", "lo"]);
});

test("facts that take time are read only for a feature that asks", async () => {
  const factsWith = async (needs: Feature["needs"]) => {
    const node = new FakeNode({ features: [{ name: "curious", needs, render: () => [] }] });
    for (const netns of ["hub-1", "other"]) node.host.kernel.change(undefined, `netns add ${netns}`);
    const { switchCommands, shared } = (await node.apply(example(), { check: true })).node.facts;
    return [[...switchCommands], [...shared.keys()]];
  };
  expect(await factsWith(undefined)).toEqual([[], []]);
  expect(await factsWith(() => ({ switchCommands: true, sharedNamespaces: "hub-" }))).toEqual([["version"], ["hub-1"]]);
});

test("a lost model removes nothing, and a file brings it back", async () => {
  const node = await exampleNode();
  const before = node.host.snapshot();
  rmSync(`${node.store.dir}/model.json`);
  await expect(node.change()).rejects.toThrow("model.json is missing, though this node is in use");
  rmSync(`${node.store.dir}/ledger.json`);
  await expect(node.change({ edit: (edit) => edit.useSwitch() })).rejects.toThrow("the switch has bridges");
  expect((await node.apply(example())).hostChanges).toEqual([]);
  expect(node.host.snapshot()).toEqual(before);
  await node.apply(edited());
  expect(await node.drift()).toEqual([]);
});
