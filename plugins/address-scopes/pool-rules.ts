// The pure rules of subnet pools, for the file and the API alike.
import {
  bitsOf,
  type CloudReader,
  conflictFault,
  type Family,
  type Fault,
  familyOf,
  fault,
  labelOf,
  lengthFaults,
} from "nucleon/internal";
import { common, merged } from "./prefixes.ts";
import type { SubnetPool } from "./resources.ts";

export const MOST_PREFIXES = 1000;

const USUAL_MIN_PREFIXLEN = { 4: 8, 6: 64 };

const isOfOneFamily = (prefixes: readonly string[]): boolean => new Set(prefixes.map(familyOf)).size === 1;

export const defaultPoolsOf = (cloud: CloudReader, family: Family): SubnetPool[] =>
  cloud.where("subnetpools", "ip_version", String(family)).filter(({ is_default }) => is_default);

export function completePool(written: SubnetPool): SubnetPool {
  const { prefixes } = written;
  const family = familyOf(prefixes[0] ?? "");
  const min_prefixlen = written.min_prefixlen ?? USUAL_MIN_PREFIXLEN[family];
  return {
    ...written,
    prefixes: isOfOneFamily(prefixes) ? merged(prefixes) : prefixes,
    ip_version: written.ip_version ?? family,
    min_prefixlen,
    default_prefixlen: written.default_prefixlen ?? min_prefixlen,
    max_prefixlen: written.max_prefixlen ?? bitsOf(family),
  };
}

function prefixFaults({ prefixes, ip_version }: SubnetPool): Fault[] {
  if (prefixes.length === 0)
    return [fault(["prefixes"], "is empty", "Give the pool at least one CIDR.", "EmptySubnetPoolPrefixList")];
  const stray = prefixes.find((cidr) => familyOf(cidr) !== ip_version);
  if (!stray) return lengthFaults("prefixes", prefixes, MOST_PREFIXES);
  const hint = "Make one pool for each IP version.";
  return [fault(["prefixes"], `${stray} is not IPv${ip_version}, as the pool is`, hint, "PrefixVersionMismatch")];
}

function boundFaults(pool: SubnetPool): Fault[] {
  const { min_prefixlen: min, default_prefixlen: usual, max_prefixlen: max, ip_version } = pool;
  const hint = "Keep min_prefixlen <= default_prefixlen <= max_prefixlen.";
  const refusal = (field: string, message: string) => [fault([field], message, hint, "IllegalSubnetPoolPrefixBounds")];
  if (max > bitsOf(ip_version)) return refusal("max_prefixlen", `${max} is longer than an IPv${ip_version} address`);
  if (min > max) return refusal("min_prefixlen", `${min} is above max_prefixlen ${max}`);
  return usual < min || usual > max ? refusal("default_prefixlen", `${usual} is not from ${min} to ${max}`) : [];
}

/** A server's projects do not see each other's pools, not even in a scope that they share. */
const labelFor = (pool: SubnetPool, other: SubnetPool): string =>
  other.source === "server" && other.project_id !== pool.project_id && !other.shared
    ? "another project's pool"
    : labelOf("subnetpools", other);

function* scopeFaults(pool: SubnetPool, cloud: CloudReader): Iterable<Fault> {
  const scope = cloud.lookup("address_scopes", pool.address_scope_id);
  if (!scope) return;
  const label = labelOf("address_scopes", scope);
  if (scope.ip_version !== pool.ip_version)
    return yield fault(
      ["address_scope_id"],
      `${label} is for IPv${scope.ip_version}, and the pool for IPv${pool.ip_version}`,
      "Make one address scope for each IP version.",
      "IllegalSubnetPoolIpVersionAssociationToAddressScope",
    );
  for (const other of cloud.where("subnetpools", "address_scope_id", scope.id)) {
    const isRival = other.id !== pool.id && other.ip_version === pool.ip_version;
    const [both] = isRival ? common(pool.prefixes, other.prefixes) : [];
    if (both)
      return yield conflictFault(
        ["prefixes"],
        `${both} is also in ${labelFor(pool, other)} of ${label}`,
        "The pools of one address scope must not overlap.",
        "AddressScopePrefixConflict",
      );
  }
}

export function* poolFaults(pool: SubnetPool, cloud: CloudReader): Iterable<Fault> {
  const malformed = prefixFaults(pool);
  if (malformed.length > 0) return yield* malformed;
  yield* boundFaults(pool);
  const rival = pool.is_default && defaultPoolsOf(cloud, pool.ip_version).find(({ id }) => id !== pool.id);
  if (rival)
    yield fault(
      ["is_default"],
      `${labelOf("subnetpools", rival)} is the default for IPv${pool.ip_version} already`,
      "Each IP version has one default pool.",
    );
  yield* scopeFaults(pool, cloud);
}
