// What a pool asks of its subnets, and a network of their pools.
import {
  type CloudReader,
  cachedBy,
  conflictFault,
  contains,
  type Fault,
  fault,
  labelOf,
  prefixOf,
  rangeOf,
  type Subnet,
} from "nucleon/internal";
import { defaultPoolsOf } from "./pool-rules.ts";
import { byFirst } from "./prefixes.ts";
import type { SubnetPool } from "./resources.ts";
import { describeScope, scopeOfSubnet } from "./scopes.ts";

/** As it may be written. The wish stays only where it cannot be met, for the check. */
type WrittenSubnet = Subnet & { use_default_subnetpool?: boolean };

export function withDefaultPool(subnet: WrittenSubnet, cloud: CloudReader): WrittenSubnet {
  if (subnet.use_default_subnetpool === undefined) return subnet;
  const met = { ...subnet, use_default_subnetpool: undefined };
  if (!subnet.use_default_subnetpool) return met;
  const [pool] = subnet.subnetpool_id ? [] : defaultPoolsOf(cloud, subnet.ip_version);
  return pool ? { ...met, subnetpool_id: pool.id } : subnet;
}

export const defaultPoolFault = ({ subnetpool_id, ip_version }: Pick<Subnet, "subnetpool_id" | "ip_version">): Fault =>
  fault(
    ["use_default_subnetpool"],
    subnetpool_id ? "cannot stand beside subnetpool_id" : `no IPv${ip_version} pool is the default`,
    subnetpool_id ? "Give one of the two." : "Set is_default on a pool, or name one in subnetpool_id.",
    "BadRequest",
  );

/** Whether the pool gives out subnets of this IP version and prefix length. `field` is what asks for the length. */
export function shapeFaults(pool: SubnetPool, family: number, length: number, field: string): Fault[] {
  const { min_prefixlen: min, max_prefixlen: max, ip_version } = pool;
  const label = labelOf("subnetpools", pool);
  if (family !== ip_version)
    return [fault(["subnetpool_id"], `${label} is for IPv${ip_version}`, `Name an IPv${family} pool.`, "BadRequest")];
  if (length >= min && length <= max) return [];
  const code = length < min ? "MinPrefixSubnetAllocationError" : "MaxPrefixSubnetAllocationError";
  const hint = "Choose such a size, or change the pool's min_prefixlen or max_prefixlen.";
  return [fault([field], `is a /${length}, and ${label} gives out /${min} to /${max}`, hint, code)];
}

export function fitFaults({ cidr, ip_version }: Subnet, pool: SubnetPool): Fault[] {
  const misshapen = shapeFaults(pool, ip_version, prefixOf(cidr), "cidr");
  if (misshapen.length > 0 || pool.prefixes.some((prefix) => contains(prefix, cidr))) return misshapen;
  const message = `${cidr} is not within the prefixes of ${labelOf("subnetpools", pool)}`;
  return [fault(["cidr"], message, "Choose a part of them, or add a prefix to the pool.", "SubnetAllocationError")];
}

/** For each of a pool's subnets that overlaps another, one such other. One sort serves the checks of them all. */
const overlapsAmong = cachedBy((subnets: readonly Subnet[]): ReadonlyMap<string, Subnet> => {
  const [widest, ...others] = subnets.map((subnet) => ({ subnet, ...rangeOf(subnet.cidr) })).sort(byFirst);
  const found = new Map<string, Subnet>();
  let reach = widest;
  for (const one of others) {
    if (reach && one.first <= reach.last) found.set(one.subnet.id, reach.subnet).set(reach.subnet.id, one.subnet);
    if (!reach || one.last > reach.last) reach = one;
  }
  return found;
});

function* overlapFaults(subnet: Subnet, pool: SubnetPool, cloud: CloudReader): Iterable<Fault> {
  const other = overlapsAmong(cloud.where("subnets", "subnetpool_id", pool.id)).get(subnet.id);
  // The other subnet may be another project's, so only its addresses are named.
  if (other)
    yield conflictFault(
      ["cidr"],
      `${subnet.cidr} overlaps ${other.cidr}, which is also taken from ${labelOf("subnetpools", pool)}`,
      "The subnets of one pool must not overlap, even on different networks.",
      "SubnetAllocationError",
    );
}

/** A router's port has one scope for each IP version, so a network has too. */
export function* affinityFaults(subnet: Subnet, cloud: CloudReader): Iterable<Fault> {
  const scope = scopeOfSubnet(cloud, subnet);
  const other = cloud
    .where("subnets", "network_id", subnet.network_id)
    .find(
      (one) =>
        one.ip_version === subnet.ip_version &&
        (one.subnetpool_id ?? null) !== (subnet.subnetpool_id ?? null) &&
        (!scope || scopeOfSubnet(cloud, one) !== scope),
    );
  if (!other) return;
  const otherScope = subnet.subnetpool_id ? scopeOfSubnet(cloud, other) : undefined;
  const source = other.subnetpool_id ? "from another pool" : "from no pool";
  yield fault(
    ["subnetpool_id"],
    `${labelOf("subnets", other)} of the same network is ${otherScope ? `in ${describeScope(cloud, otherScope)}` : source}`,
    `A network's IPv${subnet.ip_version} subnets come from one pool, from pools of one address scope, or all from none.`,
    otherScope ? "NetworkAddressScopeAffinityError" : "NetworkSubnetPoolAffinityError",
  );
}

export function* pooledSubnetFaults(subnet: WrittenSubnet, cloud: CloudReader): Iterable<Fault> {
  if (subnet.use_default_subnetpool) return yield defaultPoolFault(subnet);
  const pool = cloud.lookup("subnetpools", subnet.subnetpool_id);
  const misfits = pool ? fitFaults(subnet, pool) : [];
  if (misfits.length > 0) return yield* misfits;
  if (pool) yield* overlapFaults(subnet, pool, cloud);
  yield* affinityFaults(subnet, cloud);
}
