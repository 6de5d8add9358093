import { expect, test } from "vitest";
import { meterNotifications } from "../../../../plugins/rpc/agents/meter-notifications.ts";
import { MeterReports, usageSince } from "../../../../plugins/rpc/agents/meter-reports.ts";
import { agentOpt } from "../../../../plugins/rpc/agents/options.ts";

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
    const { usages, next } = usageSince(mark, reading, (id) => id[0]);
    mark = { ...mark, ...next };
    const sent = meterNotifications(usages, { host: "n1", time: 1, isGranular: false });
    return Object.fromEntries(sent.map(({ payload }) => [payload.project_id, payload.pkts]));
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

test("a router that counts in another place now is not told twice", () => {
  expect(reports({ routers: { a: 10 } }, { routers: { a: 1 }, earlier: 12 })).toEqual([{ a: 10 }, { a: 3 }]);
});

/** A node with a shared label on three routers, and project a's own on one. Its broker takes `room` more messages. */
function granularNode() {
  const node = { packets: 1, room: Number.POSITIVE_INFINITY, file: undefined, sent: [] };
  const reading = (label: object, ids: string[]) => ({
    label,
    ...count(node.packets * ids.length),
    routers: ids.map((id) => ({ id, name: id, ...count(node.packets) })),
    missing: [],
  });
  const settings = new Map<unknown, unknown>([
    [agentOpt.notificationDrivers, ["messagingv2"]],
    [agentOpt.notificationTopics, ["notifications"]],
    [agentOpt.granularMeters, true],
  ]);
  const notify = async ({ event, payload }) => {
    if (node.room-- <= 0) throw new Error("the broker is away");
    node.sent.push({ event, ...payload });
  };
  const engine = {
    store: {
      read: (_, isValid) => (node.file && isValid(JSON.parse(node.file)) ? JSON.parse(node.file) : undefined),
      write: (_, value) => Object.assign(node, { file: JSON.stringify(value) }),
    },
    inspect: async () => [
      reading({ id: "S", name: "all", shared: true }, ["a1", "a2", "b1"]),
      reading({ id: "O", name: "own", shared: false, project_id: "a" }, ["a1"]),
    ],
  };
  // Each report is that of a new process.
  const report = () =>
    new MeterReports({ config: settings, host: "n1", notifications: { notify } }, engine, true).send((id) => id[0]);
  return Object.assign(node, { report });
}

test("granular_traffic_data gives Neutron's five kinds of notification", async () => {
  const node = granularNode();
  await node.report();
  const shared = { label_id: "S", label_name: "all", label_shared: true };
  const own = { label_id: "O", label_name: "own", label_shared: false };
  const told = node.sent.map(({ event, resource_id, pkts, bytes, time, first_update, last_update, host, ...rest }) => {
    expect([bytes, time, host]).toEqual([pkts * 100, last_update - first_update, "n1"]);
    return [event.replace("l3.meter.", ""), resource_id, pkts, rest];
  });
  expect(told).toEqual([
    ["label", "label-S", 3, { ...shared, project_id: "all" }],
    ["label", "label-O", 1, { ...own, project_id: "a" }],
    ["label_project", "project-a-label-S", 2, { ...shared, project_id: "a" }],
    ["label_project", "project-b-label-S", 1, { ...shared, project_id: "b" }],
    ["label_project", "project-a-label-O", 1, { ...own, project_id: "a" }],
    ["label_router", "router-a1-label-S", 1, { ...shared, project_id: "a", router_id: "a1" }],
    ["label_router", "router-a2-label-S", 1, { ...shared, project_id: "a", router_id: "a2" }],
    ["label_router", "router-b1-label-S", 1, { ...shared, project_id: "b", router_id: "b1" }],
    ["label_router", "router-a1-label-O", 1, { ...own, project_id: "a" }],
    ["router", "router-a1", 2, { project_id: "a", router_id: "a1" }],
    ["router", "router-a2", 1, { project_id: "a", router_id: "a2" }],
    ["router", "router-b1", 1, { project_id: "b", router_id: "b1" }],
    ["project", "project-a", 3, { project_id: "a" }],
    ["project", "project-b", 1, { project_id: "b" }],
  ]);
});

test.each([...Array(14).keys()])(
  "an outage after %i notifications, and a restart, tell each packet once",
  async (room) => {
    const node = Object.assign(granularNode(), { room });
    await expect(node.report()).rejects.toThrow("away");
    node.packets = 3;
    await expect(node.report()).rejects.toThrow("away");
    Object.assign(node, { packets: 7, room: Number.POSITIVE_INFINITY });
    await node.report();
    const kinds = Object.values(Object.groupBy(node.sent, ({ event }) => event));
    expect(kinds.map((sent) => sent.reduce((sum, { pkts }) => sum + pkts, 0))).toEqual(Array(5).fill(4 * 7));
  },
);
