import {
  bitsOf,
  contains,
  familyOf,
  hostRangeOf,
  type IpRange,
  inRange,
  ipFromNumber,
  ipToNumber,
  overlaps,
  prefixOf,
  rangeOf,
} from "../../addresses/ip.ts";
import { memo } from "../../util/collections.ts";
import type { Entry } from "../drafts.ts";
import { isAutoAddressed, labelOf, type Network, type Subnet } from "../resources.ts";
import type { Resolver } from "./resolver.ts";

type Pool = Subnet["allocation_pools"][number];

export const poolRange = ({ start, end }: Pool): IpRange => ({ first: ipToNumber(start), last: ipToNumber(end) });

export const defaultGateway = (cidr: string): string | null =>
  prefixOf(cidr) === bitsOf(familyOf(cidr)) ? null : ipFromNumber(hostRangeOf(cidr).first, familyOf(cidr));

/** Every host address but the gateway's. */
export function defaultPools(cidr: string, gateway: string | null): Pool[] {
  const hosts = hostRangeOf(cidr);
  const hole = gateway !== null && contains(cidr, gateway) ? ipToNumber(gateway) : -1n;
  const ranges = inRange(hosts, hole)
    ? [
        { ...hosts, last: hole - 1n },
        { ...hosts, first: hole + 1n },
      ]
    : [hosts];
  return ranges
    .filter(({ first, last }) => first <= last)
    .map(({ first, last }) => ({
      start: ipFromNumber(first, familyOf(cidr)),
      end: ipFromNumber(last, familyOf(cidr)),
    }));
}

function checkPools(
  resolver: Resolver,
  entry: Entry<"subnets">,
  { cidr, gateway_ip: gateway, allocation_pools: pools }: Subnet,
): void {
  const ranges = pools.map(poolRange);
  const hosts = hostRangeOf(cidr);
  for (const [index, range] of ranges.entries()) {
    const { start, end } = pools[index] as Pool;
    const refuse = (fault: string, hint: string): undefined =>
      resolver.refuse(entry, ["allocation_pools", index], `${start} to ${end} ${fault}`, hint);
    if (![start, end].every((ip) => contains(cidr, ip) && inRange(hosts, ipToNumber(ip))))
      refuse(`leaves the host addresses of ${cidr}`, "Keep the pool inside the subnet.");
    else if (range.first > range.last) refuse("runs backwards", "Swap start and end.");
    else if (gateway && contains(cidr, gateway) && inRange(range, ipToNumber(gateway)))
      refuse(`holds the gateway ${gateway}`, "Leave the gateway out of the pool.");
    else if (ranges.slice(0, index).some((other) => other.first <= range.last && range.first <= other.last))
      refuse("overlaps another pool", "Merge the two.");
  }
}

function checkFamilies(resolver: Resolver, entry: Entry<"subnets">, subnet: Subnet): void {
  const version = subnet.ip_version;
  const foreign = (path: (string | number)[], address: string | null): void => {
    if (address && familyOf(address) !== version)
      resolver.refuse(
        entry,
        path,
        `${address} is not IPv${version}, as the subnet is`,
        "Use one IP version within a subnet.",
      );
  };
  if ((entry.draft.ip_version ?? version) !== version)
    resolver.refuse(entry, ["ip_version"], `${subnet.cidr} is IPv${version}`, "Correct ip_version, or leave it out.");
  foreign(["gateway_ip"], subnet.gateway_ip);
  for (const [index, server] of subnet.dns_nameservers.entries()) foreign(["dns_nameservers", index], server);
  for (const [index, route] of subnet.host_routes.entries()) {
    for (const field of ["destination", "nexthop"] as const) foreign(["host_routes", index, field], route[field]);
  }
}

function checkIpv6(resolver: Resolver, entry: Entry<"subnets">, subnet: Subnet, network: Network): void {
  const { ipv6_ra_mode: advertised, ipv6_address_mode: addressed } = subnet;
  const field = addressed ? "ipv6_address_mode" : "ipv6_ra_mode";
  if (subnet.ip_version === 6 && network.mtu < 1280)
    resolver.refuse(
      entry,
      ["cidr"],
      `IPv6 needs an MTU of 1280, and ${labelOf("networks", network)} has ${network.mtu}`,
      "Raise the network's mtu.",
    );
  if (!advertised && !addressed) return;
  if (subnet.ip_version === 4) resolver.refuse(entry, [field], "applies to IPv6 subnets only", "Remove the field.");
  else if (advertised && addressed && advertised !== addressed)
    resolver.refuse(entry, [field], `${addressed} contradicts ipv6_ra_mode ${advertised}`, "Make the two equal.");
  else if (!subnet.enable_dhcp)
    resolver.refuse(entry, [field], "needs enable_dhcp", "Turn enable_dhcp on, or remove the mode.");
  else if (isAutoAddressed(subnet) && prefixOf(subnet.cidr) !== 64)
    resolver.refuse(entry, ["cidr"], `${addressed ?? advertised} needs a /64`, "Use a /64, or dhcpv6-stateful.");
}

function checkAddressing(resolver: Resolver, entry: Entry<"subnets">, subnet: Subnet): void {
  const { cidr, gateway_ip: gateway } = subnet;
  if (subnet.enable_dhcp && prefixOf(cidr) > bitsOf(subnet.ip_version) - 2) {
    resolver.refuse(entry, ["cidr"], `${cidr} is too small for DHCP`, "Use a larger subnet, or turn enable_dhcp off.");
  }
  if (["224.0.0.0/4", "127.0.0.0/8", "0.0.0.0/8", "ff00::/8"].some((reserved) => overlaps(reserved, cidr))) {
    resolver.refuse(
      entry,
      ["cidr"],
      `${cidr} takes in multicast, loopback or reserved addresses`,
      "Use a unicast range.",
    );
  }
  const usable = subnet.ip_version === 4 ? hostRangeOf(cidr) : rangeOf(cidr);
  if (gateway && contains(cidr, gateway) && !inRange(usable, ipToNumber(gateway))) {
    resolver.refuse(
      entry,
      ["gateway_ip"],
      `${gateway} is not a host address of ${cidr}`,
      "Use another address, or null for no gateway.",
    );
  }
}

export function resolveSubnets(resolver: Resolver, entries: readonly Entry<"subnets">[]): void {
  const byNetwork = new Map<string, Subnet[]>();
  for (const entry of entries) {
    const { draft } = entry;
    const network = resolver.find("networks", draft.network_id, entry, ["network_id"]);
    if (!network) {
      resolver.reject("subnets", entry);
      continue;
    }
    const gateway = draft.gateway_ip === undefined ? defaultGateway(draft.cidr) : draft.gateway_ip;
    const subnet: Subnet = {
      ...resolver.identify("subnets", entry, `${network.id}/${draft.cidr}`),
      network_id: network.id,
      ip_version: familyOf(draft.cidr),
      cidr: draft.cidr,
      gateway_ip: gateway,
      enable_dhcp: draft.enable_dhcp,
      allocation_pools: draft.allocation_pools ?? defaultPools(draft.cidr, gateway),
      dns_nameservers: draft.dns_nameservers,
      host_routes: draft.host_routes,
      ipv6_ra_mode: draft.ipv6_ra_mode,
      ipv6_address_mode: draft.ipv6_address_mode,
    };
    checkFamilies(resolver, entry, subnet);
    checkAddressing(resolver, entry, subnet);
    checkPools(resolver, entry, subnet);
    checkIpv6(resolver, entry, subnet, network);
    if (!resolver.add("subnets", subnet, entry)) continue;

    const siblings = memo(byNetwork, network.id, () => []);
    const clash = siblings.find((other) => overlaps(other.cidr, subnet.cidr));
    if (clash)
      resolver.refuse(
        entry,
        ["cidr"],
        `${subnet.cidr} overlaps ${labelOf("subnets", clash)} (${clash.cidr})`,
        "Subnets of one network must not overlap.",
      );
    siblings.push(subnet);
  }
}
