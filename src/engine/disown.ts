// Disowning gives a node up with nothing taken down: another program carries on with its namespaces, ports and chains.
// These planners remove only what that successor would neither use nor clear.
import { rmSync } from "node:fs";
import { ProcessTable } from "../daemons/process-table.ts";
import { terminate } from "../daemons/processes.ts";
import { NucleonError } from "../errors.ts";
import { change } from "../model/change.ts";
import { isOurCookie } from "../ovs-lib/cookies.ts";
import { reachableTables } from "../ovs-lib/flow-dump.ts";
import { deleteMeter } from "../ovs-lib/requests.ts";
import { DATABASE, MARK, onBridge, ownershipOf } from "../ovs-lib/rows.ts";
import type { PlanContext, Step } from "./plan.ts";

async function disownBridge({ host: { ovs }, ledger }: PlanContext, bridge: string): Promise<Step> {
  const live = await ovs.allFlows(bridge);
  const ours = live.filter(({ cookie }) => isOurCookie(cookie));
  const reachable = reachableTables(live);
  if (ours.some(({ table }) => reachable?.has(table) ?? true))
    throw new NucleonError(
      "in-use",
      `${bridge} still forwards by nucleon's flows`,
      "Start Neutron's Open vSwitch agent, and wait until it has cleaned out stale flows.",
    );
  return {
    phase: "flows",
    changes: ours.map(({ table, match, actions }) =>
      change("flow", `${bridge}/table=${table},${match}`, `actions=${actions}`),
    ),
    run: async () => {
      await ovs.bundle(bridge, [...new Set(ours.map(({ cookie }) => `delete cookie=${cookie}/-1`))]);
      for (const id of ledger.section<number[]>("meters")[bridge] ?? []) await ovs.request(bridge, deleteMeter(id));
    },
  };
}

/** Deletes our flows and their meters. It refuses while a packet can still reach one of those flows. */
export const disownFlows = (context: PlanContext): Promise<Step[]> =>
  Promise.all(
    [...context.facts.switch.bridges.values()].filter(ownershipOf).map(({ name }) => disownBridge(context, name)),
  );

/** Stops the daemons that the successor runs under other files, or not at all. */
export async function disownDaemons({ host, desired }: PlanContext): Promise<Step[]> {
  const table = new ProcessTable();
  return desired
    .all("daemon")
    .filter(({ succeeds, oursAlone }) => succeeds || oursAlone)
    .map(({ id, argv, folder, endsSilently }) => {
      const processes = table.find(argv[0], folder);
      return {
        phase: "stop",
        changes: processes[0] ? [change("daemon", id, `pid ${processes[0].pid}`)] : [],
        run: async () => {
          await terminate(host.exec, processes, endsSilently);
          rmSync(folder, { recursive: true, force: true });
        },
      };
    });
}

/** Deletes the bridges and ports that only our flows use. */
function removeOwnRows({ host, facts, desired }: PlanContext): Step[] {
  const found = <Row>(kind: "bridge" | "switch-port", rows: ReadonlyMap<string, Row>): Row[] =>
    desired.all(kind).flatMap(({ name, oursAlone }) => (oursAlone && rows.get(name)) || []);
  const [bridges, ports] = [found("bridge", facts.switch.bridges), found("switch-port", facts.switch.ports)];
  if (bridges.length + ports.length === 0) return [];
  const operations = [
    ...ports.map(({ bridge, uuid }) => onBridge(bridge, "delete", ["uuid", uuid])),
    ...bridges.map(({ uuid }) => ({
      op: "mutate",
      table: DATABASE,
      where: [],
      mutations: [["bridges", "delete", ["uuid", uuid]]],
    })),
  ];
  const changes = [
    ...ports.map(({ bridge, name, type }) => change("switch-port", `${bridge}/${name}`, type)),
    ...bridges.map(({ name }) => change("bridge", name, name)),
  ];
  return [{ phase: "prune", changes, run: () => host.ovs.transact([operations]) }];
}

/** Removes our ownership marks from OVSDB. They go last, since they say which bridges hold our flows. */
export async function disownRows(context: PlanContext): Promise<Step[]> {
  const { host, facts } = context;
  const { bridges, ports } = facts.switch;
  const marked = [...bridges.values(), ...ports.values()].filter(ownershipOf);
  if (marked.length === 0) return [];
  const key = MARK.split(":")[1];
  const unmark = ["Bridge", "Port", "Interface"].map((table) => ({
    op: "mutate",
    table,
    where: [],
    mutations: [["external_ids", "delete", ["set", [key, `${key}-before`]]]],
  }));
  const changes = marked.map((row) => change("mark", row.name, ownershipOf(row)));
  return [...removeOwnRows(context), { phase: "prune", changes, run: () => host.ovs.transact([unmark]) }];
}
