import * as fc from "fast-check";
import { expect, test } from "vitest";
import { RemoteError } from "../../../../plugins/rpc/messaging/transport.ts";
import { Journal } from "../../../../plugins/rpc/sync/journal.ts";
import { WorkQueues } from "../../../../plugins/rpc/sync/work-queue.ts";
import { SEEDED } from "../../support/mangle.ts";

test("a burst is worked on once, and a live change goes ahead of a resync", async () => {
  const queues = new WorkQueues(() => {});
  const runs: string[] = [];
  const queue = queues.open("work", async (keys) => void runs.push(keys.join("")), { batch: 2 });
  queue.add("abcd", "background");
  for (let turn = 0; turn < 100; turn++) queue.add("zc");
  await queues.drain();
  expect(runs).toEqual(["zc", "ab", "d"]);
});

test("a key that the server refuses holds up no other", async () => {
  const done: string[] = [];
  const queues = new WorkQueues(() => {});
  const queue = queues.open("work", async (keys) => {
    if (keys.includes("b")) throw new RemoteError("Broken", "b");
    done.push(...keys);
  });
  queue.add("abc");
  await expect.poll(() => done.toSorted(), { timeout: 30_000 }).toEqual(["a", "c"]);
  queues.stopped = true;
});

test("in whatever order answers come, the newest word stands", async () => {
  await fc.assert(
    fc.asyncProperty(fc.scheduler(), fc.array(fc.boolean(), { minLength: 1 }), async (scheduler, steps) => {
      const journal = new Journal(() => {});
      let known = -1;
      const take = (value: number) => {
        known = value;
      };
      const work: Promise<void>[] = [];
      for (const [truth, isMessage] of steps.entries()) {
        if (isMessage) journal.apply(() => take(truth));
        else work.push(journal.fetch(() => scheduler.schedule(Promise.resolve(truth)), take));
        if (truth % 3 === 2 && scheduler.count() > 0) await scheduler.waitNext(1);
      }
      await scheduler.waitFor(Promise.all(work));
      expect(known).toBe(steps.length - 1);
    }),
    SEEDED,
  );
});
