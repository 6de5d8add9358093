import type { Rows, Table } from "../storage/tables.ts";
import type { Transaction, Versions } from "../storage/transaction.ts";
import { latestOf } from "./notifications.ts";

export interface Move {
  resource: "router" | "network";
  id: string;
  name: string;
  /** Hosts. `to` is null for work that no agent has taken. */
  from: string;
  to: string | null;
}

export const describeMove = ({ resource, name, from, to }: Move): string =>
  `${resource === "router" ? "router" : "DHCP of network"} ${name} ${to ? `moved from ${from} to ${to}` : `left ${from}`}`;

/** The routers and networks that a transaction has taken off an agent, whoever asked for it. */
export async function movesIn(db: Transaction): Promise<Move[]> {
  const changes = <T extends Table>(table: T) => db.changes(table) as Versions<Rows[T]>[];
  const hostOf = async (id: string | null | undefined): Promise<string | null> =>
    (
      (await db.find("agents", id ?? null)) ??
      changes("agents")
        .map(latestOf)
        .find((agent) => agent.id === id)
    )?.host ?? null;
  const moves: Move[] = [];
  const add = async (resource: Move["resource"], row: Rows["routers" | "networks"], from: string, to?: string | null) =>
    moves.push({
      resource,
      id: row.id,
      name: row.name || row.id,
      from: (await hostOf(from)) ?? from,
      to: await hostOf(to),
    });

  for (const { before, after } of changes("routers"))
    if (before?.agent_id && after && after.agent_id !== before.agent_id)
      await add("router", after, before.agent_id, after.agent_id);
  const bindings = Map.groupBy(changes("dhcp_bindings"), (change) => latestOf(change).network_id);
  for (const [id, list] of bindings) {
    const arrivals = list.flatMap(({ before, after }) => (before ? [] : (after ?? [])));
    for (const { before, after } of list) {
      const network = before && !after && (await db.find("networks", id));
      if (network) await add("network", network, before.agent_id, arrivals.shift()?.agent_id);
    }
  }
  return moves;
}
