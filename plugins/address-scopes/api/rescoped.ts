import { isRouterPort, unique } from "nucleon/internal";
import type { Context } from "../../server/sdk.ts";

/** The routers whose subnets this write may have moved to another scope: with their pool, or into another pool. */
export async function rescopedRouters({ db }: Context): Promise<string[]> {
  const pools = db
    .changes("subnetpools")
    .flatMap(({ id, before, after }) =>
      before && after && before.address_scope_id !== after.address_scope_id ? id : [],
    );
  const moved = db
    .changes("subnets")
    .flatMap(({ before, after }) => (before && after && before.subnetpool_id !== after.subnetpool_id ? after : []));
  const subnets = [...moved, ...(pools.length > 0 ? await db.all("subnets", { subnetpool_id: pools }) : [])];
  if (subnets.length === 0) return [];
  const ports = await db.all("ports", { network_id: unique(subnets.map(({ network_id }) => network_id)) });
  return unique(ports.filter(isRouterPort).map(({ device_id }) => device_id));
}
