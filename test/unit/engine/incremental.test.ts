// A daemon's passes, which follow the change, against full passes on a twin of its host.

import * as fc from "fast-check";
import {
  CANARY_TABLE,
  CommandError,
  chains,
  emptyModel,
  flows,
  type HostObject,
  innerNameOf,
  type Node,
  noFacts,
  type Outcome,
  Problems,
  type Request,
  render,
} from "nucleon/internal";
import { afterEach, expect, test, vi } from "vitest";
import { DRIVER_OF } from "../../../src/engine/drivers.ts";
import { HostCache } from "../../../src/engine/host-cache.ts";
import { Rendering } from "../../../src/engine/rendering.ts";
import { randomCloud } from "../../e2e/support/random-cloud.ts";
import { engine } from "../support/cloud.ts";
import { FakeNode, fileWork } from "../support/fake-host/node.ts";
import { seeded } from "../support/mangle.ts";
import { EDITS, type Event, histories, isSound } from "./histories.ts";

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

  /** Looks for the canary flow, as the loop does between passes. */
  async poll(): Promise<void> {
    if (this.host.snapshot().bridges["br-int"].flows.some((flow) => flow.includes(`table=${CANARY_TABLE},`))) return;
    this.remembers = "rendering";
    await this.pass();
  }

  /** Runs the work again after a fault, and then retries what that has had set aside, each when its time has come. */
  async retry(work: Partial<Request>): Promise<void> {
    let { retryAt } = await this.pass(work);
    for (let tries = 0; retryAt && tries < 10; tries++) {
      vi.setSystemTime(retryAt);
      ({ retryAt } = await this.pass());
    }
  }
}

afterEach(() => vi.useRealTimers());

/** All that a rendering holds. A probe's object also has the clouds that it was rendered from. */
const contentsOf = ({ node, desired }) => ({
  objects: Object.keys(DRIVER_OF).flatMap((kind) => desired.all(kind).map(({ clouds: _, ...object }) => object)),
  allocations: node.allocator.result,
});

/** Holds a pass's rendering against one from scratch, which starts from the numbers that were stored before. */
function expectWholeRendering(daemon: Daemon, outcome: Outcome, stored: object): void {
  const { model, config, facts, context } = outcome.node;
  // A pass that makes or removes a patch pair renders again, from the numbers of its first rendering.
  const hasPatched = outcome.hostChanges.some(
    ({ id, action }) => action !== "update" && innerNameOf(id.split("/").at(-1)),
  );
  const allocations = hasPatched ? model.allocations : stored;
  const problems = new Problems();
  const { starting, handsOver, advance } = context;
  const run = { starting, handsOver, advance };
  const node = daemon.engine.nodeOf({ model: { ...model, allocations }, config }, facts, problems, run);
  expect(contentsOf(outcome)).toEqual(contentsOf({ node, desired: render(daemon.engine.features, node) }));
  expect(outcome.warnings).toEqual(expect.arrayContaining(problems.warnings));
}

async function live(events: Event[]): Promise<void> {
  const [daemon, twin] = [new Daemon(), new FakeNode()];
  for (const { cloud, act, tamper, losesFlows, failsAt } of events) {
    for (const node of [daemon, twin]) (act ?? tamper)?.(node.host);
    if (losesFlows) for (const node of [daemon, twin]) node.host.switch.restart();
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
    if (hasFailed) await daemon.retry(full instanceof Error ? {} : work());
    else if (full instanceof Error) expect(outcome.message).toBe(full.message);
    else {
      if (outcome instanceof Error) throw outcome;
      expectWholeRendering(daemon, outcome, allocations);
      expect(outcome.warnings.toSorted()).toEqual(full.warnings.toSorted());
    }
    if (full instanceof Error) await Promise.all([daemon.pass(), twin.change({ tolerant: true })]);
    await daemon.poll();
    expect(await daemon.drift()).toEqual([]);
    expect(daemon.store.model()).toEqual(twin.store.model());
    expect(daemon.host.snapshot()).toEqual(twin.host.snapshot());
  }
}

test.each(Object.keys(EDITS))("the edit %s is not always a mistake", (name) => {
  const isTaken = (cloud: object, number: number): boolean => {
    const edited = structuredClone(cloud);
    EDITS[name](edited, number, number);
    return JSON.stringify(edited) !== JSON.stringify(cloud) && isSound(edited);
  };
  expect(fc.sample(randomCloud, { seed: 1, numRuns: 40 }).some(isTaken)).toBe(true);
});

test("after any edits, plugs and faults, the host is what full passes make it", { timeout: 3_600_000 }, async () => {
  await fc.assert(fc.asyncProperty(histories, live), { ...seeded(10), endOnFailure: true });
});

/** The fake host has no server, so this renders alone: as each server's agents would, had they been sent these clouds. */
function renderUnder(server: string, events: Event[]): void {
  const config = { flags: [{ key: "host", value: "n1", where: () => "--host" }] };
  const facts = noFacts();
  let [stored, allocations, rendering] = [emptyModel(), {}, new Rendering(engine.features)];
  for (const { cloud } of events.filter((event) => event.cloud)) {
    const work = fileWork(cloud);
    const proposal = engine.propose(stored, { ...work, config }, work.problems);
    if (work.problems.errors.length > 0) continue;
    stored = proposal.model;
    const model = { ...stored, allocations, serverDriven: true, server };
    const [followed, whole] = [0, 1].map(() => engine.nodeOf({ ...proposal, model }, facts, new Problems()));
    if (!rendering.canFollow(followed)) rendering = new Rendering(engine.features);
    rendering.update(followed);
    expect(contentsOf(rendering)).toEqual(contentsOf({ node: whole, desired: render(engine.features, whole) }));
    expect(new Set(followed.context.problems.warnings)).toEqual(new Set(whole.context.problems.warnings));
    allocations = rendering.node.allocator.result;
  }
}

test("under a server, a rendering that follows any edits is the one from scratch", { timeout: 3_600_000 }, () => {
  fc.assert(fc.property(fc.constantFrom("nucleon", "neutron"), histories, renderUnder), {
    ...seeded(10),
    endOnFailure: true,
  });
});

const describing = (...objects: HostObject[]) => ({ features: [{ name: "test", render: () => objects }] });
const oneNetwork = () => fileWork({ networks: [{ name: "web" }] });

test("rules wait for their namespace, with a warning in every pass, and are written when it comes", async () => {
  const set = { netns: "theirs", wrap: "test", owner: "rule set test" };
  const daemon = new Daemon(describing(...chains(set, 4, "filter", { INPUT: ["-j DROP"] })));
  for (const work of [oneNetwork(), {}, {}])
    expect((await daemon.pass(work)).warnings).toEqual([expect.stringContaining("waits for the namespace theirs")]);
  daemon.host.kernel.change(undefined, "netns add theirs");
  expect((await daemon.pass()).warnings).toEqual([]);
  expect(daemon.host.kernel.namespace("theirs").iptables[4].save()).toContain("-A test-INPUT -j DROP");
});

test("a frame goes out in every pass until its flow is there, and is then no longer looked at", async () => {
  const frame = {
    kind: "frame",
    bridge: "br-int",
    port: "vm",
    bytes: "00".repeat(60),
    untilFlow: "table=200",
  } as const;
  const daemon = new Daemon({ ...describing(frame), vms: ["vm"] });
  const commandsOfPass = async (): Promise<string> => {
    daemon.host.calls.length = 0;
    await daemon.pass();
    return daemon.host.calls.map(({ argv, input }) => `${argv.join(" ")} ${input}`).join("\n");
  };
  await daemon.pass(oneNetwork());
  for (let pass = 0; pass < 2; pass++) expect(await commandsOfPass()).toContain(frame.bytes);
  daemon.host.switch.ofctl(["add-flows", "br-int", "-"], "add table=200,priority=1,actions=drop\n", undefined);
  expect(await commandsOfPass()).not.toContain(frame.bytes);
  expect(await commandsOfPass()).not.toContain(frame.untilFlow);
});

test("a pass that has to dump a bridge does not take its change in again as it reads back", async () => {
  const dropTo = (address: string): HostObject =>
    flows("br-int", "test", [{ table: 200, priority: 1, match: `ip,nw_dst=${address}`, actions: "drop" }]);
  let objects = [dropTo("10.0.0.1"), dropTo("10.0.0.1/32")];
  const daemon = new Daemon({ features: [{ name: "test", render: () => objects }] });
  await daemon.pass(oneNetwork());
  objects = [dropTo("10.0.0.1"), ...chains({ wrap: "test", owner: "test" }, 4, "filter", { INPUT: ["-j DROP"] })];
  expect((await daemon.pass()).hostChanges.map(({ kind }) => kind)).toContain("chain");
  expect(await daemon.drift()).toEqual([]);
});

test("a feature that is no part gets the cloud as plain data, and another object once it has changed", async () => {
  const seen: Node["cloud"][] = [];
  const render = (node: Node): HostObject[] => {
    seen.push(node.cloud);
    return [];
  };
  const daemon = new Daemon({ features: [{ name: "test", render }] });
  for (const name of ["web", "db"]) await daemon.pass(fileWork({ networks: [{ name }] }));
  expect(seen.map(({ networks }) => networks[0].name)).toEqual(["web", "db"]);
  expect(structuredClone(seen[1])).toEqual(daemon.store.model().cloud);
});

test("a pass that finds one bridge's flows lost refills every bridge, since the canary is back after it", async () => {
  const config = { ovs: { bridge_mappings: "physnet1:br-ex" } };
  const daemon = new Daemon();
  await daemon.pass(fileWork({ config, networks: [{ name: "web" }] }));
  await daemon.pass();
  daemon.host.switch.restart();
  await daemon.pass(fileWork({ config, networks: [{ name: "web" }, { name: "db" }] }));
  expect(daemon.host.switch.ofctl(["dump-flows", "br-ex"], "", undefined)).not.toBe("");
  expect(await daemon.drift()).toEqual([]);
});
