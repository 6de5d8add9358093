// A file leaves out what a server shows of every network: its one segment, and the routes between several.
import { hostRoutesOf, isRouted, type NetworkSegment, type Subnet } from "nucleon/internal";
import type { Importer, View } from "../api/types.ts";
import { segments } from "../resources/segments-plugin.ts";
import type { Standard } from "../storage/tables.ts";
import type { Transaction } from "../storage/transaction.ts";

/** An export, without the segments and routes that its reader derives, and with the ports that wait for addresses. */
export async function settleSegments(db: Transaction, file: Record<string, View[]>): Promise<void> {
  const { segments = [], subnets = [], ports = [] } = file;
  file.segments = segments.filter(({ id, network_id, name, description }) => id !== network_id || name || description);
  const siblings = Map.groupBy(subnets as unknown as Subnet[], ({ network_id }) => network_id);
  for (const subnet of siblings.values().flatMap((some) => some.filter(({ host_routes }) => host_routes))) {
    const { asked } = hostRoutesOf(subnet, siblings.get(subnet.network_id) ?? []);
    Object.assign(subnet, { host_routes: asked.length > 0 ? asked : undefined });
  }
  // A port waits no longer once its network has ceased to be routed.
  const waiting = await db.all("ports", { ip_allocation: "deferred" });
  const deferred = new Set(
    waiting.flatMap(({ id, network_id }) => (isRouted(siblings.get(network_id) ?? []) ? id : [])),
  );
  for (const port of ports)
    if (deferred.has(port.id as string) && (port.fixed_ips as unknown[]).length === 0) port.ip_allocation = "deferred";
}

/** A file that has any segment of a network has its first too, in place of the one that came with the network. */
export const dropOwnSegments = (importer: Importer): Promise<void> =>
  importer.each("segments", async ({ network_id }) => importer.context.db.deleteAll("segments", { network_id }));

export const importSegment = (importer: Importer, segment: NetworkSegment): Promise<Standard> =>
  importer.request(segments, segment.derived ? { ...segment, name: "" } : segment);
