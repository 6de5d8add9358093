import { contains, DeviceOwner, familyOf, isTunnelType, type Network, type NetworkType, opt } from "nucleon/internal";
import type { Segment } from "../../wire/objects.ts";
import { portsOf } from "../../wire/routers.ts";
import type { CloudBuilder } from "./builder.ts";
import { hostAt } from "./hosts.ts";
import { screenSubnet, segmentFault } from "./screening.ts";

/** The segment that a port here is bound to, or else the first that this node can reach, as the server would bind it. */
function segmentOf(cloud: CloudBuilder, id: string, segments: readonly Segment[]): Segment | undefined {
  const { config } = cloud.context;
  const isReachable = ({ type, physnet }: Segment): boolean =>
    physnet ? config.get(opt.bridgeMappings).has(physnet) : config.get(opt.tunnelTypes).some((own) => own === type);
  const bound = cloud.boundSegments.get(id);
  // A network's only segment may be given a new id, and its ports are not pushed again.
  const isCurrent = segments.length > 1 || segments[0]?.type !== bound?.type;
  return (isCurrent ? bound : undefined) ?? segments.find(isReachable) ?? segments[0];
}

function addNetwork(cloud: CloudBuilder, id: string, isHere: boolean, isExternal: boolean): void {
  const known = cloud.shared.networks.get(id);
  const segment = known && segmentOf(cloud, id, known.segments);
  if (!known || !segment) return;
  const fault = segmentFault(segment);
  if (fault) {
    cloud.faults.about("networks", id)(fault);
    return;
  }
  const type = segment.type as NetworkType;
  const fdb = isHere && isTunnelType(type) ? cloud.shared.population?.tables.get(id) : undefined;
  const others = [...(fdb?.flooded ?? [])].map((endpoint) => hostAt(cloud, endpoint));
  for (const [mac, { ips }] of fdb?.entries ?? []) cloud.addFdbEntry(id, mac, ips);
  const network: Network = {
    ...known.fields,
    dns_domain: cloud.dnsDomains.get(id),
    "router:external": isExternal,
    "provider:network_type": type,
    "provider:physical_network": segment.physnet,
    "provider:segmentation_id": segment.id,
    hosts: [...(isHere ? [cloud.context.host] : []), ...others].sort(),
  };
  cloud.add("networks", [network]);
  cloud.add("subnets", cloud.dhcpSubnets.get(id) ?? known.subnets);
  cloud.warn(...known.warnings);
}

/** Overlays the cached subnets with the routers' copies, since a router is notified of changes that the cache may miss. */
function addRouterSubnets({ routers, tables, dhcpSubnets }: CloudBuilder): void {
  for (const { port, subnets, otherSubnets } of routers.flatMap(portsOf)) {
    const { network_id } = port;
    for (const subnet of tables.networks.has(network_id) ? [...subnets, ...otherSubnets] : []) {
      const present = tables.subnets.get(subnet.id);
      if (present && dhcpSubnets.has(network_id)) continue;
      const bare = { name: "", source: "server" as const, enable_dhcp: false, allocation_pools: [], host_routes: [] };
      const modes = { ip_version: familyOf(subnet.cidr), ipv6_address_mode: subnet.ipv6_ra_mode };
      tables.subnets.set(subnet.id, { ...bare, ...modes, network_id, ...present, ...subnet });
    }
  }
}

/** Drops the cached subnets that a router's reply shows to be deleted. */
function dropStaleSubnets({ routers, tables, dhcpSubnets, pluggedPorts }: CloudBuilder): void {
  const routerPorts = routers.flatMap(portsOf).filter(({ subnets }) => subnets.length > 0);
  const covered = new Set(routerPorts.map(({ port }) => port.network_id));
  const current = new Set([
    ...routerPorts.flatMap(({ subnets, otherSubnets }) => [...subnets, ...otherSubnets].map(({ id }) => id)),
    ...[...pluggedPorts.values()].flatMap(({ fixed_ips }) => fixed_ips.map(({ subnet_id }) => subnet_id)),
  ]);
  for (const { id, network_id } of tables.subnets.values())
    if (covered.has(network_id) && !current.has(id) && !dhcpSubnets.has(network_id)) tables.subnets.delete(id);
}

const LINK_LOCAL = "169.254.0.0/16";

function screenSubnets({ tables: { subnets }, faults, ports }: CloudBuilder): void {
  const haNetworks = new Set(
    ports.values().flatMap(({ port }) => (port.device_owner === DeviceOwner.HA_VRRP ? [port.network_id] : [])),
  );
  for (const subnet of subnets.values()) {
    // Neutron's HA networks are link-local, which no routed subnet may be.
    if (haNetworks.has(subnet.network_id) && !subnet.enable_dhcp && contains(LINK_LOCAL, subnet.cidr)) continue;
    const usable = screenSubnet(subnet, faults.about("subnets", subnet.id));
    if (faults.has("subnets", subnet.id))
      faults.imply("networks", subnet.network_id, `its subnet ${subnet.id} has a fault`);
    if (usable) subnets.set(subnet.id, usable);
    else subnets.delete(subnet.id);
  }
}

/** Adds the networks that have a port here or are a router's external network, with their subnets. */
export function addNetworks(cloud: CloudBuilder): void {
  const here = new Set(
    [...cloud.ports.values()].flatMap(({ port }) => (cloud.isLocal(port.id) ? port.network_id : [])),
  );
  const external = new Set(cloud.routers.flatMap(({ gateway }) => gateway?.port.network_id ?? []));
  for (const id of here.union(external)) addNetwork(cloud, id, here.has(id), external.has(id));
  addRouterSubnets(cloud);
  dropStaleSubnets(cloud);
  screenSubnets(cloud);
}
