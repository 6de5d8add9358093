import { expect, onTestFinished, test, vi } from "vitest";
import { agentsOf, routed, versioned } from "../rpc/server.ts";

const helper = (id: string, protocol: string, port: number, name: string) => ({
  id,
  router_id: "router",
  protocol,
  port,
  helper: name,
});
const idsOf = ({ cloud }) => cloud.conntrack_helpers.map(({ id }) => id);

async function agentsWith(rows: object[]) {
  const base = routed();
  const ConntrackHelper = vi.fn(() => rows.map((row) => versioned("ConntrackHelper", row)));
  const sync_routers = () => [{ ...base.sync_routers[0], conntrack_helpers: rows }];
  const agents = await agentsOf({ ...base, sync_routers, ConntrackHelper });
  onTestFinished(() => agents.agentSet.stop());
  const push = (event_type: string, row: object) =>
    agents.send("neutron-vo-ConntrackHelper-1.0", "push", {
      resource_list: [versioned("ConntrackHelper", row)],
      event_type,
    });
  return { ...agents, push, pulls: ConntrackHelper };
}

test("a router without helpers costs no call, and pushes bring one and take it away", async () => {
  const rows: object[] = [];
  const { pulls, push, pass } = await agentsWith(rows);
  expect(pulls).not.toHaveBeenCalled();
  rows.push(helper("ftp", "tcp", 21, "ftp"));
  await push("created", rows[0]);
  expect(idsOf(await pass())).toEqual(["ftp"]);
  // Neutron may push a deletion before it commits.
  await push("deleted", rows[0]);
  expect(idsOf(await pass())).toEqual([]);
});

test("what only Neutron accepts is left out and named, and the router keeps the rest", async () => {
  const { first } = await agentsWith([
    helper("a", "tcp", 21, "ftp"),
    helper("b", "tcp", 21, "sip"),
    helper("c", "tcp", 10080, "amanda"),
    helper("d", "sctp", 5060, "sip"),
  ]);
  expect(idsOf(first)).toEqual(["a"]);
  expect(first.desired.hasNamespace("qrouter-router")).toBe(true);
  expect(first.warnings).toEqual(["b", "c", "d"].map((id) => expect.stringContaining(`helper ${id}: it is left out`)));
});
