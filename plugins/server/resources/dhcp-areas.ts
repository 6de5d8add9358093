import { isRouted } from "nucleon/internal";
import type { Context } from "../api/types.ts";
import type { Agent } from "../storage/tables.ts";
import { subnetsAt } from "./routed-networks.ts";

/**
 * The parts of a network that each need their own DHCP servers, as the agents that could serve them: a routed network's
 * segments, or else the whole. There are none without a DHCP subnet.
 */
export async function dhcpAreas({ db }: Context, network_id: string, agents: readonly Agent[]): Promise<Agent[][]> {
  const subnets = await db.all("subnets", { network_id });
  if (!isRouted(subnets)) return subnets.some(({ enable_dhcp }) => enable_dhcp) ? [[...agents]] : [];
  const segments = await Array.fromAsync(
    agents,
    async ({ host }) => (await subnetsAt(db, host, subnets)).find(({ enable_dhcp }) => enable_dhcp)?.segment_id,
  );
  return [...Map.groupBy(agents, (_, index) => segments[index])].flatMap(([segment, area]) => (segment ? [area] : []));
}
