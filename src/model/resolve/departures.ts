// A pinned file loses a gateway by its entry in `hosts` alone. Other fields may still name it: a router's `host`, or a
// service's port that is declared. The pins tell such a name from a misspelt one, which stays an error.
import { matchHost } from "../derive.ts";
import type { Drafts } from "../drafts.ts";
import { isAgentPort, isRouterPort } from "../resources.ts";

/** The drafts without the ties of services to hosts that have left, and the names of those hosts that had any. */
export function withoutDepartedHosts(
  drafts: Drafts,
  hosts: readonly { name: string }[],
): { drafts: Drafts; departed: string[] } {
  if (hosts.length === 0) return { drafts, departed: [] };
  const gone = [
    ...new Set([
      ...drafts.routers.flatMap(({ draft }) => draft.pinned_hosts ?? []),
      ...drafts.subnets.flatMap(({ draft: { pinned_ips: pins } }) => Object.keys({ ...pins?.dhcp, ...pins?.fg })),
    ]),
  ].flatMap((name) => (matchHost(hosts, name) ? [] : { name }));
  if (gone.length === 0) return { drafts, departed: [] };

  const departed = new Set<string>();
  function hasLeft(name: string | undefined): boolean {
    const host = name && !matchHost(hosts, name) && matchHost(gone, name);
    if (host) departed.add(host.name);
    return Boolean(host);
  }
  const routers = drafts.routers.map((entry) =>
    hasLeft(entry.draft.host) ? { ...entry, draft: { ...entry.draft, host: undefined } } : entry,
  );
  // A router's port follows its router. A DHCP server's or an `fg-` port belongs to its host, and leaves with it.
  const ports = drafts.ports.flatMap((entry) => {
    const { draft } = entry;
    if (!(isRouterPort(draft) || isAgentPort(draft)) || !hasLeft(draft["binding:host_id"])) return entry;
    return isRouterPort(draft) ? { ...entry, draft: { ...draft, "binding:host_id": "" } } : [];
  });
  return { drafts: { ...drafts, routers, ports }, departed: [...departed] };
}
