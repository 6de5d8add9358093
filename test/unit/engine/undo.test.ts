import { cpSync } from "node:fs";
import { CommandError, maintenance, NucleonError, type Request, returnTo } from "nucleon/internal";
import { afterEach, describe, expect, test, vi } from "vitest";
import type { Call } from "../support/fake-host/host.ts";
import { FakeNode } from "../support/fake-host/node.ts";
import { edited, example, exampleNode } from "./clouds.ts";

afterEach(() => vi.useRealTimers());

const isWrite = ({ writes }: Call): boolean => writes;
const stateOf = (node: FakeNode) => ({
  host: node.host.snapshot(),
  model: node.store.readModel(),
  previous: node.store.previousModel(),
});

function fail({ argv, netns }: Call): never {
  throw new CommandError(argv, "out of memory", netns);
}

const CHANGES = {
  "a first apply": {
    setUp: async () => new FakeNode({ vms: ["web1"] }),
    run: (node: FakeNode, request?: Partial<Request>) => node.apply(example(), request),
  },
  "an edit": { setUp: exampleNode, run: (node: FakeNode, request?: Partial<Request>) => node.apply(edited(), request) },
  "a teardown": { setUp: exampleNode, run: (node: FakeNode, request?: Partial<Request>) => node.teardown(request) },
};

describe.each(Object.entries(CHANGES))("%s", (_, { setUp, run }) => {
  /** Disturbs the change at its first write, then at its second, and so on. Each time, the node must be as it was. */
  async function disturbThroughout(disturb: (call: Call, stop: AbortController) => void, cause: string): Promise<void> {
    const node = await setUp();
    const before = stateOf(node);
    for (let nth = 1; ; nth++) {
      const stop = new AbortController();
      const act = vi.fn((call: Call) => disturb(call, stop));
      node.at(nth, act, isWrite);
      const { message } = await run(node, { signal: stop.signal }).catch((error) => error);
      if (act.mock.calls.length === 0) return expect([message, nth > 5]).toEqual([undefined, true]);
      expect(message, `write ${nth}`).toMatch(new RegExp(`${cause}\nThe changes were undone.$`));
      expect(stateOf(node), `write ${nth}`).toEqual(before);
    }
  }

  test("is undone when any one write fails", () => disturbThroughout(fail, "out of memory"));

  test("is undone at Ctrl-C during any write", () =>
    disturbThroughout((_, stop) => stop.abort(new NucleonError("interrupted", "Ctrl-C")), "Ctrl-C"));

  test("that is killed at any write is finished by the next run", async () => {
    const whole = await setUp();
    whole.host.calls.length = 0;
    await run(whole);
    const writes = whole.host.calls.filter(isWrite).length;
    for (let nth = 1; nth <= writes; nth++) {
      const node = await setUp();
      const next = new FakeNode({ host: node.host });
      // The next run finds the state folder and the host as they are at this moment.
      const kill = (call: Call): never => {
        cpSync(node.store.dir, next.store.dir, { recursive: true });
        node.host.before = fail;
        return fail(call);
      };
      node.at(nth, kill, isWrite);
      await expect(run(node)).rejects.toThrow("out of memory");
      node.host.before = () => {};
      await next.change();
      expect(node.host.snapshot(), `write ${nth}`).toEqual(whole.host.snapshot());
    }
  });
});

test("undoing starts again when Ctrl-C reaches one of its children", async () => {
  const node = await exampleNode();
  const before = stateOf(node);
  let writes = 0;
  node.host.before = (call) => {
    if (!call.writes) return;
    if (++writes === 5) fail(call);
    if (writes === 7) throw new CommandError(call.argv, "ended by SIGINT", call.netns, false);
  };
  await expect(node.apply(edited())).rejects.toThrow("out of memory\nThe changes were undone.");
  expect(writes).toBeGreaterThan(7);
  expect(stateOf(node)).toEqual(before);
});

test("when undoing fails too, the old model is stored, and the next run returns to it", async () => {
  const node = await exampleNode();
  const before = stateOf(node);
  let writes = 0;
  node.host.before = (call) => call.writes && ++writes > 5 && fail(call);
  await expect(node.apply(edited())).rejects.toThrow("Undoing the changes failed too");
  expect(node.host.snapshot()).not.toEqual(before.host);
  node.host.before = () => {};
  await node.change();
  expect(stateOf(node)).toEqual(before);
});

test("an interrupted repair has nothing to undo, and says that it is unfinished", async () => {
  const node = await exampleNode();
  for (const netns of [...node.host.kernel.namespaces.keys()]) node.host.kernel.change(undefined, `netns del ${netns}`);
  const stop = new AbortController();
  node.at(1, () => stop.abort("Ctrl-C"), isWrite);
  const error = { code: "interrupted", hint: expect.stringContaining("Run the command again") };
  await expect(node.change({ signal: stop.signal })).rejects.toMatchObject(error);
});

test("a rollback returns to the model from before the last change", async () => {
  const node = await exampleNode();
  const before = node.host.snapshot();
  await node.apply(edited());
  expect(node.host.snapshot()).not.toEqual(before);
  await node.change(returnTo(node.store.previousModel()));
  expect(node.host.snapshot()).toEqual(before);
});

const order = (node: FakeNode, stage: string | undefined) =>
  node.change({ edit: (edit) => edit.setRecord(maintenance, "drain", stage), maintains: true });

test("rolling back the first change leaves nothing stored, after an operator's order too", async () => {
  const node = await exampleNode();
  await order(node, "drained");
  await node.change(returnTo(node.store.previousModel()));
  expect(node.store.readModel()).toBeUndefined();
});

describe("a confirm timeout", () => {
  const undoIfOverdue = ({ store, engine }: FakeNode) => store.locked("write", () => engine.undoIfOverdue());

  test("undoes the change once its time has run out, and not before", async () => {
    vi.useFakeTimers();
    const node = await exampleNode();
    const before = node.host.snapshot();
    const { confirmBy } = await node.apply(edited(), { confirmTimeout: 60 });
    expect(confirmBy).toEqual(new Date(Date.now() + 60_000));
    expect(node.host.detached).toContainEqual(expect.arrayContaining(["rollback", "--when-due"]));
    vi.advanceTimersByTime(59_999);
    expect(await undoIfOverdue(node)).toBe(false);
    expect(node.host.snapshot()).not.toEqual(before);
    vi.advanceTimersByTime(1);
    expect(await undoIfOverdue(node)).toBe(true);
    expect(node.host.snapshot()).toEqual(before);
    expect(node.engine.confirmation.wasUndone()).toBe(true);
  });

  test("covers every unconfirmed change, and any later run undoes them if the timer has not", async () => {
    vi.useFakeTimers();
    const node = new FakeNode({ vms: ["web1"] });
    const before = node.host.snapshot();
    await node.apply(example(), { confirmTimeout: 60 });
    await node.apply(edited(), { confirmTimeout: 60 });
    vi.advanceTimersByTime(60_000);
    await node.change();
    expect(node.host.snapshot()).toEqual(before);
  });

  test.each([
    [undefined, "drained"],
    ["drained", undefined],
  ])("leaves an operator's order that went from %s to %s meanwhile", async (before, after) => {
    vi.useFakeTimers();
    const node = await exampleNode();
    await order(node, after);
    const host = node.host.snapshot();
    await order(node, before);
    await node.apply(edited(), { confirmTimeout: 60 });
    await order(node, after);
    vi.advanceTimersByTime(60_000);
    expect(await undoIfOverdue(node)).toBe(true);
    expect([maintenance.read(node.store.model()).drain, node.host.snapshot()]).toEqual([after, host]);
  });

  test("is not left running by a change that failed", async () => {
    const node = await exampleNode();
    node.at(3, fail, isWrite);
    await expect(node.apply(edited(), { confirmTimeout: 60 })).rejects.toThrow("undone");
    expect(node.engine.confirmation.read()).toBeUndefined();
  });
});
