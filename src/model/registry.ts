// The kinds of resource that this process knows: the core's, and those of the plugins that it has loaded.

import { NucleonError } from "../errors.ts";
import type { FlowOwner } from "../ovs-lib/objects.ts";
import { memo } from "../util/collections.ts";
import { CORE_KINDS } from "./core-kinds.ts";
import type { Extension, Reference, ResourceKind } from "./kind.ts";
import { type Cloud, type Collection, type Named, nameOf, type Resource } from "./resources.ts";

const registered = new Map<Collection, ResourceKind>(CORE_KINDS.map((kind) => [kind.collection, kind]));
const extensions = new Map<Collection, readonly Extension[]>();
let sorted: readonly ResourceKind[] | undefined;
/** Plugins' kinds are registered as the plugins load, before any file or model is read. */
export function registerKinds(kinds: readonly ResourceKind[]): void {
  for (const kind of kinds) registered.set(kind.collection, kind);
  sorted = undefined;
  extensions.clear();
}

/** The core's first, and then in the order of the plugins. */
export const collections = (): Collection[] => [...registered.keys()];

export const isCollection = (name: string): name is Collection => registered.has(name as Collection);

export const isCoreKind = (kind: ResourceKind): boolean => CORE_KINDS.includes(kind);

/** The extensions of Neutron's agents whose work a kind does. */
export const agentExtensionsOf = (kind: ResourceKind): string[] =>
  [kind, ...Object.values(kind.extensions ?? {})].flatMap(({ agentExtension }) => agentExtension ?? []);

/** Whether a kind does the work of this extension of Neutron's agents. */
export const isAgentExtension = (name: string): boolean =>
  registered.values().some((kind) => agentExtensionsOf(kind).includes(name));

export function kindOf(collection: Collection): ResourceKind {
  const kind = registered.get(collection);
  if (!kind) throw new NucleonError("internal", `no plugin declares the collection ${collection}`);
  return kind;
}

/** What other kinds add to a collection's resources. */
export const extensionsOf = (collection: Collection): readonly Extension[] =>
  memo(extensions, collection, () =>
    [...registered.values()].flatMap((kind) => (kind.extensions?.[collection] as Extension | undefined) ?? []),
  );

/** A collection's references by field, with those that other kinds add. */
export const referencesOf = (collection: Collection): [field: string, Reference][] =>
  [kindOf(collection), ...extensionsOf(collection)].flatMap(({ references = {} }) => Object.entries(references));

/** The collections whose resources go when one of `parents` goes. Without `parents`, when anything does. */
export const partsOf = (parents?: readonly Collection[]): Collection[] =>
  collections().filter((collection) =>
    referencesOf(collection).some(([, { to, onDelete }]) => onDelete === "cascade" && (parents?.includes(to) ?? true)),
  );

/** The kinds that may be written inside a collection's resources. */
export const nestedIn = (collection: Collection): (ResourceKind & Required<Pick<ResourceKind, "nested">>)[] =>
  [...registered.values()].flatMap(({ nested, ...kind }) =>
    nested && kind.references?.[nested.by]?.to === collection ? { ...kind, nested } : [],
  );

function inReferenceOrder(): ResourceKind[] {
  const order: ResourceKind[] = [];
  const seen = new Set<Collection>();
  const visit = (collection: Collection): void => {
    if (seen.has(collection)) return;
    seen.add(collection);
    for (const [, { to }] of referencesOf(collection)) visit(to);
    order.push(kindOf(collection));
  };
  for (const collection of registered.keys()) visit(collection);
  return order;
}

/** Each kind comes after those that it refers to. */
export function allKinds(): readonly ResourceKind[] {
  sorted ??= inReferenceOrder();
  return sorted;
}

export const singularOf = (collection: Collection): string => kindOf(collection).singular;

/** As in a sentence. */
export const nounOf = (collection: Collection): string =>
  singularOf(collection).replace("floatingip", "floating IP").replaceAll("_", " ");

/** What a person calls a resource of a known kind. */
export const titleOf = (collection: Collection, resource: Named): string =>
  resource.name || (kindOf(collection).title?.(resource as Resource) ?? nameOf(resource));

/** "network web": how messages, and the objects that a resource owns, name it. */
export const labelOf = (collection: Collection, resource: Named): string =>
  `${singularOf(collection)} ${titleOf(collection, resource)}`;

/** A resource as the owner of flows. */
export const ownerOf = (collection: Collection, resource: Named): FlowOwner => ({
  owner: labelOf(collection, resource),
  ownerId: `${collection}/${resource.id}`,
});

/** A record with one value for each collection. The caller vouches for the values' types. */
export const perCollection = <T extends Record<Collection, unknown>>(make: (collection: Collection) => unknown): T =>
  Object.fromEntries(collections().map((collection) => [collection, make(collection)])) as T;

export const emptyCloud = (): Cloud => perCollection<Cloud>(() => []);

/** The stored resources of plugins that are not loaded. They do nothing, and stay for the plugin's return. */
export const unclaimed = (cloud: Cloud, keep: (resource: Resource) => boolean = () => true): Partial<Cloud> =>
  Object.fromEntries(
    Object.entries<Resource[]>(cloud)
      .filter(([name]) => !isCollection(name))
      .map(([name, resources]) => [name, resources.filter(keep)] as const)
      .filter(([, resources]) => resources.length > 0),
  );
