// What a driver compares with the host: all of its objects and records, or only those that a delta concerns.
import { cachedBy, memo, unique } from "../util/collections.ts";
import { type Desired, type Kind, netnsOf, type ObjectIndex, type ObjectOf, objectIndex } from "./objects.ts";
import type { PlanContext } from "./plan.ts";

/** Finds objects by the keys of their records in the ledger. */
export interface RecordIndex<K extends Kind> extends ObjectIndex<K> {
  /** Undefined for an object that has no record. */
  keyOf(object: ObjectOf<K>): string | undefined;
}

export const recordIndex = <K extends Kind>(kind: K, keyOf: RecordIndex<K>["keyOf"]): RecordIndex<K> => ({
  ...objectIndex(kind, (object) => keyOf(object) ?? []),
  keyOf,
});

/** The objects that have any of these keys, in their order. */
export function objectsAt<K extends Kind>(
  { desired, delta }: Pick<PlanContext, "desired" | "delta">,
  index: ObjectIndex<K>,
  keys: Iterable<string>,
): ObjectOf<K>[] {
  const objects = unique([...keys].flatMap((key) => desired.where(index, key)));
  return delta ? objects.sort(delta.order) : objects;
}

const keysOf = <K extends Kind>({ keyOf }: RecordIndex<K>, objects: readonly ObjectOf<K>[]): Set<string> =>
  new Set(objects.flatMap((object) => keyOf(object) ?? []));

/** The objects that may differ from their records. `more` are keys that the driver has its own reason to doubt. */
export function objectsToCompare<K extends Kind>(
  context: PlanContext,
  index: RecordIndex<K>,
  more: Iterable<string> = [],
): readonly ObjectOf<K>[] {
  const { desired, delta } = context;
  if (!delta) return desired.all(index.kind);
  return objectsAt(context, index, new Set([...keysOf(index, delta.changed(index.kind)), ...more]));
}

/** The keys of the records whose objects are no longer described. */
export function releasedKeys<K extends Kind>(
  { desired, delta }: PlanContext,
  index: RecordIndex<K>,
  records: Readonly<Record<string, unknown>>,
): string[] {
  if (delta)
    return [...keysOf(index, delta.removed(index.kind))].filter(
      (key) => key in records && desired.where(index, key).length === 0,
    );
  const wanted = keysOf(index, desired.all(index.kind));
  return Object.keys(records).filter((key) => !wanted.has(key));
}

/** The objects in the namespaces that are in scope. */
export const objectsInScope = <K extends Kind>({ desired, delta, scope }: PlanContext, kind: K): ObjectOf<K>[] =>
  delta
    ? [...scope.namespaces].flatMap((netns) => desired.inside(netns, kind))
    : desired.all(kind).filter((object) => scope.namespaces.has(netnsOf(object) ?? ""));

const waitingIn = cachedBy((_: Desired) => new Map<Kind, Set<string>>());

/**
 * The keys of the objects that wait for something of which no delta tells. Their driver keeps this set, and looks at them
 * in every pass. It lasts as long as the rendering, whose first pass compares everything.
 */
export const waitingKeys = ({ desired }: PlanContext, kind: Kind): Set<string> =>
  memo(waitingIn(desired), kind, () => new Set());
