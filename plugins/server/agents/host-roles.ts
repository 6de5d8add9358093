// Tells every node which hosts are gateways and which serve DHCP. Both ends of a tunnel must agree on it to run BFD.
import { same } from "nucleon/internal";
import type { Calls } from "../api/types.ts";
import { AgentType, canCarry, isDrained, modeOf } from "../resources/liveness.ts";
import type { Agent } from "../storage/tables.ts";
import { reads } from "./call.ts";
import { endpointOf } from "./l2population.ts";
import { latestOf, type Notifications } from "./notifications.ts";

/** The hosts that have a role. A dead or drained gateway keeps its own, since it still has its HA routers. */
function hostRolesOf(agents: readonly Agent[]): object[] {
  const byHost = [...Map.groupBy(agents, ({ host }) => host)].sort(([a], [b]) => (a < b ? -1 : 1));
  return byHost.flatMap(([host, own]) => {
    const enabled = own.filter((agent) => agent.admin_state_up);
    const dhcp = enabled.find((agent) => agent.agent_type === AgentType.DHCP && !isDrained(agent));
    const l3 = enabled.find((agent) => canCarry(agent, { distributed: false }));
    const roles = [...(dhcp ? ["dhcp"] : []), ...(l3 ? ["l3"] : [])];
    const local_ip = own.map(endpointOf).find(Boolean) ?? null;
    return roles.length > 0 ? [{ host, roles, local_ip, agent_mode: l3 ? modeOf(l3) : null }] : [];
  });
}

export const roleCalls: Calls = {
  get_host_roles: reads({}, async ({ db }) => hostRolesOf(await db.all("agents"))),
};

export function notifyRoles(out: Notifications): void {
  const changes = out.changes("agents");
  if (changes.length === 0) return;
  const changed = new Set(changes.map((change) => latestOf(change).id));
  const former = [...out.agents.filter(({ id }) => !changed.has(id)), ...changes.flatMap(({ before }) => before ?? [])];
  const hosts = new Set(changes.map((change) => latestOf(change).host));
  const rolesThere = (agents: readonly Agent[]): object[] => hostRolesOf(agents.filter(({ host }) => hosts.has(host)));
  if (!same(rolesThere(former), rolesThere(out.agents)))
    out.toSwitches("tunnel-update", "1.0", "host_roles_update", { hosts: hostRolesOf(out.agents) });
}
