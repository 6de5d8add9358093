// The server's side of trunks in the agents' protocol, as Neutron speaks it.
import { field } from "nucleon/internal";
import * as z from "zod";
import {
  type ApiPlugin,
  type Context,
  latestOf,
  type Notifications,
  pick,
  ports,
  presentOne,
  pulledRows,
  Topic,
  versioned,
  writes,
} from "../server/sdk.ts";
import { bindSubPort } from "./api-bindings.ts";
import { subPortsAmong, summaryOf } from "./api-subports.ts";
import type { SubPortRow, TrunkRow } from "./api-tables.ts";
import { TRUNK_STATUSES } from "./resources.ts";

const subPortObject = (row: SubPortRow): object =>
  versioned("SubPort", "1.0", { ...summaryOf(row), trunk_id: row.trunk_id });

async function trunkObjects(context: Context, rows: readonly TrunkRow[]): Promise<object[]> {
  const subPortsOf = await subPortsAmong(context, rows);
  return rows.map((row) =>
    versioned("Trunk", "1.1", {
      ...pick(row, "id", "name", "project_id", "port_id", "admin_state_up", "status"),
      sub_ports: subPortsOf(row).map(subPortObject),
    }),
  );
}

export const pulls: ApiPlugin["pulls"] = {
  Trunk: async (context, filter) => trunkObjects(context, await pulledRows(context, "trunks", filter, "port_id")),
};

export async function notify(context: Context, out: Notifications): Promise<void> {
  for (const [event, absent] of [
    ["deleted", "after"],
    ["created", "before"],
  ] as const) {
    const trunks = out.changes("trunks").filter((change) => !change[absent]);
    const subPorts = out.changes("sub_ports").filter((change) => !change[absent]);
    out.push("Trunk-1.1", event, await trunkObjects(context, trunks.map(latestOf)));
    out.push("SubPort-1.0", event, subPorts.map(latestOf).map(subPortObject));
  }
}

export const calls: ApiPlugin["calls"] = {
  [Topic.TRUNK]: {
    /** Subports are bound with their parent, so this only tries again those whose binding has failed. */
    update_subport_bindings: writes({ subports: z.array(z.object({ port_id: field.id })) }, async (context, args) => {
      const byTrunk: Record<string, object[]> = {};
      for (const row of await context.db.all("sub_ports", { port_id: args.subports.map(({ port_id }) => port_id) })) {
        const port = await presentOne(context, ports, await bindSubPort(context, row));
        byTrunk[row.trunk_id] = [...(byTrunk[row.trunk_id] ?? []), port];
      }
      return byTrunk;
    }),

    /** A report that comes after the parent was unbound changes nothing. */
    update_trunk_status: writes(
      { trunk_id: field.id, status: field.oneOf(...TRUNK_STATUSES) },
      async ({ db }, args) => {
        const trunk = await db.find("trunks", args.trunk_id);
        if (trunk && (await db.get("ports", trunk.port_id))["binding:host_id"] !== "")
          await db.update("trunks", trunk, { status: args.status });
      },
    ),
  },
};
