import { expect, test } from "vitest";
import { usageSince } from "../../../../plugins/rpc/agents/meter-reports.ts";

const count = (packets: number) => ({ packets, bytes: packets * 100 });

/** Each project's packets in one report after another. A router's project is its first letter. */
function reports(...readings: { routers: Record<string, number>; earlier?: number; missing?: string[] }[]) {
  let mark = { time: 0, routers: {}, earlier: count(0) };
  return readings.map(({ routers, earlier = 0, missing = [] }) => {
    const reading = {
      label: { id: "label", name: "", source: "server" as const, shared: true },
      ...count(Object.values(routers).reduce((sum, packets) => sum + packets, earlier)),
      routers: Object.entries(routers).map(([id, packets]) => ({ id, name: id, ...count(packets) })),
      missing,
    };
    const { usage, next } = usageSince(mark, reading, (id) => id[0]);
    mark = { ...mark, ...next };
    return Object.fromEntries([...usage].map(([project, { packets }]) => [project, packets]));
  });
}

test("a shared label is told for each project", () => {
  expect(reports({ routers: { a1: 5, a2: 1, b1: 2 } }, { routers: { a1: 9, a2: 1, b1: 2 } })).toEqual([
    { a: 6, b: 2 },
    { a: 4, b: 0 },
  ]);
});

test("a counter that began again counts from nothing, and one that could not be read does not", () => {
  expect(reports({ routers: { a: 50 } }, { routers: { a: 3 } })).toEqual([{ a: 50 }, { a: 3 }]);
  expect(
    reports({ routers: { a: 50, b: 1 } }, { routers: { a: 0, b: 2 }, missing: ["a"] }, { routers: { a: 53, b: 2 } }),
  ).toEqual([
    { a: 50, b: 1 },
    { a: 0, b: 1 },
    { a: 3, b: 0 },
  ]);
});

test("a router's last packets are told once after it has left", () => {
  const after = { routers: { b: 1 }, earlier: 12 };
  expect(reports({ routers: { a: 10, b: 1 } }, after, after)).toEqual([{ a: 10, b: 1 }, { a: 2, b: 0 }, { b: 0 }]);
});
