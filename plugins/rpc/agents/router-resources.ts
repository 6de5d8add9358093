// The resources of plugins' kinds that belong to routers. They are fetched with their router, as part of one reply.
import { field as f, indexBy, isRecord, messageOf, type Port, unique } from "nucleon/internal";
import * as z from "zod";
import { parsed } from "../messaging/envelope.ts";
import { inBatches } from "../sync/resource-cache.ts";
import type { RouterWire, WiredKind } from "../wire/adapter.ts";
import { OBJECTS, portObject } from "../wire/objects.ts";
import type { KnownRouter, RouterResource } from "../wire/routers.ts";
import type { AgentContext } from "./context.ts";
import { PORTS_PER_CALL, ServerClient } from "./server-client.ts";

const PARENTS_PER_CALL = 32;

export const routerWires = ({ wires }: Pick<AgentContext, "wires">): WiredKind<RouterWire>[] =>
  wires.filter((wire) => wire.agent === "l3");

/** The ids of what a kind's resources may belong to: the router, or its floating IPs. */
export const parentIdsOf = (
  { kind, parent }: WiredKind<RouterWire>,
  routerId: string,
  floatingIpIds: readonly string[],
): readonly string[] => (kind.references?.[parent]?.to === "routers" ? [routerId] : floatingIpIds);

/** Parses an object. One that the kind's schema refuses keeps its id and parent, so that both can be put in ERROR. */
function resourceSchema(wire: WiredKind<RouterWire>): z.ZodType<RouterResource, unknown> {
  const ids = z.object({ id: f.id, parentId: f.id });
  return z
    .preprocess(
      (body) => (isRecord(body) ? { id: body.id, parentId: body[wire.parent], body } : body),
      ids.extend({ body: z.unknown() }),
    )
    .transform(({ body, ...rest }): RouterResource => {
      try {
        return { wire, ...rest, pulled: parsed(wire.schema, body) };
      } catch (error) {
        return { wire, ...rest, fault: messageOf(error) };
      }
    });
}

async function pullPorts(server: ServerClient, ids: readonly string[]): Promise<Map<string, Port>> {
  const ports: Port[] = [];
  for (const id of inBatches(unique(ids), PORTS_PER_CALL))
    for (const { port } of (await server.pull(OBJECTS.Port, { id }, portObject)).items) ports.push(port);
  return indexBy(ports, ({ id }) => id);
}

/** Fills in the `resources` of these routers. If a call fails, so does the fetch of the routers, and nothing is pruned. */
export async function pullRouterResources(context: AgentContext, routers: readonly KnownRouter[]): Promise<void> {
  const server = new ServerClient(context);
  for (const wire of routerWires(context)) {
    const owners = new Map<string, KnownRouter>();
    const users = routers.filter(({ wires }) => wires.includes(wire));
    for (const known of users) {
      const listed = known.floatingIps.filter(({ listedUnder }) => listedUnder === wire.floatingIpsKey);
      const ids = listed.map(({ fip }) => fip.id);
      for (const id of parentIdsOf(wire, known.router.id, ids)) owners.set(id, known);
    }
    const found: RouterResource[][] = [];
    for (const ids of inBatches([...owners.keys()], PARENTS_PER_CALL))
      found.push((await server.pull(wire.object, { [wire.parent]: ids }, resourceSchema(wire))).items);
    const resources = found.flat().sort((a, b) => (a.id < b.id ? -1 : 1));
    const targets = resources.map(({ pulled }) => pulled && wire.target?.(pulled.resource));
    const portIds = targets.flatMap((target) => target?.portId ?? []);
    const ports = await pullPorts(server, portIds);
    for (const [index, resource] of resources.entries()) {
      const port = ports.get(targets[index]?.portId ?? "");
      // Keep only the target address: no notification tells the L3 agent when the port's others change.
      const fixed_ips = port?.fixed_ips.filter(({ ip_address }) => ip_address === targets[index]?.ip) ?? [];
      owners.get(resource.parentId)?.resources.push({ ...resource, target: port && { ...port, fixed_ips } });
    }
    // A floating IP may have lost its last resource between the two calls.
    const used = new Set(resources.map(({ parentId }) => parentId));
    for (const known of wire.floatingIpsKey ? users : [])
      known.floatingIps = known.floatingIps.filter(
        (one) => one.listedUnder !== wire.floatingIpsKey || used.has(one.fip.id),
      );
  }
}

/** The router without these resources, nor the floating IPs that were listed only for their sake. */
export function withoutResources(known: KnownRouter, ids: ReadonlySet<string>): KnownRouter {
  const resources = known.resources.filter(({ id }) => !ids.has(id));
  const emptied = new Set(known.resources.map(({ parentId }) => parentId));
  for (const { parentId } of resources) emptied.delete(parentId);
  const floatingIps = known.floatingIps.filter(({ fip, listedUnder }) => !listedUnder || !emptied.has(fip.id));
  return { ...known, resources, floatingIps };
}
