// Which of an HA router's hosts is active, as their agents report it.
import type { Context } from "../api/types.ts";
import type { Agent, HaBinding, Router } from "../storage/tables.ts";
import { carriersOf, haBindingsOf } from "./ha-bindings.ts";
import { isAlive } from "./liveness.ts";
import { settlePorts } from "./router-ports.ts";

/** Stores an agent's states, and binds each router's ports to the host that became active last. */
export async function recordHaStates(
  context: Context,
  agent: Agent,
  states: Readonly<Record<string, HaBinding["state"]>>,
): Promise<void> {
  const { db } = context;
  for (const binding of await db.all("ha_bindings", { agent_id: agent.id, router_id: Object.keys(states) })) {
    const { state, router_id } = await db.update("ha_bindings", binding, { state: states[binding.router_id] });
    const router = await db.get("routers", router_id);
    if (state === "standby" && router.agent_id !== agent.id) continue;
    const active = state === "active" ? agent : await otherActive(context, router);
    if (active && active.id !== router.agent_id)
      await settlePorts(context, await db.update("routers", router, { agent_id: active.id }));
  }
}

/** The host that stayed active when a partition healed. It has no change to report. */
async function otherActive(context: Context, router: Router): Promise<Agent | undefined> {
  const states = await haStatesOf(context, router);
  return (await carriersOf(context.db, router)).find(({ id }) => states.get(id) === "active");
}

/** Each agent's `ha_state`, by id. A dead agent is not shown as active: it is a standby, or unknown if all are dead. */
export async function haStatesOf(
  { db, config }: Context,
  router: Router,
): Promise<Map<string, HaBinding["state"] | "unknown">> {
  const alive = (await carriersOf(db, router)).filter((agent) => isAlive(config, agent)).map(({ id }) => id);
  const ifDead = alive.length > 0 ? "standby" : "unknown";
  return new Map(
    (await haBindingsOf(db, router.id)).map(({ agent_id, state }) => [
      agent_id,
      state === "active" && !alive.includes(agent_id) ? ifDead : state,
    ]),
  );
}
