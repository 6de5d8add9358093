// Which agents carry a router. An HA router has a binding for each, and its `agent_id` names the active one.
import { sql } from "kysely";
import { indexBy } from "nucleon/internal";
import type { Agent, HaBinding, Router } from "../storage/tables.ts";
import { anyOf, type Condition, is, type Transaction } from "../storage/transaction.ts";

/** The bindings of these routers, each router's preferred one first. */
export const haBindingsOf = async (db: Transaction, router_id: string | readonly string[]): Promise<HaBinding[]> =>
  (await db.all("ha_bindings", { router_id })).sort((a, b) => a.ordinal - b.ordinal);

/** Looks up the agents that carry each of these routers, or its SNAT, the preferred one first. */
export async function carriersAmong(db: Transaction, routers: readonly Router[]): Promise<(router: Router) => Agent[]> {
  const haIds = routers.flatMap(({ id, ha }) => (ha ? id : []));
  const bindings = Map.groupBy(haIds.length > 0 ? await haBindingsOf(db, haIds) : [], ({ router_id }) => router_id);
  const idsOf = ({ id, ha, agent_id }: Router): string[] =>
    ha ? (bindings.get(id) ?? []).map((binding) => binding.agent_id) : agent_id ? [agent_id] : [];
  const agents = indexBy(await db.all("agents", { id: routers.flatMap(idsOf) }), ({ id }) => id);
  return (router) => idsOf(router).flatMap((id) => agents.get(id) ?? []);
}

export const carriersOf = async (db: Transaction, router: Router): Promise<Agent[]> =>
  (await carriersAmong(db, [router]))(router);

/** Matches the routers that an agent carries, as the active host or as a standby. */
export const carriedBy = ({ id }: Agent): Condition =>
  anyOf([is("agent_id", id), sql`id in (select router_id from ha_bindings where agent_id = ${id})`]);
