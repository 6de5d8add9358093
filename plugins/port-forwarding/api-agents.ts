// The server's side of port forwarding in the agents' protocol, as Neutron speaks it. wire.ts is the agent's side.
import { sql } from "kysely";
import { indexBy, unique } from "nucleon/internal";
import {
  type ApiPlugin,
  allOf,
  type Context,
  type FloatingIp,
  floatingIps,
  latestOf,
  type Notifications,
  pick,
  present,
  pulledRows,
  type ResourceHooks,
  versioned,
} from "../server/sdk.ts";
import type { ForwardingRow } from "./api-table.ts";

/** `former` are floating IPs to use in place of the stored ones. */
async function objectsOf(
  { db }: Context,
  rows: readonly ForwardingRow[],
  former: readonly FloatingIp[] = [],
): Promise<object[]> {
  if (rows.length === 0) return [];
  const stored = await db.all("floatingips", { id: unique(rows.map((row) => row.floatingip_id)) });
  const fips = indexBy([...stored, ...former], ({ id }) => id);
  return rows.map((row) =>
    versioned("PortForwarding", "1.3", {
      ...pick(row, "id", "floatingip_id", "protocol", "external_port", "external_port_range"),
      ...pick(row, "internal_port_id", "internal_ip_address", "internal_port", "internal_port_range"),
      ...pick(fips.get(row.floatingip_id) as FloatingIp, "floating_ip_address", "router_id"),
      description: row.description ?? "",
    }),
  );
}

export const pulls: ApiPlugin["pulls"] = {
  PortForwarding: async (context, filter) =>
    objectsOf(context, await pulledRows(context, "port_forwardings", filter, "floatingip_id", "internal_port_id")),
};

export async function notify(context: Context, out: Notifications): Promise<void> {
  const byEvent = Map.groupBy(out.changes("port_forwardings"), ({ before, after }) =>
    !after ? "deleted" : before ? "updated" : "created",
  );
  for (const [event, changes] of byEvent) {
    // A deleted forwarding names the router that had it, which its floating IP may have lost since.
    const former = event === "deleted" ? out.changes("floatingips").flatMap(({ before }) => before ?? []) : [];
    out.push("PortForwarding-1.3", event, await objectsOf(context, changes.map(latestOf), former));
  }
}

/** `sync_routers` lists floating IPs with forwardings apart from those with a port. */
export const routerHooks: ResourceHooks<"routers"> = {
  async forAgents(context, routers) {
    const { db } = context;
    const onRouters = db.among(
      "router_id",
      routers.map(({ id }) => id),
    );
    const rows = await db.all(
      "floatingips",
      allOf([onRouters, sql`id in (select floatingip_id from port_forwardings)`]),
    );
    const byRouter = Map.groupBy(await present(context, floatingIps, rows), (fip) => fip.router_id);
    return ({ id }) => {
      const fips = byRouter.get(id);
      if (!fips) return {};
      return {
        _pf_floatingips: fips,
        fip_managed_by_port_forwardings: fips.map((fip) => fip.id),
        port_forwardings_fip_set: fips.map((fip) => `${fip.floating_ip_address}/32`),
      };
    };
  },
};
