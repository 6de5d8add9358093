import { as, CommandError, Engine, Log, Loop, NucleonError, option, part, Store, type Work } from "nucleon/internal";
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

const SECRET = option("secretive.word", as.text, "", "A secret.", { secret: true });
const dumpsOf = (host) => host.calls.filter(({ argv }) => argv.includes("dump-flows")).length;

test("a pass sends only the flows that have changed, and dumps none", async () => {
  const { node, host, submit } = await watching();
  host.calls.length = 0;
  host.plug("web1");
  await after(1000);
  const cloud = example();
  cloud.ports[0].mac_address = NEW_MAC;
  await submit(cloud);
  const bundles = host.calls.filter(({ argv }) => argv.includes("add-flows")).map(({ input }) => input);
  expect([bundles.length, dumpsOf(host)]).toEqual([2, 0]);
  expect(
    bundles[1]
      .trim()
      .split("\n")
      .filter((line) => !/fa:16:3e:00:01|fe80:/.test(line)),
  ).toEqual([]);
  expect(await node.drift()).toEqual([]);
});

test("a part is rendered only when what it read has changed, and any other feature in every pass", async () => {
  const renderRouter = vi.fn(() => []);
  const router = part(renderRouter);
  const inParts = { name: "parts", render: (node) => node.cloud.routers.flatMap((one) => router(node, one)) };
  const whole = { name: "whole", render: vi.fn(() => []) };
  const { host, loop, submit } = await watching(example(), new FakeNode({ features: [inParts, whole] }));
  host.plug("web1");
  await after(1000);
  await submit(edited());
  const rendered = () => renderRouter.mock.calls.map(([, { name }]) => name);
  expect([rendered(), whole.render.mock.calls.length]).toEqual([["edge", "edge", "inner"], 3]);
  loop.reload();
  await after(0);
  expect(rendered().slice(3)).toEqual(["edge", "inner"]);
});

test("a secret that is given by a flag, and so is not stored, does not make the second pass a full one", async () => {
  const node = new FakeNode({ features: [{ name: "secretive", options: [SECRET], render: () => [] }] });
  node.config.flags.push({ key: SECRET.key, value: "hush", where: () => "--set" });
  const { host } = await watching(example(), node);
  host.calls.length = 0;
  host.plug("web1");
  await after(1000);
  expect([host.snapshot().bridges["br-int"].ports.web1[0].tag, dumpsOf(host)]).toEqual([expect.any(String), 0]);
});

test("a pass compares in full after a command has held the node, even one that stored nothing", async () => {
  const { node, host } = await watching();
  const other = new Engine(new Store(node.store.dir), node.engine.features, () => host);
  await other.change({ config: node.config });
  host.calls.length = 0;
  host.plug("web1");
  await after(1000);
  expect(dumpsOf(host)).toBeGreaterThan(0);
});

test("a pass compares in full after one that could not write the ledger", async () => {
  const { node, host } = await watching();
  const full = vi.spyOn(node.store, "writeLedger").mockImplementation(() => {
    throw new NucleonError("state-unusable", "no space left");
  });
  host.plug("web1");
  await after(1000);
  full.mockRestore();
  host.calls.length = 0;
  host.unplug("web1");
  await after(1000);
  expect(dumpsOf(host)).toBeGreaterThan(0);
});

test("two resources of one name have a cookie each", async () => {
  const cloud = example();
  for (const [index, port] of cloud.ports.slice(0, 2).entries())
    Object.assign(port, { id: `${index}0000000-0000-4000-8000-000000000000`, name: "twin", "binding:host_id": "n1" });
  cloud.floatingips = [];
  const { host } = await watching(cloud);
  const cookies = [];
  for (const { id } of cloud.ports.slice(0, 2)) {
    host.plug(id);
    await after(1000);
    const { input } = host.calls.findLast(({ argv }) => argv.includes("add-flows"));
    cookies.push(/cookie=(\w+),table=0,priority=9,/.exec(input)[1]);
  }
  expect(cookies[0]).not.toBe(cookies[1]);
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
