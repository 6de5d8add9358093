import { CommandError, Log, Loop, NucleonError, type Work } from "nucleon/internal";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { edited, example, NEW_MAC, namespaceOf } from "../engine/clouds.ts";
import { FakeNode, fileWork } from "../support/fake-host/node.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** Lets this much time go by, and the passes that it brings end. */
const after = (ms: number) => vi.advanceTimersByTimeAsync(ms);

/** A running loop, as `apply --watch` has. The fake host sends no events, so the loop polls it each second. */
async function watching(cloud: object = example(), node = new FakeNode()) {
  const log = new Log(false);
  const lines: string[] = [];
  vi.spyOn(log as never, "write").mockImplementation((level, message) => lines.push(`${level}: ${message}`));
  const loop = new Loop(node.engine, () => node.config, log);
  const pending: Work[] = [fileWork(cloud)];
  const stop = new AbortController();
  const ended = loop.run({ next: () => pending.pop() }, stop.signal).catch((error) => error);
  onTestFinished(async () => {
    stop.abort();
    await ended;
  });
  await after(0);
  const submit = (next: object): Promise<unknown> => {
    pending.push(fileWork(next));
    loop.wake("the file changed");
    return after(0);
  };
  const reasons = () => lines.flatMap((line) => /^info: converged .*\((.*)\)$/.exec(line)?.[1] ?? []);
  const problems = () => [...loop.health.problems.keys()];
  return { node, host: node.host, loop, lines, reasons, problems, submit, stop, ended };
}

test("an idle node gets one pass, and keeps what it has when the loop stops", async () => {
  const { node, host, loop, reasons, problems, stop, ended } = await watching();
  const converged = host.snapshot();
  await after(10_000);
  expect([loop.health.passes, reasons(), problems()]).toEqual([1, ["start"], []]);
  stop.abort();
  expect(await ended).toBeUndefined();
  expect([host.snapshot(), await node.drift()]).toEqual([converged, []]);
});

test("a VM that is plugged in is wired in", async () => {
  const { host, reasons } = await watching();
  host.plug("web1");
  await after(1000);
  expect(reasons()).toEqual(["start", "the switch changed"]);
  expect(host.snapshot().bridges["br-int"].ports.web1[0]).toHaveProperty("tag");
});

test("all that asks for a pass during one is served by the next", async () => {
  const { node, loop, submit } = await watching();
  const gate = Promise.withResolvers<void>();
  node.at(1, () => gate.promise);
  await submit(edited());
  for (const reason of ["one", "two", "three"]) loop.wake(reason);
  gate.resolve();
  await after(0);
  expect(loop.health.passes).toBe(3);
});

test("a switch that has lost its flows gets them first, and the namespaces are compared after that", async () => {
  const { node, host, reasons, problems } = await watching();
  const converged = host.snapshot();
  host.switch.restart();
  host.kernel.change(namespaceOf(node, "edge"), "route del 0.0.0.0/0");
  host.calls.length = 0;
  await after(1000);
  expect(reasons()).toEqual(["start", "the switch lost its flows", "after the switch's restart"]);
  const lastBundle = host.calls.findLastIndex(({ argv }) => argv.includes("add-flows"));
  expect(host.calls.findIndex(({ netns }) => netns)).toBeGreaterThan(lastBundle);
  expect([host.snapshot(), problems()]).toEqual([converged, []]);
});

test("drift inside a namespace is repaired at the drift check", async () => {
  const cloud = example();
  cloud.config.agent.drift_check_interval = 5;
  const { node, host, reasons } = await watching(cloud);
  host.kernel.change(namespaceOf(node, "edge"), "route del 0.0.0.0/0");
  await after(4000);
  expect(await node.drift()).toMatchObject([{ kind: "route" }]);
  await after(1000);
  expect([await node.drift(), reasons()]).toEqual([[], ["start", "drift check"]]);
});

test("a failing pass is retried with backoff, is logged once, and keeps its work", async () => {
  const { node, host, lines, problems, submit } = await watching();
  const attempts: number[] = [];
  const start = Date.now();
  host.before = ({ argv }) => {
    attempts.push(Date.now() - start);
    throw new CommandError(argv, "out of memory");
  };
  await submit(edited());
  await after(120_000);
  const delays = attempts.slice(1).map((time, index) => time - attempts[index]);
  expect(delays).toEqual([50, 100, 200, 400, 800, 1600, 3200, 6400, 12_800, 25_600, 30_000, 30_000]);
  expect([lines.filter((line) => line.startsWith("error")).length, problems()]).toEqual([1, ["host"]]);
  host.before = () => {};
  await after(30_000);
  expect([host.kernel.namespaces.has(namespaceOf(node, "inner")), problems()]).toEqual([true, []]);
});

test("a switch that is down at the start is tried twice a second", async () => {
  const node = new FakeNode();
  node.host.switch.running = false;
  const { problems } = await watching(example(), node);
  await after(5000);
  expect(problems()).toEqual(["host"]);
  node.host.switch.restart();
  await after(500);
  expect(problems()).toEqual([]);
});

test("a namespace that the host refuses is retried, and leaves the node healthy", async () => {
  const { node, host, loop, problems, submit } = await watching();
  host.refuses = /^address replace 10\.0\.3\.1\//;
  await submit(edited());
  expect([loop.health.failingNamespaces, problems()]).toEqual([1, []]);
  host.refuses = undefined;
  await after(50);
  expect([loop.health.failingNamespaces, await node.drift()]).toEqual([0, []]);
});

test("a resource that is set aside is tried again when its time has come", async () => {
  const { host, loop, problems, submit } = await watching();
  host.plug("web1");
  host.refuses = new RegExp(`^add .*${NEW_MAC}`);
  await submit(edited());
  expect([loop.health.setAside, problems()]).toEqual([1, []]);
  host.refuses = undefined;
  await after(1000);
  expect(loop.health.setAside).toBe(0);
});

const BAD = { networks: [{ name: "web", mtu: "big" }] };

test("bad input is dropped, and the last good state stays until good input comes", async () => {
  const { host, lines, problems, submit } = await watching();
  const converged = host.snapshot();
  await submit(BAD);
  expect([host.snapshot(), problems()]).toEqual([converged, ["input"]]);
  expect(lines.at(-1)).toMatch(/^error: keeping the last good state: .*mtu/);
  await submit(edited());
  expect(problems()).toEqual([]);
});

test("bad input ends a loop that has no good state to keep", async () => {
  const { ended } = await watching(BAD);
  expect(await ended).toMatchObject({ code: "invalid-input" });
});

test("work that cannot be stored is held, and VMs are wired in meanwhile", async () => {
  const { node, host, problems, submit } = await watching();
  const full = vi.spyOn(node.store, "replace").mockImplementation(() => {
    throw new NucleonError("state-unusable", "no space left");
  });
  await submit(edited());
  host.plug("web1");
  await after(1000);
  expect(host.snapshot().bridges["br-int"].ports.web1[0]).toHaveProperty("tag");
  expect([node.store.model().cloud.routers.length, problems()]).toEqual([1, ["disk"]]);
  full.mockRestore();
  await after(3000);
  expect([host.kernel.namespaces.has(namespaceOf(node, "inner")), problems()]).toEqual([true, []]);
});
