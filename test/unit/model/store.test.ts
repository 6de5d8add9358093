import { chmodSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { emptyModel, STATE_FORMAT, Store } from "nucleon/internal";
import { afterEach, beforeEach, expect, test } from "vitest";

let dir: string;
beforeEach(() => {
  dir = mkdtempSync(join(tmpdir(), "nucleon-store-"));
});
afterEach(() => rmSync(dir, { recursive: true }));

test("what is written is read back, and no content removes the file", () => {
  const model = { ...emptyModel(), switching: true };
  new Store(dir).write("model", model);
  expect(new Store(dir).model()).toEqual(model);
  new Store(dir).write("model", undefined);
  expect(readdirSync(dir)).toEqual([]);
});

test.each([
  ['{"format":1,"content":{"swi', "is damaged"],
  ['{"format":1,"content":[]}', "is damaged"],
  ["", "is damaged"],
  [JSON.stringify({ format: STATE_FORMAT + 1, content: {} }), "reads up to"],
])("the state file %j is never taken for an empty node", (text, complaint) => {
  writeFileSync(join(dir, "model.json"), text);
  expect(() => new Store(dir).model()).toThrow(complaint);
});

test("writers take turns", async () => {
  const events: string[] = [];
  const write = () =>
    new Store(dir).locked("write", async () => {
      events.push("in");
      await sleep(20);
      events.push("out");
    });
  await Promise.all([write(), write(), write()]);
  expect(events.join(" ")).toBe("in out in out in out");
});

test("an empty path, or a folder that others use, is not made the state folder", async () => {
  expect(() => new Store("")).toThrow("is empty");
  chmodSync(dir, 0o755);
  const change = () => new Store(dir).locked("write", async () => "changed");
  mkdirSync(join(dir, "lost+found"));
  expect(await change()).toBe("changed");
  mkdirSync(join(dir, "postgresql"));
  await expect(change()).rejects.toThrow("holds other folders (postgresql)");
});

test("a collection that a stored model lacks is empty, and one that no plugin claims is kept", () => {
  const { qos_policies: _, ...cloud } = emptyModel().cloud;
  const widgets = [{ id: "w", name: "w", source: "command" }];
  new Store(dir).write("model", { ...emptyModel(), cloud: { ...cloud, widgets, gadgets: [] } });
  expect(new Store(dir).model().cloud).toEqual({ ...emptyModel().cloud, widgets });
});

test.each([{ ports: undefined }, { qos_policies: {} }])("a cloud with %j is damaged", (fields) => {
  new Store(dir).write("model", { ...emptyModel(), cloud: { ...emptyModel().cloud, ...fields } });
  expect(() => new Store(dir).model()).toThrow("is damaged");
});

test("a file passes through each migration that it has not had, and is written in the last format", () => {
  const adding = (step: string) => (name: string, content: string[]) => [...content, `${step} of ${name}`];
  const migrations = [adding("2"), adding("3")];
  const read = () => new Store(dir, migrations).read("notes", Array.isArray);
  new Store(dir, []).write("notes", ["1"]);
  expect(read()).toEqual(["1", "2 of notes", "3 of notes"]);
  new Store(dir, migrations.slice(0, 1)).write("notes", ["2"]);
  expect(read()).toEqual(["2", "3 of notes"]);
  new Store(dir, migrations).write("notes", ["3"]);
  expect(read()).toEqual(["3"]);
  expect(() => new Store(dir, []).read("notes", Array.isArray)).toThrow("has format 3");
});

const inodeOf = (name: string): number => statSync(join(dir, `${name}.json`)).ino;

test("the model stays the same object until its file is replaced, damaged or removed", () => {
  const store = new Store(dir);
  const model = { ...emptyModel(), switching: true };
  store.writeModel(model);
  const inode = inodeOf("model");
  store.writeModel(structuredClone(model));
  store.writeModel(model);
  expect(inodeOf("model")).toBe(inode);
  expect(store.model()).toBe(model);
  new Store(dir).writeModel(emptyModel());
  expect(store.model()).toEqual(emptyModel());
  expect(store.model()).toBe(store.model());
  writeFileSync(join(dir, "model.json"), "{");
  for (const _ of [1, 2]) expect(() => store.model()).toThrow("is damaged");
  rmSync(join(dir, "model.json"));
  expect(store.readModel()).toBeUndefined();
});

test("a ledger's changes reach the next one only by being written, and an unchanged one is not written", () => {
  const store = new Store(dir);
  const ledger = store.ledger();
  const record = { rules: ["a"] };
  ledger.section("sets").one = record;
  store.writeLedger(ledger);
  record.rules.push("b");
  expect({ ...store.ledger().section("sets") }).toEqual({ one: { rules: ["a"] } });
  store.writeLedger(ledger);

  const inode = inodeOf("ledger");
  store.ledger().section<typeof record>("sets").one.rules.push("only checked");
  const next = store.ledger();
  next.section("sets").one = { rules: ["a", "b"] };
  store.writeLedger(next);
  expect(inodeOf("ledger")).toBe(inode);
  expect(readFileSync(join(dir, "ledger.json"), "utf8")).toBe(
    '{"format":1,"content":{"sets":{"one":{"rules":["a","b"]}}}}\n',
  );
  delete next.section("sets").one;
  store.writeLedger(next);
  expect(readdirSync(dir)).toEqual([]);
});

test("a store counts a disturbance when another has held the write lock, though it wrote nothing", async () => {
  const [store, other] = [new Store(dir), new Store(dir)];
  const count = () =>
    store.locked("write", async () => {
      store.write("notes", [Math.random()]);
      return store.disturbances;
    });
  expect([await count(), await count()]).toEqual([1, 1]);
  await other.locked("read", async () => readdirSync(dir));
  expect(await count()).toBe(1);
  for (let turn = 2; turn < 50; turn++) {
    await other.locked("write", async () => {});
    expect([await count(), await count()]).toEqual([turn, turn]);
  }
});
