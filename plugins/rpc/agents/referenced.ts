import { type Cloud, type Collection, field as f, fieldOf, indexBy, opt, type Resource } from "nucleon/internal";
import * as z from "zod";
import type { Endpoint } from "../messaging/transport.ts";
import { ResourceCache } from "../sync/resource-cache.ts";
import { type Pulled, type WiredKind, wiredReferences } from "../wire/adapter.ts";
import type { AgentContext } from "./context.ts";
import { pushEndpoints } from "./pushes.ts";
import { ServerClient } from "./server-client.ts";

type Holder = "ports" | "networks";

/** Caches the resources of plugins' kinds that ports and networks refer to, such as QoS policies. */
export class ReferencedResources {
  /** The kinds that are turned on. */
  readonly wires: readonly WiredKind[];
  readonly references = { ports: wiredReferences("ports"), networks: wiredReferences("networks") };
  readonly endpoints: Endpoint[] = [];
  private readonly caches = new Map<Collection, ResourceCache<Pulled>>();

  constructor(context: AgentContext) {
    const server = new ServerClient(context);
    const enabled = context.agents.includes("ovs") ? context.config.get(opt.extensions) : [];
    this.wires = context.wires.filter(
      ({ agent, kind }) => agent === "ovs" && enabled.includes(kind.agentExtension ?? ""),
    );
    for (const { kind, object, schema } of this.wires) {
      const cache = new ResourceCache(context, kind.collection, async (id) =>
        indexBy((await server.pull(object, { id }, schema)).items, ({ resource }) => resource.id),
      );
      this.caches.set(kind.collection, cache);
      this.endpoints.push(...pushEndpoints(context, object, z.object({ id: f.id }), ({ id }) => cache.refresh([id])));
    }
  }

  get(collection: Collection, id: string): Pulled | undefined {
    return this.caches.get(collection)?.get(id);
  }

  private idsIn(holder: Holder, resources: readonly Resource[], collection: Collection): string[] {
    return this.references[holder]
      .flatMap(([field, to]) => (to === collection ? resources.map((one) => fieldOf(one, field)) : []))
      .filter((id) => typeof id === "string");
  }

  /** Fetches what these ports or networks refer to, unless it is cached. */
  async ensure(holder: Holder, resources: readonly Resource[]): Promise<void> {
    await Promise.all([...this.caches].map(([to, cache]) => cache.ensure(this.idsIn(holder, resources, to))));
  }

  refreshAll(): void {
    for (const cache of this.caches.values()) cache.refreshAll();
  }

  /** Keeps what the cloud holds, and what the cached networks refer to: they may come back into use. */
  keep(cloud: Cloud, cachedNetworks: () => readonly Resource[]): void {
    for (const [to, cache] of this.caches)
      cache.keep(() => [...cloud[to], ...this.idsIn("networks", cachedNetworks(), to).map((id) => ({ id }))]);
  }
}
