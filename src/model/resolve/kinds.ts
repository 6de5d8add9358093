// Resolves what plugins declare, from the declaration alone: their own resources, and their fields on others'.
import * as z from "zod";
import { same, unique, withoutUndefined } from "../../util/collections.ts";
import { CloudIndex } from "../cloud-index.ts";
import type { Drafts, Entry } from "../drafts.ts";
import type { CloudReader, Extension, FieldRules, ResourceKind } from "../kind.ts";
import { allKinds, extensionsOf, isCoreKind, labelOf, nestedIn, nounOf } from "../registry.ts";
import { type Collection, fieldOf, type Resource } from "../resources.ts";
import { identity } from "../schema/fields.ts";
import { report } from "./faults.ts";
import { commonFields, type Placed, type Resolver } from "./resolver.ts";

type Fields = Record<string, unknown>;

const resourcesOf = ({ cloud }: Resolver, collection: Collection): Resource[] => cloud[collection];

/** Turns the names in `fields` into ids. False when one leads nowhere; it is then left out. */
function followReferences(resolver: Resolver, { references = {} }: FieldRules, fields: Fields, from: Placed): boolean {
  let isWhole = true;
  for (const [field, { to }] of Object.entries(references)) {
    const follow = (name: string, ...index: number[]): string | null => {
      const id = resolver.findId(to, name, from, [field, ...index]);
      isWhole &&= id !== null;
      return id;
    };
    const written = fields[field];
    if (Array.isArray(written)) fields[field] = unique(written.flatMap((name, index) => follow(name, index) ?? []));
    else if (typeof written === "string") fields[field] = follow(written);
  }
  return isWhole;
}

const parentsOf = ({ nested, references }: ResourceKind): Collection | undefined =>
  nested && references?.[nested.by]?.to;

/** The entries of a kind that stand inside their parents. */
function nestedEntries(resolver: Resolver, kind: ResourceKind): Entry<Collection>[] {
  const { nested } = kind;
  const parents = parentsOf(kind);
  if (!nested || !parents) return [];
  return resourcesOf(resolver, parents).flatMap((parent) => {
    const { at } = resolver.placeOf(parents, parent);
    return ((resolver.draftOf(parent)[nested.as] ?? []) as Fields[]).map((draft, index) => {
      const entry = {
        draft: { ...draft, [nested.by]: parent.id },
        source: parent.source,
        at: (path) => at([nested.as, index, ...path]),
      } as Entry<Collection>;
      const named = draft[nested.by];
      if (typeof named === "string" && !resolver.matches(parents, named).some(({ id }) => id === parent.id))
        resolver.refuse(
          entry,
          [nested.by],
          `is not ${labelOf(parents, parent)}, in which it stands`,
          "Leave it out, or move the entry.",
        );
      return entry;
    });
  });
}

function resolveKind(resolver: Resolver, kind: ResourceKind, entries: readonly Entry<Collection>[]): void {
  const { collection, nested } = kind;
  const cloud = new CloudIndex(resolver.cloud);
  const notOwn = new Set([...Object.keys(identity), "source", ...nestedIn(collection).map((child) => child.nested.as)]);
  const fileSeeds = new Set<string | undefined>();
  for (const entry of [...nestedEntries(resolver, kind), ...entries]) {
    const fields = Object.fromEntries(Object.entries(entry.draft).filter(([field]) => !notOwn.has(field)));
    const isOrphan = nested !== undefined && !fields[nested.by];
    if (isOrphan)
      resolver.refuse(
        entry,
        [nested.by],
        "is required",
        `Name the ${nounOf(parentsOf(kind) as Collection)} that it belongs to.`,
      );
    if (isOrphan || !followReferences(resolver, kind, fields, entry)) {
      resolver.reject(collection, entry);
      continue;
    }
    const written = { ...commonFields(entry), ...fields };
    const completed = withoutUndefined(kind.complete?.(written, cloud) ?? written) as Resource;
    const seed = kind.seed?.(completed);
    const resource = { ...completed, id: resolver.identify(collection, entry, seed).id };

    // A file takes over what a command made. And Neutron lists a nested resource twice: in its parent, and on its own.
    if (entry.source === "file") fileSeeds.add(seed);
    else if (seed !== undefined && fileSeeds.has(seed)) continue;
    const twin = nested && resolver.get(collection, resource.id);
    const isRepeated =
      twin &&
      Object.keys(resource).every((field) => notOwn.has(field) || same(fieldOf(twin, field), fieldOf(resource, field)));
    if (!isRepeated) resolver.add(collection, resource as never, entry);
  }
}

/** Gives each resource the fields of an extension. One that nobody wrote, such as a DHCP port, gets their defaults. */
function extend(resolver: Resolver, collection: Collection, extension: Extension, cloud: CloudReader): void {
  const resources = resourcesOf(resolver, collection);
  if (resources.length === 0) return;
  const defaults = Object.entries(extension.fields?.() ?? {}).map(
    ([field, schema]) => [field, z.safeParse(schema, undefined).data] as const,
  );
  for (const resource of resources) {
    const draft = resolver.draftOf(resource);
    const fields = resource as unknown as Fields;
    for (const [field, fallback] of defaults) fields[field] = draft[field] === undefined ? fallback : draft[field];
    followReferences(resolver, extension, fields, resolver.placeOf(collection, resource));
    const completed = extension.complete?.(resource, cloud, draft);
    if (completed && completed !== resource) Object.assign(resource, completed);
  }
}

/** Where an edited resource and an untouched one clash, only the edited one is blamed. */
function checkAll(resolver: Resolver, collection: Collection, rules: FieldRules, cloud: CloudReader): void {
  if (!rules.check) return;
  const faulty = resourcesOf(resolver, collection).flatMap((resource) => {
    const faults = [...(rules.check?.(resource, cloud) ?? [])];
    return faults.length > 0 ? { resource, faults, stored: resolver.stored.lookup(collection, resource.id) } : [];
  });
  const { edited = [], untouched = [] } = Object.groupBy(faulty, ({ resource, stored }) =>
    same(resource, stored) ? "untouched" : "edited",
  );
  const { problems } = resolver.options;
  const errorsBefore = problems.errors.length;
  for (const group of [edited, untouched]) {
    for (const { resource, faults, stored } of group) {
      const before = stored ? [...rules.check(stored, resolver.stored)] : [];
      report(resolver, resolver.placeOf(collection, resource), faults, before);
    }
    if (problems.errors.length > errorsBefore) return;
  }
}

/** It runs after the core's resources have their addresses, so a plugin's rules see a whole topology. */
export function resolvePluginKinds(resolver: Resolver, drafts: Drafts): void {
  const kinds = allKinds();
  for (const kind of kinds) if (!isCoreKind(kind)) resolveKind(resolver, kind, drafts[kind.collection]);
  const unextended = new CloudIndex(resolver.cloud);
  for (const { collection } of kinds)
    for (const extension of extensionsOf(collection)) extend(resolver, collection, extension, unextended);
  const cloud = new CloudIndex(resolver.cloud);
  for (const kind of kinds)
    for (const rules of [kind, ...extensionsOf(kind.collection)]) checkAll(resolver, kind.collection, rules, cloud);
}
