// The addresses that match a security group as a rule's remote.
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
  /** These match with any MAC. */
  cidrs: string[];
  /** These match only in a frame from or to the pair's MAC. */
  widePairs: MemberPair[];
}

/** The shortest prefix that is taken for a real site behind a guest. */
const WIDEST_SITE: Record<Family, number> = { 4: 16, 6: 48 };

const isOneAddress = (cidr: string): boolean => prefixOf(cidr) === bitsOf(familyOf(cidr));

/**
 * Splits a group's member addresses into plain CIDRs and wide address pairs. A pair such as 0.0.0.0/0 says what its
 * port may send, not that the whole internet has joined the group. A prefix is wide when it must include non-members:
 * it is larger than a site, or it covers a member's own address.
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
