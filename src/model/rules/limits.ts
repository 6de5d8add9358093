import type { Path } from "../drafts.ts";
import { type Fault, fault } from "./fault.ts";

/** The most entries of each list. Nodes pay for every entry, and all projects share the nodes. */
export const LIMITS = {
  allocation_pools: 1000,
  allowed_address_pairs: 256,
  dns_nameservers: 16,
  extra_dhcp_opts: 64,
  fixed_ips: 1000,
  host_routes: 64,
  routes: 1000,
} as const;

type Limited = keyof typeof LIMITS;

const LIMITED = Object.keys(LIMITS) as Limited[];

export function limitFaults(path: Path, count: number, most: number, message: string, hint: string): Fault[] {
  return count > most ? [{ ...fault(path, message, hint), excess: count - most }] : [];
}

export const lengthFaults = (field: string, list: readonly unknown[] | undefined, most: number): Fault[] =>
  limitFaults(
    [field],
    list?.length ?? 0,
    most,
    `has more entries than the limit of ${most}`,
    "Merge or remove some of them.",
  );

/** The lists of a resource that are too long. It reads no entry, so it is the first check. */
export const sizeFaults = (resource: { [List in Limited]?: readonly unknown[] }): Fault[] =>
  LIMITED.filter((list) => (resource[list]?.length ?? 0) > LIMITS[list]).flatMap((list) =>
    lengthFaults(list, resource[list], LIMITS[list]),
  );
