import type { Drafts, Locator } from "../drafts.ts";
import type { Cloud, Collection, Resource } from "../resources.ts";
import { withoutDepartedHosts } from "./departures.ts";
import { associateFloatingIps, resolveFloatingIps } from "./floating-ips.ts";
import { resolveHosts } from "./hosts.ts";
import { Ipam } from "./ipam.ts";
import { resolvePluginKinds } from "./kinds.ts";
import { resolveNetworks } from "./networks.ts";
import { assignMacs, checkDeviceNames, resolvePorts } from "./ports.ts";
import { type ResolveOptions, Resolver } from "./resolver.ts";
import { checkLaterHosts, checkRoutedUse } from "./routed-networks.ts";
import { checkRouters, resolveRouters } from "./routers.ts";
import { resolveSegments, withFirstSegments } from "./segments.ts";
import { ServiceAddresses } from "./service-addresses.ts";
import { addDhcpPorts, addFloatingGatewayPorts } from "./service-ports.ts";
import { resolveSubnets } from "./subnets.ts";

export interface Resolution {
  cloud: Cloud;
  /** Where the resource with this id was written, for messages. */
  locate: (collection: Collection, resource: Resource) => Locator;
  /** The ports and floating IPs that got the next free address of a pool. */
  derived: ReadonlySet<string>;
}

/** Follows references, derives what was left out, and checks the whole. The cloud is sound only if no problem was added. */
export function resolveCloud(written: Drafts, options: ResolveOptions): Resolution {
  const resolver = new Resolver(options);
  resolveHosts(resolver, written.hosts);
  const { drafts, departed } = withoutDepartedHosts(written, resolver.cloud.hosts);
  for (const name of departed)
    options.problems.warn(`host ${name} has left, but routers or service ports still name it; they do without it`);
  resolveNetworks(resolver, withFirstSegments(resolver, drafts));
  resolveSegments(resolver, drafts);
  resolveSubnets(resolver, drafts.subnets);

  const addresses = new Ipam(resolver);
  const services = new ServiceAddresses(resolver, addresses);
  resolvePorts(resolver, addresses, drafts.ports);
  resolveRouters(resolver, services, drafts.routers);
  if (!options.withoutAgentPorts) addDhcpPorts(resolver, services);
  const floatingIps = resolveFloatingIps(resolver, addresses, drafts.floatingips);
  if (!options.withoutAgentPorts) addFloatingGatewayPorts(resolver, services);
  assignMacs(resolver);
  addresses.allocate();

  associateFloatingIps(resolver, floatingIps);
  checkRouters(resolver);
  checkRoutedUse(resolver, addresses);
  checkDeviceNames(resolver);
  resolvePluginKinds(resolver, drafts);
  checkLaterHosts(resolver, addresses);
  return {
    cloud: resolver.cloud,
    derived: addresses.derived,
    locate: (collection, resource) =>
      resolver.placeOf(collection, resolver.get(collection, resource.id) ?? resource).at,
  };
}
