import type { Collection, Resource, ResourceOf } from "../resources.ts";
import { type Fault, isInherited } from "../rules/fault.ts";
import type { Placed, Resolver } from "./resolver.ts";

/** Refuses what the rules find in a resource. A fault that its stored form has too gets a warning. */
export function enforce<C extends Collection>(
  resolver: Resolver,
  collection: C,
  resource: ResourceOf[C],
  faultsOf: (resource: ResourceOf[C]) => Fault[],
  place: Placed = resolver.placeOf(collection, resource),
): void {
  const faults = faultsOf(resource);
  if (faults.length === 0) return;
  const { previous, problems } = resolver.options;
  const stored = (previous[collection] as Resource[]).find(({ id }) => id === resource.id);
  const inherited = stored ? faultsOf(stored as ResourceOf[C]) : [];
  for (const fault of faults) {
    const { path, message, hint } = fault;
    if (isInherited(fault, inherited)) problems.warn(`${place.at(path)}: ${message}. ${hint}`);
    else resolver.refuse(place, path, message, hint);
  }
}
