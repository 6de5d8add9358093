// Giving a node up without taking anything down: another program carries on with its namespaces, ports and chains.
import { rmSync } from "node:fs";
import { ProcessTable, terminate } from "../daemons/processes.ts";
import { NucleonError } from "../errors.ts";
import { AGENT_WRAPS } from "../iptables-manager/objects.ts";
import type { RuleSetRecord } from "../iptables-manager/rule-set.ts";
import { Ledger } from "../model/ledger.ts";
import type { Node } from "../model/node.ts";
import { isOurCookie } from "../ovs-lib/cookies.ts";
import { reachableTables } from "../ovs-lib/flow-dump.ts";
import { MARK, tenureOf } from "../ovs-lib/rows.ts";
import type { HostAccess } from "./host.ts";
import type { Desired } from "./objects.ts";
import { change, type Step } from "./plan.ts";

const MARK_KEY = MARK.split(":")[1];
const UNMARK = ["Bridge", "Port", "Interface"].map((table) => ({
  op: "mutate",
  table,
  where: [],
  mutations: [["external_ids", "delete", ["set", [MARK_KEY, `${MARK_KEY}-before`]]]],
}));

async function planFlows({ ovs }: HostAccess, bridge: string, meters: readonly number[]): Promise<Step> {
  const live = await ovs.dumpFlows(bridge);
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
      for (const id of meters) await ovs.ofctl(["del-meter", bridge, `meter=${id}`]);
    },
  };
}

/** Removes what a successor would neither use nor clear: flows that nothing leads to, daemons that it runs under other files, and marks. */
export async function planDisowning(node: Node, desired: Desired, host: HostAccess, ledger: Ledger): Promise<Step[]> {
  const { bridges, ports } = node.facts.switch;
  const meters = ledger.section<number[]>("meters");
  const flows = await Promise.all(
    [...bridges.values()].filter(tenureOf).map(({ name }) => planFlows(host, name, meters[name] ?? [])),
  );
  const table = new ProcessTable();
  const daemons = desired
    .all("daemon")
    .filter(({ succeeds }) => succeeds)
    .map(({ id, argv, folder, endsSilently }): Step => {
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
  const marks: Step = {
    phase: "prune",
    changes: [...bridges.values(), ...ports.values()]
      .filter(tenureOf)
      .map((row) => change("mark", row.name, tenureOf(row))),
    run: () => host.ovs.transact([UNMARK]),
  };
  return [...flows, ...daemons, marks];
}

/** All that stays nucleon's: the rule sets that commands made. */
export function ledgerAfterDisowning(ledger: Ledger): Ledger {
  const sets = Object.entries(ledger.section<RuleSetRecord>("rule-sets"));
  return new Ledger({ "rule-sets": Object.fromEntries(sets.filter(([, { wrap }]) => !AGENT_WRAPS.includes(wrap))) });
}
