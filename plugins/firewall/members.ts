// Which packets count as those of a security group's members.
import {
  bitsOf,
  type Family,
  familyOf,
  hostCidr,
  indexBy,
  inRange,
  networkOf,
  type Port,
  prefixOf,
  rangeOf,
  unique,
} from "nucleon/internal";
import type { MemberPair, SecurityGroup } from "./resources.ts";

export interface MemberAddresses {
  /** These count wherever the packet comes from. */
  cidrs: string[];
  /** These count only in a frame from, or for, the pair's MAC. */
  widePairs: MemberPair[];
}

/** No one site behind a guest is larger. */
const WIDEST_SITE: Record<Family, number> = { 4: 16, 6: 48 };

const isOneAddress = (cidr: string): boolean => prefixOf(cidr) === bitsOf(familyOf(cidr));

/**
 * A pair such as 0.0.0.0/0 says what its port may send, and not that the whole internet has joined the port's groups.
 * A prefix is wide when it must take in strangers too: it is larger than a site, or it covers a member's own subnet.
 */
export function memberAddressesOf(group: SecurityGroup, ports: readonly Port[]): MemberAddresses {
  const pairs = [
    ...ports.flatMap((port) =>
      port.allowed_address_pairs.map(({ ip_address, mac_address = port.mac_address }) => ({ ip_address, mac_address })),
    ),
    ...(group.member_pairs ?? []),
  ].map((pair) => ({ ...pair, ip_address: networkOf(pair.ip_address) }));
  const all = unique([
    ...ports.flatMap(({ fixed_ips }) => fixed_ips.map(({ ip_address }) => hostCidr(ip_address))),
    ...(group.member_addresses ?? []),
    ...pairs.map(({ ip_address }) => ip_address),
  ]);
  const prefixes = all.filter((cidr) => !isOneAddress(cidr));
  if (prefixes.length === 0) return { cidrs: all, widePairs: [] };

  const hosts = Map.groupBy(all.filter(isOneAddress), familyOf);
  const numbersOf = (family: Family): bigint[] => (hosts.get(family) ?? []).map((cidr) => rangeOf(cidr).first);
  const numbers = { 4: numbersOf(4), 6: numbersOf(6) };
  const isWide = (cidr: string): boolean => {
    const [family, range] = [familyOf(cidr), rangeOf(cidr)];
    return prefixOf(cidr) < WIDEST_SITE[family] || numbers[family].some((number) => inRange(range, number));
  };
  const wide = new Set(prefixes.filter(isWide));
  const widePairs = pairs.filter(({ ip_address }) => wide.has(ip_address));
  return {
    cidrs: all.filter((cidr) => !wide.has(cidr)),
    widePairs: [...indexBy(widePairs, (pair) => `${pair.ip_address} ${pair.mac_address}`).values()],
  };
}
