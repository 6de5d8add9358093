// A daemon tells what has changed by object identity. So whatever an edit leaves equal must be the stored object itself.
import { indexBy, same } from "../util/collections.ts";
import type { Model } from "./model.ts";
import type { Cloud, Resource } from "./resources.ts";

/** The items of `list`, less those that `other` has in the same place, counted from either end. It only compares pointers. */
export function outOfPlace<T>(list: readonly T[], other: readonly T[]): T[] {
  if (list === other) return [];
  const shift = other.length - list.length;
  return list.filter((item, index) => item !== other[index] && (index + shift < 0 || item !== other[index + shift]));
}

const keepValue = <T>(stored: T, next: T): T => (stored === next || same(stored, next) ? stored : next);

function keepResources(stored: Resource[] | undefined, next: Resource[]): Resource[] {
  if (!stored || stored === next) return next;
  const earlier = indexBy(outOfPlace(stored, next), ({ id }) => id);
  const twins = new Map<Resource, Resource>();
  for (const resource of outOfPlace(next, stored)) {
    const old = earlier.get(resource.id);
    if (old && old !== resource && same(old, resource)) twins.set(resource, old);
  }
  const kept = twins.size > 0 ? next.map((resource) => twins.get(resource) ?? resource) : next;
  return kept.length === stored.length && kept.every((resource, index) => resource === stored[index]) ? stored : kept;
}

const hasSameMembers = <T extends object>(a: T, b: T): boolean =>
  (Object.keys({ ...a, ...b }) as (keyof T)[]).every((key) => a[key] === b[key]);

/** `next` with each member passed through `keep`, or else `stored` or `next` itself if that has the same members. */
function keepMembers<T>(
  stored: Record<string, T> | undefined,
  next: Record<string, T>,
  keep: (stored: T | undefined, next: T) => T | undefined,
): Record<string, T> {
  if (!stored || stored === next) return next;
  const kept = Object.fromEntries(Object.entries(next).map(([key, member]) => [key, keep(stored[key], member) as T]));
  return [stored, next].find((whole) => hasSameMembers(whole, kept)) ?? kept;
}

/** `next`, made of the stored resources and collections wherever they are equal. */
export const keepCloud = (stored: Cloud, next: Cloud): Cloud =>
  keepMembers<Resource[]>(stored, next, keepResources) as Cloud;

/** The same for the rest of a model, whose cloud has been through `keepCloud`. */
export function keepModel(stored: Model, next: Model): Model {
  const kept: Model = {
    ...next,
    agents: keepValue(stored.agents, next.agents),
    origin: keepValue(stored.origin, next.origin),
    defaulted: keepValue(stored.defaulted, next.defaulted),
    settings: keepValue(stored.settings, next.settings),
    slots: keepMembers(stored.slots, next.slots, (old, slot) => keepMembers(old, slot, keepValue)),
  };
  return hasSameMembers(stored, kept) ? stored : kept;
}
