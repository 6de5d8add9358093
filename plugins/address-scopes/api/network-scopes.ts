// A network's scopes, in replies and for the L3 agents.
import type { Family } from "nucleon/internal";
import { type Context, computed, type Notifications, type ResourceHooks } from "../../server/sdk.ts";
import { rescopedRouters } from "./rescoped.ts";

async function scopesOf({ db }: Context, networks: readonly string[]) {
  const rows = await db.query
    .selectFrom("subnets")
    .innerJoin("subnetpools", "subnetpools.id", "subnetpool_id")
    .select(["network_id", "subnets.ip_version", "address_scope_id"])
    .where(db.among("network_id", networks))
    .execute();
  const scopes = new Map(rows.map((row) => [`${row.network_id} ${row.ip_version}`, row.address_scope_id]));
  return (network: string, family: Family): string | null => scopes.get(`${network} ${family}`) ?? null;
}

export const networkHooks: ResourceHooks<"networks"> = {
  attributes: { ipv4_address_scope: computed(), ipv6_address_scope: computed() },
  async compute(context, rows) {
    const scopeOf = await scopesOf(
      context,
      rows.map(({ id }) => id),
    );
    return ({ id }) => ({ ipv4_address_scope: scopeOf(id, 4), ipv6_address_scope: scopeOf(id, 6) });
  },
};

export const portHooks: ResourceHooks<"ports"> = {
  async ofRouterPort(context, { network_id }) {
    const scopeOf = await scopesOf(context, [network_id]);
    return { address_scopes: { 4: scopeOf(network_id, 4), 6: scopeOf(network_id, 6) } };
  },
};

/** Has the routers fetched again whose subnets have changed their scope. */
export async function notifyRescoped(context: Context, out: Notifications): Promise<void> {
  const routers = await rescopedRouters(context);
  if (routers.length > 0) out.toAll("l3_agent", "1.1", "routers_updated", { routers });
}
