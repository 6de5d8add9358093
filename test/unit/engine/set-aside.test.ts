import { type Feature, NucleonError } from "nucleon/internal";
import { afterEach, expect, test, vi } from "vitest";
import { FakeNode } from "../support/fake-host/node.ts";
import { edited, example, exampleNode, NEW_MAC, namespaceOf } from "./clouds.ts";

afterEach(() => vi.useRealTimers());

const WEB1_FLOWS = new RegExp(`^add .*${NEW_MAC}`);
const floatingIpsOf = (node: FakeNode) =>
  Object.values(node.host.snapshot().namespaces[namespaceOf(node, "edge")].links)
    .flatMap(({ addresses }) => addresses)
    .filter((cidr) => cidr.endsWith("/32"));

test("a command is undone when the switch refuses one port's flows", async () => {
  const node = await exampleNode();
  const before = node.host.snapshot();
  node.host.refuses = WEB1_FLOWS;
  await expect(node.apply(edited())).rejects.toThrow("The changes were undone.");
  expect(node.host.snapshot()).toEqual(before);
});

test("a daemon sets that port aside, applies the rest, and retries with backoff", async () => {
  vi.useFakeTimers();
  const node = await exampleNode();
  node.host.refuses = WEB1_FLOWS;
  const first = await node.apply(edited(), { tolerant: true });
  expect(first.warnings).toEqual([expect.stringMatching(/^port web1 is set aside: .*Invalid argument/)]);
  expect(floatingIpsOf(node)).toEqual(["203.0.113.21/32"]);
  expect(first.retryAt).toBe(Date.now() + 1000);

  expect(await node.change({ tolerant: true })).toMatchObject({ changed: false, retryAt: first.retryAt });
  vi.advanceTimersByTime(1000);
  expect((await node.change({ tolerant: true })).retryAt).toBe(Date.now() + 2000);

  node.host.refuses = undefined;
  vi.advanceTimersByTime(2000);
  expect(await node.change({ tolerant: true })).toMatchObject({ changed: true, setAside: [], warnings: [] });
  expect(node.host.snapshot().bridges["br-int"].flows).toContainEqual(expect.stringContaining(NEW_MAC));
});

test("a failure inside one namespace stays there, and the next pass mends it", async () => {
  const node = await exampleNode();
  node.host.refuses = /^address replace 10\.0\.3\.1\//;
  const { failures, setAside } = await node.apply(edited(), { tolerant: true });
  expect([failures.map(({ netns }) => netns), setAside]).toEqual([[namespaceOf(node, "inner")], []]);
  expect(floatingIpsOf(node)).toEqual(["203.0.113.21/32"]);
  node.host.refuses = undefined;
  expect(await node.change({ tolerant: true })).toMatchObject({ changed: true, failures: [] });
  expect(await node.drift()).toEqual([]);
});

test("a namespace whose filters failed gets no new address", async () => {
  const node = await exampleNode();
  const refusing = (call) => {
    if (call.argv[0] === "iptables-restore" && call.input.includes("203.0.113.21")) throw new Error("no memory");
  };
  node.host.before = refusing;
  const { failures } = await node.apply(edited(), { tolerant: true });
  expect(failures.map(({ netns }) => netns)).toEqual([namespaceOf(node, "edge")]);
  expect(floatingIpsOf(node)).toEqual(["203.0.113.20/32"]);
});

const crashingOnInner = (error: Error): Feature => ({
  name: "fragile",
  render: ({ cloud }) => {
    if (cloud.routers.some(({ name }) => name === "inner")) throw error;
    return [];
  },
});

test("a resource that crashes a renderer is set aside, but an error raised on purpose fails the pass", async () => {
  const node = new FakeNode({ features: [crashingOnInner(new TypeError("odd"))] });
  await node.apply(example());
  expect((await node.apply(edited(), { tolerant: true })).warnings).toEqual(["router inner is set aside: odd"]);
  expect(node.host.kernel.namespaces.has(namespaceOf(node, "inner"))).toBe(false);

  const meant = new FakeNode({ features: [crashingOnInner(new NucleonError("host-failed", "meant"))] });
  await expect(meant.apply(edited(), { tolerant: true })).rejects.toThrow("meant");
});
