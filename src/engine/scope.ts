import { HOST_LINKS } from "../ip-lib/host-scope.ts";
import type { Delta } from "./delta.ts";
import type { Facts } from "./facts.ts";
import type { Desired } from "./objects.ts";

/** The kinds whose driver can work alone, for some owners and with no switch. */
export type IsolatedKind = "chain";

/** How much of the host to compare, beyond what has changed since the last run. */
export interface Scope {
  everything?: boolean;
  /** Labels such as "router edge". */
  owners?: readonly string[];
  namespaces?: readonly string[];
  /** Touches nothing but the objects of this kind that `owners` have. Only standalone features render. */
  only?: IsolatedKind;
}

/** The namespaces to read and compare: those that the scope names, and those that are missing or have changed. */
export function namespacesInScope(
  scope: Scope,
  desired: Desired,
  facts: Facts,
  hasChanged: (netns: string) => boolean,
  delta?: Delta,
): Set<string> {
  const isDue = (netns: string): boolean =>
    scope.everything ||
    scope.owners?.includes(desired.ownerOf(netns) as string) ||
    scope.namespaces?.includes(netns) ||
    !facts.namespaces.get(netns) ||
    hasChanged(netns);
  const suspects = delta
    ? [...delta.namespaces, ...delta.hostChanges(facts).namespaces, ...(scope.namespaces ?? [])]
    : [...desired.namespaces.keys()];
  const names = new Set(suspects.filter((netns) => desired.hasNamespace(netns) && isDue(netns)));
  const hostLinks = delta
    ? [...delta.added("link"), ...delta.hostChanges(facts).links.flatMap((name) => desired.where(HOST_LINKS, name))]
    : desired.inside(undefined, "link");
  for (const { netns, name, peer } of hostLinks)
    if (netns === undefined && peer?.netns && !facts.host.links.has(name)) names.add(peer.netns);
  // Add the far end of each veth, since both ends are compared. A shared namespace adds only those of its missing veths.
  for (const netns of names)
    for (const { name, peer } of desired.inside(netns, "link"))
      if (peer?.netns && !facts.shared.get(netns)?.links.has(name)) names.add(peer.netns);
  return names;
}
