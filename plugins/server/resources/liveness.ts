import type { Config } from "nucleon/internal";
import type { Context } from "../api/types.ts";
import { serverOpt } from "../options.ts";
import type { Agent } from "../storage/tables.ts";

export const AgentType = {
  OVS: "Open vSwitch agent",
  DHCP: "DHCP agent",
  L3: "L3 agent",
  METERING: "Metering agent",
} as const;

export const isAlive = (config: Config, { heartbeat_timestamp }: Agent): boolean =>
  Date.now() - Date.parse(heartbeat_timestamp) < config.get(serverOpt.agentDownTime) * 1000;

/** The agents that can take on new work. */
export const availableAgents = async ({ db, config }: Context, agent_type: string): Promise<Agent[]> =>
  (await db.all("agents", { agent_type, admin_state_up: true })).filter((agent) => isAlive(config, agent));
