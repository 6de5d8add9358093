// Resolves what plugins declare, from the declaration alone: their own resources, and their fields on others'.
import * as z from "zod";
import { same, unique, withoutUndefined } from "../../util/collections.ts";
import { CloudIndex } from "../cloud-index.ts";
import type { Drafts, Entry } from "../drafts.ts";
import type { CloudReader, Extension, FieldRules, Reference, ResourceKind } from "../kind.ts";
import { allKinds, extensionsOf, isCoreKind, labelOf, nestedIn, nounOf } from "../registry.ts";
import { type Collection, fieldOf, type Resource } from "../resources.ts";
import { identity } from "../schema/fields.ts";
import { report } from "./faults.ts";
import { perDraft } from "./per-draft.ts";
import { commonFields, type Placed, type Resolver, writable } from "./resolver.ts";

type Fields = Record<string, unknown>;

const resourcesOf = ({ cloud }: Resolver, collection: Collection): Resource[] => cloud[collection];

type References = readonly (readonly [field: string, Reference])[];

/** A reference's names as ids. One that leads nowhere is reported, and becomes null. */
function follow(resolver: Resolver, [field, { to }]: References[number], written: unknown, from: Placed): unknown {
  if (typeof written === "string") return resolver.findId(to, written, from, [field]);
  if (!Array.isArray(written)) return written;
  const ids = written.map((name, index) => resolver.findId(to, name, from, [field, index]));
  return ids.length > 1 ? unique(ids) : ids;
}

const leadsNowhere = (written: unknown, followed: unknown): boolean =>
  Array.isArray(followed) ? followed.includes(null) : followed === null && written !== null;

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

interface Completed {
  resource: Resource;
  seed: string | undefined;
  /** It follows from its draft and its references alone. */
  isLasting: boolean;
}

const completions = perDraft<Completed>();

function complete(
  resolver: Resolver,
  kind: ResourceKind,
  entry: Entry<Collection>,
  fields: Fields,
  cloud: CloudReader,
): Completed {
  let asksCloud = false;
  const asked = (): CloudReader => {
    asksCloud = true;
    return cloud;
  };
  const reader: CloudReader = {
    lookup: (...args) => asked().lookup(...args),
    where: (...args) => asked().where(...args),
  };
  const written = { ...commonFields(entry), ...fields };
  const resource = withoutUndefined(kind.complete?.(written, reader) ?? written) as Resource;
  const seed = kind.seed?.(resource);
  resource.id = resolver.identify(kind.collection, entry, seed).id;
  const isLasting = !asksCloud && Boolean(entry.draft.id || entry.draft.name || seed);
  return { resource: resolver.storedIfEqual(kind.collection, resource as never), seed, isLasting };
}

function resolveKind(resolver: Resolver, kind: ResourceKind, entries: readonly Entry<Collection>[]): void {
  const { collection, nested } = kind;
  const cloud = new CloudIndex(resolver.cloud);
  const references = Object.entries(kind.references ?? {});
  const notOwn = new Set([...Object.keys(identity), "source", ...nestedIn(collection).map((child) => child.nested.as)]);
  const fileSeeds = new Set<string | undefined>();
  for (const entry of [...nestedEntries(resolver, kind), ...entries]) {
    const draft = entry.draft as Fields;
    if (nested && !draft[nested.by]) {
      const hint = `Name the ${nounOf(parentsOf(kind) as Collection)} that it belongs to.`;
      resolver.refuse(entry, [nested.by], "is required", hint);
      resolver.reject(collection, entry);
      continue;
    }
    const ids = references.map((reference) => follow(resolver, reference, draft[reference[0]], entry));
    if (references.some((reference, index) => leadsNowhere(draft[reference[0]], ids[index]))) {
      resolver.reject(collection, entry);
      continue;
    }
    const make = (): Completed => {
      const fields = Object.fromEntries(Object.entries(draft).filter(([field]) => !notOwn.has(field)));
      for (const [index, [field]] of references.entries()) if (ids[index] !== undefined) fields[field] = ids[index];
      return complete(resolver, kind, entry, fields, cloud);
    };
    const { resource, seed } = completions(draft, [kind, entry.source, ...ids], make, ({ isLasting }) => isLasting);

    // A file takes over what a command made. And Neutron lists a nested resource twice: in its parent, and on its own.
    if (entry.source === "file") fileSeeds.add(seed);
    else if (seed !== undefined && fileSeeds.has(seed)) continue;
    const twin = nested && resolver.get(collection, resource.id);
    const isRepeated =
      twin &&
      Object.keys(resource).every((field) => notOwn.has(field) || same(fieldOf(twin, field), fieldOf(resource, field)));
    if (!isRepeated) resolver.add(collection, writable(collection, resource) as never, entry);
  }
}

/** A UUID, or the word that Neutron has in place of the pool of a delegated prefix. */
const SERVERS_ID = /^([\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|prefix_delegation)$/i;

/** Whether a reference stands for something that only the server knows from which its resource was saved. */
const isUndeclared = (resolver: Resolver, { to, mayBeUndeclared }: Reference, written: unknown): boolean =>
  mayBeUndeclared === true &&
  SERVERS_ID.test(String(written)) &&
  resourcesOf(resolver, to).length === 0 &&
  !resolver.lacksSome(to) &&
  !resolver.stored.lookup(to, String(written));

/** Gives each resource the fields of an extension. One that nobody wrote, such as a DHCP port, gets their defaults. */
function extend(resolver: Resolver, collection: Collection, extension: Extension, cloud: CloudReader): void {
  const resources = resourcesOf(resolver, collection);
  if (resources.length === 0) return;
  const defaults = Object.entries(extension.fields?.() ?? {}).map(
    ([field, schema]) => [field, z.safeParse(schema, undefined).data] as const,
  );
  const references = Object.entries(extension.references ?? {});
  for (const resource of resources) {
    const draft = resolver.draftOf(resource);
    const fields = resource as unknown as Fields;
    const inner = (extension.within ? draft[extension.within] : undefined) as Fields | null | undefined;
    for (const [field, fallback] of defaults)
      fields[field] = inner?.[field] ?? (draft[field] === undefined ? fallback : draft[field]);
    for (const reference of references) {
      const written = fields[reference[0]];
      if (written === undefined || written === null) continue;
      if (isUndeclared(resolver, reference[1], written)) {
        resolver.options.problems.warn(
          `${reference[0]} ${written} has no effect, since there are no ${reference[1].to}`,
        );
        fields[reference[0]] = undefined;
        continue;
      }
      const ids = follow(resolver, reference, written, resolver.placeOf(collection, resource));
      fields[reference[0]] = Array.isArray(ids) ? ids.filter((id) => id !== null) : ids;
    }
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
