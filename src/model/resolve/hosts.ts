import { familyOf } from "../../addresses/ip.ts";
import { unique } from "../../util/collections.ts";
import { didYouMean, listSome, quote } from "../../util/text.ts";
import { matchHost } from "../derive.ts";
import type { Entry, Path } from "../drafts.ts";
import type { Host, Role } from "../resources.ts";
import type { Placed, Resolver } from "./resolver.ts";

export function resolveHosts(resolver: Resolver, entries: readonly Entry<"hosts">[]): void {
  const holders = new Map<string, string>();
  const family = familyOf(entries.find(({ draft }) => draft.local_ip)?.draft.local_ip ?? "");
  for (const entry of entries) {
    const { name, local_ip, roles, dvr_mac, ssh, dhcp_offset, fg_offset, agent_mode } = entry.draft;
    const host: Host = {
      id: name,
      name,
      source: entry.source,
      local_ip,
      roles: unique(roles).sort(),
      physnets: entry.draft.physnets && unique(entry.draft.physnets).sort(),
      dvr_mac,
      ssh,
      agent_mode,
      dhcp_offset,
      fg_offset,
    };
    if (!resolver.add("hosts", host, entry)) continue;
    for (const field of ["local_ip", "dvr_mac", "dhcp_offset", "fg_offset"] as const) {
      const value = host[field];
      if (value === undefined) continue;
      const holder = holders.get(`${field}/${value}`);
      if (holder)
        resolver.refuse(entry, [field], `${value} is also the ${field} of host ${holder}`, "Each host needs its own.");
      holders.set(`${field}/${value}`, name);
    }
    if (local_ip && familyOf(local_ip) !== family) {
      resolver.refuse(
        entry,
        ["local_ip"],
        `${local_ip} cannot reach the IPv${family} endpoints of the other hosts`,
        "Use one IP version for all tunnel endpoints.",
      );
    }
  }
}

/** The hosts that have a role. Without `hosts`, this node has them all. */
export const hostsWithRole = ({ cloud, options }: Resolver, role: Role): string[] =>
  cloud.hosts.length === 0
    ? [options.host]
    : cloud.hosts.filter(({ roles }) => roles.includes(role)).map(({ name }) => name);

/** Those of the names that are `l3` hosts now, as `hosts` spells them. */
export const stillGateways = ({ cloud }: Resolver, names: readonly string[] = []): string[] =>
  names.flatMap((name) => {
    const host = matchHost(cloud.hosts, name);
    return host?.roles.includes("l3") ? host.name : [];
  });

/** A host's name as `hosts` spells it. */
export function findHost(resolver: Resolver, name: string, from: Placed, path: Path): string {
  const { hosts } = resolver.cloud;
  const host = resolver.get("hosts", name) ?? matchHost(hosts, name);
  if (!host && hosts.length > 0 && !resolver.lacksSome("hosts")) {
    const names = hosts.map((known) => known.name);
    const hint = matchHost(resolver.stored.cloud.hosts, name)
      ? "This edit removes it. Give its guests another host; routers and services follow if you run `nucleon pin FILE` first."
      : (didYouMean(name, names) ?? `The hosts are: ${listSome(names)}.`);
    resolver.refuse(from, path, `host ${quote(name)} is not in hosts`, hint);
  }
  return host?.name ?? name;
}
