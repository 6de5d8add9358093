// A node reports what it cannot carry out in its agent's `configurations.faults`: a reason for each "collection/id".
import { isRecord } from "nucleon/internal";
import type { Context } from "../api/types.ts";
import type { Agent } from "../storage/tables.ts";
import { isAlive } from "./liveness.ts";

export const faultKeysOf = (agent: Agent | undefined): string[] =>
  isRecord(agent?.configurations.faults) ? Object.keys(agent.configurations.faults) : [];

/** The ids in a collection that a live agent, of one host or of any, has a fault for. */
export async function faultyIds({ db, config }: Context, collection: string, host?: string): Promise<string[]> {
  const agents = await db.all("agents", host === undefined ? {} : { host });
  return agents
    .filter((agent) => isAlive(config, agent))
    .flatMap(faultKeysOf)
    .flatMap((key) => (key.startsWith(`${collection}/`) ? key.slice(collection.length + 1) : []));
}
