import { familyOf, type IpRange, rangeOf } from "./ip.ts";

/**
 * The ranges that IP stacks treat unlike ordinary unicast, the narrower before the wider. Linux routes the others of
 * IANA's special-purpose registries like any address: 100.64.0.0/10, 240.0.0.0/4, 64:ff9b::/96, documentation ranges.
 */
const SPECIAL = [
  ["0.0.0.0/32", "unspecified"],
  ["0.0.0.0/8", "reserved"],
  ["127.0.0.0/8", "loopback"],
  ["224.0.0.0/4", "multicast"],
  ["255.255.255.255/32", "broadcast"],
  ["::/128", "unspecified"],
  ["::1/128", "loopback"],
  ["::/96", "IPv4-compatible"],
  ["::ffff:0:0/96", "IPv4-mapped"],
  ["fe80::/10", "link-local"],
  ["ff00::/8", "multicast"],
] as const;

export type SpecialKind = (typeof SPECIAL)[number][1];

export interface SpecialRange extends IpRange {
  cidr: string;
  kind: SpecialKind;
}

const BY_FAMILY = Map.groupBy(
  SPECIAL.map(([cidr, kind]): SpecialRange => ({ cidr, kind, ...rangeOf(cidr) })),
  ({ cidr }) => familyOf(cidr),
);

/** The special ranges of the address's or CIDR's IP version. */
export const specialRangesFor = (address: string): readonly SpecialRange[] => BY_FAMILY.get(familyOf(address)) ?? [];
