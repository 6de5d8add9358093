import type { Difference } from "../incremental/equal.ts";
import { cachedBy, changedKeys } from "../util/collections.ts";
import type { Facts } from "./facts.ts";
import { type HostObject, type Kind, netnsOf, type ObjectOf } from "./objects.ts";

/** The names of what has come, gone or changed on the host. */
export type HostChanges = Readonly<Record<"links" | "ports" | "namespaces", readonly string[]>>;

/** How a daemon's rendering differs from the last, which the host was found to match. A changed object is removed and added. */
export class Delta {
  /** The namespaces in which an object was removed or added. */
  readonly namespaces: ReadonlySet<string>;
  private readonly byKind: Record<keyof Difference<never>, Map<Kind, HostObject[]>>;

  constructor(
    { removed, added }: Difference<HostObject>,
    /** The host as it was when it matched. */
    readonly before: Facts,
    /** Compares two objects that are described now by their order. */
    readonly order: (a: HostObject, b: HostObject) => number,
  ) {
    const grouped = (objects: HostObject[]): Map<Kind, HostObject[]> => Map.groupBy(objects, ({ kind }) => kind);
    this.byKind = { removed: grouped(removed), added: grouped(added) };
    this.namespaces = new Set(removed.concat(added).flatMap((object) => netnsOf(object) ?? []));
  }

  readonly hostChanges = cachedBy(
    ({ host, switch: { ports }, namespaces }: Facts): HostChanges => ({
      links: changedKeys(this.before.host.links, host.links),
      ports: changedKeys(this.before.switch.ports, ports),
      namespaces: changedKeys(this.before.namespaces, namespaces),
    }),
  );

  removed<K extends Kind>(kind: K): readonly ObjectOf<K>[] {
    return (this.byKind.removed.get(kind) ?? []) as ObjectOf<K>[];
  }

  added<K extends Kind>(kind: K): readonly ObjectOf<K>[] {
    return (this.byKind.added.get(kind) ?? []) as ObjectOf<K>[];
  }

  /** The removed objects of a kind, and the added ones. */
  changed<K extends Kind>(kind: K): readonly ObjectOf<K>[] {
    return [...this.removed(kind), ...this.added(kind)];
  }

  touches(...kinds: Kind[]): boolean {
    return kinds.some((kind) => this.byKind.removed.has(kind) || this.byKind.added.has(kind));
  }
}
