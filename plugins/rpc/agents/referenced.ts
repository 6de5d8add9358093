import {
  type Cloud,
  type Collection,
  field as f,
  fieldOf,
  indexBy,
  kindOf,
  opt,
  type Resource,
  unique,
} from "nucleon/internal";
import * as z from "zod";
import type { Endpoint } from "../messaging/transport.ts";
import { ResourceCache } from "../sync/resource-cache.ts";
import { HOLDERS, type Holder, type Pulled, type WiredKind, wiredReferences } from "../wire/adapter.ts";
import type { AgentContext } from "./context.ts";
import { pushEndpoints } from "./pushes.ts";
import { ServerClient } from "./server-client.ts";

const holders = Object.keys(HOLDERS) as Holder[];

/** The agent extension that turns a holder's references to a kind on. */
export const extensionFor = (holder: Holder, to: Collection): string =>
  kindOf(to).extensions?.[holder]?.agentExtension ?? kindOf(to).agentExtension ?? "";

/** Caches the resources of plugins' kinds that the core's refer to, such as QoS policies. */
export class ReferencedResources {
  readonly references = Object.fromEntries(holders.map((one) => [one, wiredReferences(one)])) as Record<
    Holder,
    [field: string, to: Collection][]
  >;
  readonly endpoints: Endpoint[] = [];
  private readonly extensions: readonly string[];
  private readonly caches = new Map<Collection, ResourceCache<Pulled>>();

  constructor(private readonly context: AgentContext) {
    this.extensions = context.config.get(opt.extensions);
    const server = new ServerClient(context);
    for (const { kind, object, schema } of unique([...this.enabledFor("ovs").wires, ...this.enabledFor("l3").wires])) {
      const cache = new ResourceCache(context, kind.collection, async (id) =>
        indexBy((await server.pull(object, { id }, schema)).items, ({ resource }) => resource.id),
      );
      this.caches.set(kind.collection, cache);
      this.endpoints.push(...pushEndpoints(context, object, z.object({ id: f.id }), ({ id }) => cache.refresh([id])));
    }
  }

  isEnabled(holder: Holder, to: Collection): boolean {
    return this.context.agents.includes(HOLDERS[holder]) && this.extensions.includes(extensionFor(holder, to));
  }

  /** The kinds that are turned on for an agent's resources, and the extensions that do so. */
  enabledFor(agent: "ovs" | "l3"): { wires: WiredKind[]; extensions: string[] } {
    const enabled = holders
      .filter((holder) => HOLDERS[holder] === agent)
      .flatMap((holder) =>
        this.references[holder].flatMap(([, to]) => (this.isEnabled(holder, to) ? { holder, to } : [])),
      );
    return {
      wires: this.context.wires.filter(
        (wire) => wire.agent === "ovs" && enabled.some(({ to }) => to === wire.kind.collection),
      ),
      extensions: unique(enabled.map(({ holder, to }) => extensionFor(holder, to))),
    };
  }

  get(collection: Collection, id: string): Pulled | undefined {
    return this.caches.get(collection)?.get(id);
  }

  private idsIn(holder: Holder, resources: readonly Resource[], collection: Collection): string[] {
    return this.references[holder]
      .flatMap(([field, to]) =>
        to === collection && this.isEnabled(holder, to) ? resources.map((one) => fieldOf(one, field)) : [],
      )
      .filter((id) => typeof id === "string");
  }

  /** Fetches what these resources refer to, unless it is cached. */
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
