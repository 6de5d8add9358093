import * as fc from "fast-check";
import { CommandError } from "nucleon/internal";
import { expect, test, vi } from "vitest";
import { GUESTS, randomCloud } from "../../e2e/support/random-cloud.ts";
import { FakeNode } from "../support/fake-host/node.ts";
import { seeded } from "../support/mangle.ts";

/** A few clouds, and an order in which to visit them, with repeats. */
const history = fc
  .tuple(fc.array(randomCloud, { minLength: 3, maxLength: 3 }), fc.array(fc.nat(2), { minLength: 5, maxLength: 5 }))
  .map(([clouds, order]) => order.map((index) => clouds[index]));

test("states replayed in any order each end as on a new node, and teardown leaves nothing", {
  timeout: 3_600_000,
}, async () => {
  const replay = async (clouds: object[]): Promise<void> => {
    const worn = new FakeNode({ vms: GUESTS });
    const untouched = worn.host.snapshot();
    for (const cloud of clouds) {
      await worn.apply(cloud);
      expect(await worn.drift()).toEqual([]);

      // Local VLANs and other numbers depend on history, so the new node is given the stored model, which has them.
      const model = worn.store.model();
      for (const holders of Object.values(model.allocations))
        expect(new Set(Object.values(holders)).size).toBe(Object.keys(holders).length);
      const fresh = new FakeNode({ vms: GUESTS });
      await fresh.change({ replace: () => model });
      expect(worn.host.snapshot()).toEqual(fresh.host.snapshot());
    }
    await worn.teardown();
    expect(worn.host.snapshot()).toEqual(untouched);
    expect(worn.stateFiles).toEqual(["previous.json"]);
  };
  await fc.assert(fc.asyncProperty(history, replay), { ...seeded(8), endOnFailure: true });
});

test("the change from any cloud to any other is undone, whichever write fails", { timeout: 3_600_000 }, async () => {
  const undo = async (from: object, to: object, writes: number[]): Promise<void> => {
    const node = new FakeNode({ vms: GUESTS });
    await node.apply(from);
    const before = node.host.snapshot();
    for (const nth of writes) {
      const fail = vi.fn(({ argv, netns }) => Promise.reject(new CommandError(argv, "out of memory", netns)));
      node.at(nth, fail, (call) => call.writes);
      const { message } = await node.apply(to).catch((error) => error);
      // The change has fewer writes than that.
      if (fail.mock.calls.length === 0) return void expect(message).toBeUndefined();
      expect(message).toMatch(/out of memory\nThe changes were undone\.$/);
      expect(node.host.snapshot()).toEqual(before);
    }
  };
  const writes = fc.noBias(fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 3, maxLength: 3 }));
  const ascending = writes.map((list) => list.toSorted((a, b) => a - b));
  await fc.assert(fc.asyncProperty(randomCloud, randomCloud, ascending, undo), { ...seeded(8), endOnFailure: true });
});
