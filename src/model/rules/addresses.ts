import { contains, familyOf, hostRangeOf, inRange, ipToNumber, rangeOf } from "../../addresses/ip.ts";
import { type SpecialKind, specialRangesFor } from "../../addresses/special.ts";
import type { Path } from "../drafts.ts";
import { type Fault, fault } from "./fault.ts";

/** The special ranges that serve in each role all the same. */
const ROLES = {
  /** Fixed IPs, pools and floating IPs lie in a subnet, so its rule is theirs too. */
  subnet: [],
  gateway: ["link-local"],
  "router's next hop": [],
  "router's destination": ["reserved"],
  /** The unspecified address says that the destination is on the link (RFC 3442). */
  "next hop": ["unspecified", "link-local"],
  destination: ["reserved", "multicast", "broadcast", "link-local"],
  /** As in Neutron, the unspecified address asks for no name server at all. */
  "name server": ["unspecified", "link-local"],
  /** An allowed address pair. A host without an address sends from the unspecified one. */
  "source address": ["unspecified", "reserved", "link-local"],
} as const satisfies Record<string, SpecialKind[]>;

export type AddressRole = keyof typeof ROLES;

/**
 * Why an address or a CIDR cannot serve in a role, if it cannot. No host of a subnet may be special. Any other prefix
 * fails only if all of it is: 0.0.0.0/0 is a good destination.
 */
export function unfitFor(role: AddressRole, address: string): string | undefined {
  const { first, last } = role === "subnet" ? hostRangeOf(address) : rangeOf(address);
  const ranges = specialRangesFor(address);
  const holder = ranges.find((range) => range.first <= first && last <= range.last);
  const special =
    holder ?? (role === "subnet" ? ranges.find((range) => range.first <= last && first <= range.last) : undefined);
  if (!special || (ROLES[role] as readonly SpecialKind[]).includes(special.kind)) return undefined;
  const cause = holder ? `it is ${special.kind}` : `it takes in ${special.cidr}, which is ${special.kind}`;
  return `${address} cannot be a ${role}: ${cause}`;
}

export function roleFaults(path: Path, role: AddressRole, address: string, hint = "Use a unicast address."): Fault[] {
  const message = unfitFor(role, address);
  return message ? [fault(path, message, hint)] : [];
}

/** An IPv4 subnet's own address, or its broadcast address. IPv6 has none: its first address is its routers' anycast. */
export const isEdgeOf = (cidr: string, ip: string): boolean =>
  familyOf(cidr) === 4 && contains(cidr, ip) && !inRange(hostRangeOf(cidr), ipToNumber(ip));
