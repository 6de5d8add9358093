import type { Family, Resource } from "nucleon/internal";

/** Addresses of one IP version that do not overlap, and so can be routed to each other without NAT. */
export interface AddressScope extends Resource {
  ip_version: Family;
  shared: boolean;
}

export interface SubnetPool extends Resource {
  /** Sorted, and merged into the fewest CIDRs. */
  prefixes: string[];
  ip_version: Family;
  min_prefixlen: number;
  default_prefixlen: number;
  max_prefixlen: number;
  /** What one project may take of it by the API: IPv4 addresses, or IPv6 /64s. */
  default_quota: number | null;
  address_scope_id: string | null;
  is_default: boolean;
  shared: boolean;
}

declare module "nucleon" {
  interface ResourceOf {
    address_scopes: AddressScope;
    subnetpools: SubnetPool;
  }

  interface Subnet {
    subnetpool_id?: string | null;
  }
}
