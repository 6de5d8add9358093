// A daemon's passes, which follow the change, against full passes on a twin of its host.
import * as fc from "fast-check";
import { CommandError, type Outcome, Problems, type Request, render } from "nucleon/internal";
import { expect, test } from "vitest";
import { DRIVER_OF } from "../../../src/engine/drivers.ts";
import { HostCache } from "../../../src/engine/host-cache.ts";
import { FakeNode, fileWork } from "../support/fake-host/node.ts";
import { seeded } from "../support/mangle.ts";
import { type Event, histories } from "./histories.ts";

/** A node under a daemon, which says what each pass may remember as the loop does. */
class Daemon extends FakeNode {
  private readonly hostCache = new HostCache();
  private remembers: Request["remembers"] = "nothing";

  async pass(request: Partial<Request> = {}): Promise<Outcome> {
    const { hostCache, remembers } = this;
    this.remembers = "nothing";
    const outcome = await this.change({ ...request, tolerant: true, hostCache, remembers });
    this.remembers = "host";
    return outcome;
  }
}

/** All that a rendering holds. A probe's object also has the clouds that it was rendered from. */
const contentsOf = ({ node, desired }) => ({
  objects: Object.keys(DRIVER_OF).flatMap((kind) => desired.all(kind).map(({ clouds: _, ...object }) => object)),
  allocations: node.allocator.result,
});

/** Holds a pass's rendering against one from scratch, which starts from the numbers that were stored before. */
function expectWholeRendering(daemon: Daemon, outcome: Outcome, allocations: object): void {
  const { model, config, facts, context } = outcome.node;
  const problems = new Problems();
  const { starting, handsOver, advance } = context;
  const run = { starting, handsOver, advance };
  const node = daemon.engine.nodeOf({ model: { ...model, allocations }, config }, facts, problems, run);
  expect(contentsOf(outcome)).toEqual(contentsOf({ node, desired: render(daemon.engine.features, node) }));
  expect(outcome.warnings).toEqual(expect.arrayContaining(problems.warnings));
}

async function live(events: Event[]): Promise<void> {
  const [daemon, twin] = [new Daemon(), new FakeNode()];
  for (const { cloud, act, failsAt } of events) {
    for (const node of [daemon, twin]) act?.(node.host);
    const work = () => (cloud ? fileWork(cloud) : {});
    const full = await twin.change({ ...work(), tolerant: true }).catch((error) => error);
    const { allocations } = daemon.store.model();
    let hasFailed = false;
    const fail = ({ argv, netns }) => {
      hasFailed = true;
      throw new CommandError(argv, "killed", netns, false);
    };
    if (failsAt) daemon.at(failsAt, fail);
    const outcome = await daemon.pass(work()).catch((error) => error);
    daemon.host.before = () => {};
    if (hasFailed) await daemon.pass(full instanceof Error ? {} : work());
    else if (full instanceof Error) expect(outcome.message).toBe(full.message);
    else {
      if (outcome instanceof Error) throw outcome;
      expectWholeRendering(daemon, outcome, allocations);
      expect(outcome.warnings.toSorted()).toEqual(full.warnings.toSorted());
    }
    if (full instanceof Error) await Promise.all([daemon.pass(), twin.change({ tolerant: true })]);
    expect(await daemon.drift()).toEqual([]);
    expect(daemon.store.model()).toEqual(twin.store.model());
    expect(daemon.host.snapshot()).toEqual(twin.host.snapshot());
  }
}

test("after any edits, plugs and faults, the host is what full passes make it", { timeout: 3_600_000 }, async () => {
  await fc.assert(fc.asyncProperty(histories, live), { ...seeded(10), endOnFailure: true });
});
