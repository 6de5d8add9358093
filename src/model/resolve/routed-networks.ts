// On a routed network, a port's host decides which subnets it can have.
import { contains } from "../../addresses/ip.ts";
import { unique } from "../../util/collections.ts";
import type { Entry } from "../drafts.ts";
import { labelOf } from "../registry.ts";
import {
  destinationOf,
  isGuestPort,
  isRouterPort,
  type Network,
  type NetworkSegment,
  type Port,
  type Subnet,
} from "../resources.ts";
import { isRouted, routedUseFaults, standingFaults } from "../rules/segments.ts";
import { report } from "./faults.ts";
import type { Ipam, WantedIp } from "./ipam.ts";
import type { Resolver } from "./resolver.ts";

const segmentsOf = (resolver: Resolver, subnets: readonly Subnet[]): NetworkSegment[] =>
  unique(subnets.flatMap(({ segment_id }) => resolver.get("segments", segment_id ?? "") ?? []));

const reachedBy = (resolver: Resolver, host: string, subnets: readonly Subnet[]): NetworkSegment[] =>
  segmentsOf(resolver, subnets).filter(({ hosts }) => hosts.includes(host));

/** A guest keeps its address when it moves, so a derived one must not change with the host in silence. */
function checkMove(resolver: Resolver, entry: Entry<"ports">, port: Port, segment: NetworkSegment): void {
  const { stored, options } = resolver;
  const held = stored.lookup("ports", port.id)?.fixed_ips.find(({ subnet_id }) => {
    const subnet = resolver.get("subnets", subnet_id);
    return subnet?.network_id === port.network_id && subnet.segment_id !== segment.id;
  });
  if (held && options.onMove !== "allow")
    resolver.refuse(
      entry,
      ["binding:host_id"],
      `this edit would move ${labelOf("ports", port)} to ${labelOf("segments", segment)}, where its address ${held.ip_address} does not live`,
      "Bind it to a host of its own segment, or write its new address. --yes gives it one.",
    );
}

/** The segment that a port takes its addresses from: its host's, or else that of those it asks for. */
export function segmentOfPort(
  resolver: Resolver,
  entry: Entry<"ports">,
  port: Port,
  { network, subnets, wanted }: { network: Network; subnets: readonly Subnet[]; wanted?: readonly WantedIp[] },
): string | undefined {
  const { cloud, options } = resolver;
  const isAsked = (subnet: Subnet, { subnet_id, ip_address }: WantedIp): boolean =>
    subnet_id === undefined
      ? contains(subnet.cidr, ip_address ?? "")
      : resolver.matches("subnets", subnet_id).includes(subnet);
  const addressed = segmentsOf(
    resolver,
    subnets.filter((subnet) => wanted?.some((one) => isAsked(subnet, one))),
  );
  const isAlone = cloud.hosts.length === 0;
  const reached = reachedBy(resolver, isAlone ? options.host : port["binding:host_id"], subnets);
  // Without `hosts`, every port is this node's. If that is on no segment, its renderer says so.
  const host = isAlone ? (reached.length > 0 ? options.host : "") : port["binding:host_id"];
  const isSound = !(["hosts", "segments", "subnets"] as const).some((collection) => resolver.lacksSome(collection));
  if (isSound && wanted?.length !== 0) report(resolver, entry, standingFaults({ network, host, reached, addressed }));
  const [segment] = [...addressed, ...reached];
  if (segment && !wanted) checkMove(resolver, entry, port, segment);
  return segment?.id;
}

/** The DHCP subnets on which a host's server has an address. It serves the others by relay. */
export function dhcpSubnetsOn(resolver: Resolver, host: string, subnets: readonly Subnet[]): Subnet[] {
  const served = subnets.filter(({ enable_dhcp }) => enable_dhcp);
  if (!isRouted(subnets)) return served;
  const [segment, ...others] = reachedBy(resolver, host, subnets);
  return segment && others.length === 0 ? served.filter(({ segment_id }) => segment_id === segment.id) : [];
}

export function warnOfUnservedSegments(resolver: Resolver, hosts: readonly string[], subnets: readonly Subnet[]): void {
  if (!isRouted(subnets) || resolver.cloud.hosts.length === 0) return;
  const served = new Set(hosts.flatMap((host) => dhcpSubnetsOn(resolver, host, subnets)));
  const unserved = subnets.filter((subnet) => subnet.enable_dhcp && !served.has(subnet));
  for (const segment of segmentsOf(resolver, unserved))
    resolver.options.problems.warn(
      `no dhcp host is on ${labelOf("segments", segment)} alone, so its guests get a lease only through a DHCP relay`,
    );
}

export function checkRoutedUse(resolver: Resolver, addresses: Ipam): void {
  const { segments, ports, floatingips } = resolver.cloud;
  if (segments.length === 0) return;
  const faultsOn = (path: string[], id: string) =>
    routedUseFaults(path, resolver.get("networks", id) as Network, addresses.subnetsOf(id));
  for (const port of ports.filter(isRouterPort))
    report(resolver, resolver.placeOf("ports", port), faultsOn([], port.network_id));
  for (const fip of floatingips)
    report(resolver, resolver.placeOf("floatingips", fip), faultsOn(["floating_network_id"], fip.floating_network_id));
}

/** The hosts that did not choose a port's addresses: one that it migrates to, and one that a plugin gives it, as a trunk does. */
export function checkLaterHosts(resolver: Resolver, addresses: Ipam): void {
  const { segments, hosts, ports } = resolver.cloud;
  if (segments.length === 0 || hosts.length === 0 || resolver.options.problems.errors.length > 0) return;
  for (const port of ports.filter(isGuestPort)) {
    const subnets = addresses.subnetsOf(port.network_id);
    if (!isRouted(subnets)) continue;
    const place = resolver.placeOf("ports", port);
    const network = resolver.get("networks", port.network_id) as Network;
    const addressed = segmentsOf(
      resolver,
      subnets.filter(({ id }) => port.fixed_ips.some((ip) => ip.subnet_id === id)),
    );
    if (port.ip_allocation && port["binding:host_id"])
      resolver.refuse(
        place,
        ["fixed_ips"],
        "is required on a routed network, for a port that has its host from another",
        "Name a subnet of that host's segment.",
      );
    for (const host of addressed.length > 0 ? [port["binding:host_id"], destinationOf(port) ?? ""] : [])
      report(
        resolver,
        place,
        standingFaults({ network, host, reached: reachedBy(resolver, host, subnets), addressed }),
      );
  }
}
