import type { Path } from "../drafts.ts";
import { type Fault, fault } from "./fault.ts";

/** The most entries of each list. Nodes pay for every entry, and all projects share the nodes. */
export const LIMITS = {
  addresses: 20_000,
  allocation_pools: 1000,
  allowed_address_pairs: 256,
  dns_nameservers: 16,
  extra_dhcp_opts: 64,
  fixed_ips: 1000,
  host_routes: 64,
  routes: 1000,
  security_groups: 256,
} as const;

type Limited = keyof typeof LIMITS;

export function limitFaults(path: Path, count: number, most: number, message: string, hint: string): Fault[] {
  return count > most ? [{ ...fault(path, message, hint), excess: count - most }] : [];
}

/** The lists of a resource that are too long. It reads no entry, so it is the first check. */
export const sizeFaults = (resource: { [List in Limited]?: readonly unknown[] }): Fault[] =>
  (Object.keys(LIMITS) as Limited[]).flatMap((list) =>
    limitFaults(
      [list],
      resource[list]?.length ?? 0,
      LIMITS[list],
      `has more entries than the limit of ${LIMITS[list]}`,
      "Merge or remove some of them.",
    ),
  );

/** Each address that a rule refers to is a flow, so many groups must not add up to what one may not be. */
export const PROJECT_ADDRESSES = 100_000;

/** For all of one project's address groups. */
export const projectAddressFaults = (groups: readonly { addresses: readonly string[] }[]): Fault[] =>
  limitFaults(
    ["addresses"],
    groups.reduce((sum, { addresses }) => sum + addresses.length, 0),
    PROJECT_ADDRESSES,
    `takes the project's address groups past the limit of ${PROJECT_ADDRESSES} entries in all`,
    "Merge addresses into prefixes, or delete a group.",
  );
