// Schedules HA routers. VRRP elects the active host, so nothing here moves a router off a dead or a drained agent.
import { sql } from "kysely";
import { opt } from "nucleon/internal";
import type { Context } from "../api/types.ts";
import type { Agent, Router } from "../storage/tables.ts";
import { carriersAmong, carriersOf, haBindingsOf } from "./ha-bindings.ts";
import { AgentType, canCarry, isDrained, liveAgents } from "./liveness.ts";
import { settlePorts } from "./router-ports.ts";

const isFit = (agent: Agent, router: Router): boolean => agent.admin_state_up && canCarry(agent, router);
const isAmong = (agents: readonly Agent[], { id }: Agent): boolean => agents.some((agent) => agent.id === id);

/** Sorts agents by how many HA routers they carry, or first by how many prefer them. Drained ones come last. */
async function byLoad({ db }: Context, agents: readonly Agent[], first: "carried" | "preferred"): Promise<Agent[]> {
  if (agents.length < 2) return [...agents];
  const counts = await db.query
    .selectFrom("ha_bindings")
    .select([
      "agent_id",
      sql<number>`cast(count(*) as integer)`.as("carried"),
      sql<number>`cast(count(case when ordinal = 0 then 1 end) as integer)`.as("preferred"),
    ])
    .groupBy("agent_id")
    .execute();
  const loadOf = ({ id }: Agent, kind: typeof first): number => counts.find((row) => row.agent_id === id)?.[kind] ?? 0;
  return agents.toSorted(
    (a, b) =>
      Number(isDrained(a)) - Number(isDrained(b)) ||
      loadOf(a, first) - loadOf(b, first) ||
      loadOf(a, "carried") - loadOf(b, "carried"),
  );
}

/** Binds an HA router to exactly these agents, the preferred one first. Its ports stay with the active one. */
export async function bindHaRouter(context: Context, router: Router, agents: readonly Agent[]): Promise<void> {
  const { db } = context;
  const bindings = await haBindingsOf(db, router.id);
  const kept = bindings.filter(({ agent_id }) => agents.some(({ id }) => id === agent_id));
  for (const binding of bindings) if (!kept.includes(binding)) await db.delete("ha_bindings", binding);
  for (const [ordinal, { id: agent_id }] of agents.entries()) {
    const binding = kept.find((one) => one.agent_id === agent_id);
    const id = `${router.id}/${agent_id}`;
    if (binding) await db.update("ha_bindings", binding, { ordinal });
    else await db.insert("ha_bindings", { id, router_id: router.id, agent_id, ordinal, state: "standby" });
  }
  const active =
    kept.find(({ agent_id }) => agent_id === router.agent_id) ?? kept.find(({ state }) => state === "active");
  const agent_id = active?.agent_id ?? agents[0]?.id ?? null;
  const status = agent_id && router.status === "DOWN" ? "ACTIVE" : undefined;
  await settlePorts(context, await db.update("routers", router, { agent_id, status }));
}

/** Keeps the agents' order. If the preferred one has left, the active one takes its place, or else the least preferred. */
async function withPreferred(context: Context, router: Router, agents: readonly Agent[]): Promise<Agent[]> {
  const bindings = await haBindingsOf(context.db, router.id);
  const bound = (agentId: string | undefined): Agent | undefined => agents.find(({ id }) => id === agentId);
  const active = bindings.find(({ state, agent_id }) => state === "active" && bound(agent_id));
  const first =
    bound(bindings[0]?.agent_id) ?? bound(active?.agent_id) ?? (await byLoad(context, agents, "preferred"))[0];
  return first ? [first, ...agents.filter((agent) => agent !== first)] : [];
}

/** How many more agents the router should have. An admin may have given it more than the most. */
const roomOf = ({ config }: Context, carriers: readonly Agent[]): number =>
  Math.max((config.get(opt.maxL3Agents) || Number.POSITIVE_INFINITY) - carriers.length, 0);

/** The agent that a router with no bindings prefers. One that has just become HA stays where it was, if it can or must. */
async function firstAgentFor(context: Context, router: Router, able: readonly Agent[]): Promise<Agent[]> {
  const open = able.filter((agent) => !isDrained(agent));
  const present = await context.db.find("agents", router.agent_id);
  if (present && isFit(present, router) && (open.length === 0 || isAmong(open, present))) return [present];
  return (await byLoad(context, open, "preferred")).slice(0, 1);
}

/** Takes an HA router off the agents that cannot carry it, and gives it more until it has its number. */
export async function scheduleHaRouter(context: Context, router: Router): Promise<void> {
  const able = (await liveAgents(context, AgentType.L3)).filter((agent) => canCarry(agent, router));
  const present = await carriersOf(context.db, router);
  const fit = present.filter((agent) => isFit(agent, router));
  // Choose among those that stay: a host that is new to a router and preferred would claim it from the active one.
  const agents = await (fit.length > 0 ? withPreferred(context, router, fit) : firstAgentFor(context, router, able));
  const others = agents.length > 0 ? able.filter((agent) => !isAmong(agents, agent)) : [];
  agents.push(...(await byLoad(context, others, "carried")).slice(0, roomOf(context, agents)));
  await bindHaRouter(context, router, agents);
  if (present.length > 0 && agents.length === 0) await context.db.update("routers", router, { status: "DOWN" });
}

/** Schedules the HA routers that are on an unfit agent, or that are short of one that could take them. */
export async function scheduleHaRouters(context: Context): Promise<void> {
  const routers = await context.db.all("routers", { ha: true });
  if (routers.length === 0) return;
  const [carriers, live] = [await carriersAmong(context.db, routers), await liveAgents(context, AgentType.L3)];
  for (const router of routers) {
    const present = carriers(router);
    const canGrow =
      roomOf(context, present) > 0 && live.some((agent) => canCarry(agent, router) && !isAmong(present, agent));
    if (canGrow || present.some((agent) => !isFit(agent, router))) await scheduleHaRouter(context, router);
  }
}

export async function addHaAgent(context: Context, router: Router, agent: Agent): Promise<void> {
  const present = await carriersOf(context.db, router);
  if (!isAmong(present, agent)) await bindHaRouter(context, router, [...present, agent]);
}

export async function removeHaAgent(context: Context, router: Router, agent: Agent): Promise<void> {
  const others = (await carriersOf(context.db, router)).filter(({ id }) => id !== agent.id);
  await bindHaRouter(context, router, await withPreferred(context, router, others));
}
