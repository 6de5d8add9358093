import { field as f } from "nucleon/internal";
import * as z from "zod";
import type { Endpoint } from "../messaging/transport.ts";
import type { WorkQueue } from "../sync/work-queue.ts";
import type { KnownRouter } from "../wire/routers.ts";
import type { AgentContext } from "./context.ts";
import { pushEndpoints, versionsToAsk } from "./pushes.ts";
import { routerWires } from "./router-resources.ts";

/** How long a pushed deletion overrides replies. Neutron may push it before it commits, and may then roll it back. */
const TOMBSTONE_MS = 30_000;

const pushSchema = z.object({ id: f.id, router_id: f.orNull(f.id), floatingip_id: f.orNull(f.id) });
type Push = z.output<typeof pushSchema>;

/** The L3 agent, as the pushes need it. */
export interface RouterCache {
  routers: ReadonlyMap<string, KnownRouter>;
  /** The routers that are being fetched, or that the server has failed to describe. */
  pending(): string[];
  fetches: WorkQueue;
  /** Drops the resources with a tombstone from these routers. */
  prune(routerIds: readonly string[]): void;
  /** A floating IP of a router whose gateway is here has lost a resource. */
  release(routerId: string, floatingIpId: string): void;
}

const heldBy = (known: KnownRouter | undefined, id: string) => known?.resources.find((one) => one.id === id);

/** Follows the pushes of routers' resources. Every L3 agent gets them all, and ignores those of other nodes' routers. */
export class RouterPushes {
  readonly endpoints: Endpoint[];
  readonly versions: Record<string, string>;
  /** The ids of the resources whose deletion was recently pushed. */
  readonly tombstones = new Set<string>();

  constructor(
    private readonly context: AgentContext,
    private readonly cache: RouterCache,
  ) {
    const types = routerWires(context).map(({ object }) => object);
    this.versions = versionsToAsk(types);
    this.endpoints = types.flatMap((type) =>
      pushEndpoints(context, type, pushSchema, (push, isDeleted) => {
        const routerIds = this.routersOf(push);
        cache.fetches.add(routerIds);
        if (isDeleted && routerIds.length > 0) this.delete(push, routerIds);
      }),
    );
  }

  private routersOf({ id, router_id }: Push): string[] {
    const { routers } = this.cache;
    const pending = this.cache.pending();
    if (router_id) return routers.has(router_id) || pending.includes(router_id) ? [router_id] : [];
    // A deleted object may not name its router. That is then one that holds it, or that warns of it.
    const candidates = [...routers.values()].filter((known) => heldBy(known, id) || known.warnings.length > 0);
    return [...candidates.map(({ router }) => router.id), ...pending];
  }

  /** Removes the resource at once, so that it ends even if the server answers no call. */
  private delete({ id, router_id, floatingip_id }: Push, routerIds: readonly string[]): void {
    const { cache, tombstones } = this;
    if (tombstones.has(id)) return;
    tombstones.add(id);
    setTimeout(() => {
      tombstones.delete(id);
      const stillHere = routerIds.filter((one) => cache.routers.has(one));
      cache.fetches.add(stillHere, "background");
    }, TOMBSTONE_MS).unref();
    const owner = router_id ? cache.routers.get(router_id) : cache.routers.values().find((one) => heldBy(one, id));
    const parentId = floatingip_id ?? heldBy(owner, id)?.parentId;
    if (owner?.router.host === this.context.host && parentId && parentId !== owner.router.id)
      cache.release(owner.router.id, parentId);
    cache.prune(routerIds);
  }
}
