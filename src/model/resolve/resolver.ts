import type { Config } from "../../config/config.ts";
import type { Problems } from "../../errors.ts";
import { same } from "../../util/collections.ts";
import { didYouMean, quote } from "../../util/text.ts";
import { CloudIndex } from "../cloud-index.ts";
import { deriveId } from "../derive.ts";
import { type Entry, type Locator, type Path, storedLocator } from "../drafts.ts";
import type { InUse } from "../in-use.ts";
import { emptyCloud, extensionsOf, labelOf, nounOf, perCollection } from "../registry.ts";
import type { Cloud, Collection, Resource, ResourceOf, Source } from "../resources.ts";
import { perDraft } from "./per-draft.ts";

export interface ResolveOptions {
  config: Config;
  /** This node's name. */
  host: string;
  problems: Problems;
  /** The cloud as it is stored. */
  previous: Cloud;
  /**
   * What to do about a derived address that differs from the stored one. `settled` allows it for the file's own: whoever
   * handed over `inUse` has weighed those, for all nodes.
   */
  onMove: "refuse" | "keep" | "allow" | "settled";
  /** They are kept ahead of the stored values, and of what the file would derive. */
  inUse?: InUse;
  rejected?: ReadonlySet<string>;
  /** Where the drafts are a part of a file: the addresses that all of it gives, by id. */
  ofWholeFile?: ReadonlyMap<string, string[]>;
  /** A service may leave its address for the place that single commands give it. */
  renumbers?: boolean;
  /** The edit is a `host add`. */
  editsHosts?: boolean;
  /** Whether a command left out a router's host: in the stored model, or after this edit. */
  isHostDefaulted?(router: string, when: "stored" | "next"): boolean;
  /** Derive no port for a DHCP server or a floating IP gateway: agents will ask a server for theirs. */
  withoutAgentPorts?: boolean;
}

/** Anything that can say where its fields were written. */
export interface Placed {
  at: Locator;
}

interface Written extends Placed {
  draft?: object;
}

interface Identified extends Placed {
  draft: { id?: string; name: string; description?: string; project_id?: string; tenant_id?: string };
  source: Source;
}

/** The fields that every resource has, as they were written. The id may be empty yet. */
export function commonFields({ draft, source }: Identified): Resource {
  const { id = "", name, description, project_id, tenant_id } = draft;
  return { id, name, description, project_id: project_id ?? tenant_id, source };
}

const derivedIds = perDraft<string>();

/** `deriveId`, once for each draft. */
export const idOf = (collection: Collection, draft: object, seed: string): string =>
  derivedIds(draft, [collection, seed], () => deriveId(collection, seed));

/** A resource that outlives one resolution, fit to be added: extensions write into their copy. */
export const writable = <R extends Resource>(collection: Collection, resource: R): R =>
  extensionsOf(collection).length > 0 ? { ...resource } : resource;

/** The state of one resolution: what is known so far, by id and by name, and where each thing was written. */
export class Resolver {
  readonly cloud: Cloud = emptyCloud();
  /** The cloud as it is stored. */
  readonly stored: CloudIndex;
  private readonly byId = perCollection<Record<Collection, Map<string, Resource>>>(() => new Map());
  private readonly byName = perCollection<Record<Collection, Map<string, Resource[]>>>(() => new Map());
  private readonly entries = new Map<Resource, Written>();
  private readonly rejected: Set<string>;

  constructor(readonly options: ResolveOptions) {
    this.stored = new CloudIndex(options.previous);
    this.rejected = new Set(options.rejected);
  }

  refuse({ at }: Placed, path: Path, message: string, hint?: string): undefined {
    this.options.problems.add(() => at(path), message, hint);
  }

  placeOf(collection: Collection, resource: Resource): Placed {
    return this.entries.get(resource) ?? { at: storedLocator(collection, resource) };
  }

  /** A resource as it was written. One that was derived has no fields. */
  draftOf(resource: Resource): Readonly<Record<string, unknown>> {
    return (this.entries.get(resource)?.draft ?? {}) as Record<string, unknown>;
  }

  /** A resource's common fields. Without an id it gets one from its name, or else from `seed`. */
  identify(collection: Collection, entry: Identified, seed?: string): Resource {
    const resource = commonFields(entry);
    const { id, name } = resource;
    if (!id && !name && !seed) this.refuse(entry, [], "has neither a name nor an id", "Give it a name.");
    resource.id ||= idOf(collection, entry.draft, name || seed || String(this.cloud[collection].length));
    return resource;
  }

  /** The stored resource if it is equal to this one, which later spares comparing the two. */
  storedIfEqual<C extends Collection>(collection: C, resource: ResourceOf[C]): ResourceOf[C] {
    const stored = this.stored.lookup(collection, resource.id);
    return stored && same(stored, resource) ? stored : resource;
  }

  /** Lets references name the resource by something else, such as a floating IP's address. */
  alias(collection: Collection, resource: Resource, name: string): void {
    const namesakes = this.byName[collection].get(name);
    if (namesakes) namesakes.push(resource);
    else this.byName[collection].set(name, [resource]);
  }

  /** Records a resource. False when it repeats one that is already there. */
  add<C extends Collection>(
    collection: C,
    resource: ResourceOf[C],
    entry: Written & Pick<Entry<C>, "replaces">,
  ): boolean {
    const { at, replaces } = entry;
    const byId = this.byId[collection];
    const twin = byId.get(resource.id);
    if (twin) {
      const first = this.placeOf(collection, twin);
      const [label, other] = [labelOf(collection, resource), labelOf(collection, twin)];
      if (label === other) this.refuse({ at }, [], `${label} is declared twice`, `It is also at ${first.at([])}.`);
      else this.refuse({ at }, [], `${label} is declared twice: also as ${other}`, `That is at ${first.at([])}.`);
      return false;
    }
    byId.set(resource.id, resource);
    if (replaces) for (const id of replaces) byId.set(id, resource);
    if (resource.name) this.alias(collection, resource, resource.name);
    this.entries.set(resource, entry);
    (this.cloud[collection] as Resource[]).push(resource);
    return true;
  }

  /** Leaves out an entry whose fault has been reported, and silences complaints about references to it. */
  reject(collection: Collection, { draft }: Identified): void {
    for (const key of [draft.id, draft.name]) this.rejected.add(`${collection}/${key}`);
  }

  /** Whether some entry of the collection was left out, so that what seems to be missing may only be broken. */
  lacksSome(collection: Collection): boolean {
    return [...this.rejected].some((key) => key.startsWith(`${collection}/`));
  }

  get<C extends Collection>(collection: C, id: string): ResourceOf[C] | undefined {
    return this.byId[collection].get(id) as ResourceOf[C] | undefined;
  }

  matches<C extends Collection>(collection: C, reference: string): ResourceOf[C][] {
    const byId = this.get(collection, reference);
    const byName = this.byName[collection].get(reference) as ResourceOf[C][] | undefined;
    const found = byId ?? byName ?? this.get(collection, reference.toLowerCase()) ?? [];
    return Array.isArray(found) ? found : [found];
  }

  /** Follows a reference, and reports one that leads nowhere. */
  find<C extends Collection>(collection: C, reference: string, from: Placed, path: Path): ResourceOf[C] | undefined {
    const matches = this.matches(collection, reference);
    if (matches.length === 1) return matches[0];
    const noun = nounOf(collection);
    if (matches.length > 1)
      return this.refuse(from, path, `more than one ${noun} is named ${quote(reference)}`, "Use its id.");
    if (this.rejected.has(`${collection}/${reference}`)) return undefined;
    const stored = (this.options.previous[collection] as Resource[]).find(({ id }) => id === reference);
    if (stored)
      return this.refuse(
        from,
        path,
        `still uses ${labelOf(collection, stored)}, which would be removed`,
        "Remove its users first, or keep it.",
      );
    const names = (this.cloud[collection] as Resource[]).slice(0, 2000).map(({ name }) => name);
    return this.refuse(
      from,
      path,
      `there is no ${noun} ${quote(reference)}`,
      didYouMean(reference, names) ?? `Declare the ${noun}, or correct the name.`,
    );
  }

  /** The id behind an optional reference. */
  findId(collection: Collection, reference: string | null, from: Placed, path: Path): string | null {
    return reference === null ? null : (this.find(collection, reference, from, path)?.id ?? null);
  }
}
