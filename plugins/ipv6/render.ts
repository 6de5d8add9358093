import {
  anyAddress,
  chains,
  derived,
  type HostObject,
  isRouterInterface,
  labelOf,
  type Node,
  part,
  type Router,
  type Subnet,
  sysctls,
  Wrap,
} from "nucleon/internal";
import {
  gatewayDevice,
  gatewayPortOf,
  inEachNamespace,
  type NamespaceInstance,
  routerNamespaces,
} from "../l3/index.ts";
import { ipv6Options } from "./options.ts";
import { advertisingInterfaces, holds, ipv6SubnetsOf, radvd } from "./radvd.ts";

/** The routers that run radvd on this node. */
export const advertisingRouters = (node: Node): Router[] =>
  routerNamespaces(node, "central", "local", "advertiser")
    .map(({ router }) => router)
    .filter((router) => advertisingInterfaces(node, router).length > 0);

const routesIpv6 = (node: Node, router: Router): boolean =>
  node.interfacesOf(router).some((port) => ipv6SubnetsOf(node, port).length > 0);

const Advertisements = { IGNORE: 0, ACCEPT_WHILE_FORWARDING: 2 };

/** The IPv6 default route when the external subnet has no gateway: from the option, or else from upstream RAs. */
function* upstream(node: Node, { router, netns }: NamespaceInstance): Iterable<HostObject> {
  const port = gatewayPortOf(node, router);
  if (!port || !routesIpv6(node, router)) return;
  const device = gatewayDevice(port);
  const destination = anyAddress(6);
  const hasDefault =
    ipv6SubnetsOf(node, port).some(({ gateway_ip }) => gateway_ip !== null) ||
    router.routes.some((route) => route.destination === destination);
  const gateway = node.option(ipv6Options.gateway);
  const acceptRa = hasDefault || gateway ? Advertisements.IGNORE : Advertisements.ACCEPT_WHILE_FORWARDING;
  yield* sysctls(netns, { [`net/ipv6/conf/${device}/accept_ra`]: acceptRa });
  if (gateway && !hasDefault) yield { kind: "route", netns, destination, via: [gateway], device };
}

/**
 * Drops outgoing ICMPv6 redirects, for which there is no sysctl. They would point a VM at the SNAT namespace on its own
 * link, and it would lose external access when the router becomes central.
 */
function withoutRedirects({ router, netns }: NamespaceInstance): Iterable<HostObject> {
  const set = { netns, owner: labelOf("routers", router), wrap: Wrap.L3 };
  return chains(set, 6, "filter", { OUTPUT: ["-p ipv6-icmp -m icmp6 --icmpv6-type 137 -j DROP"] });
}

/** Warns of host routes that VMs cannot learn: DHCPv6 carries none, and an RA's next hop is its sender. */
const warnOfLostRoutes = derived((node: Node, subnet: Subnet): void => {
  const interfaces = node.portsOn(subnet.network_id).filter(isRouterInterface);
  for (const { destination, nexthop } of subnet.host_routes)
    if (!interfaces.some((port) => holds(port, nexthop)))
      node.warn(
        `${labelOf("subnets", subnet)}: guests are not told of the route to ${destination}, since ${nexthop} is no router's interface`,
      );
});

const inRouters = inEachNamespace(function* (node: Node, instance: NamespaceInstance) {
  const { router, role } = instance;
  if (role !== "snat" && advertisingInterfaces(node, router).length > 0) yield radvd(node, router);
  if (role === "local" && routesIpv6(node, router) && gatewayPortOf(node, router)) yield* withoutRedirects(instance);
  if (role === "central" || role === "snat") yield* upstream(node, instance);
});

export const renderIpv6 = part(function* (node: Node) {
  const subnets = node.where("subnets", "ip_version", "6");
  if (subnets.length === 0) return;
  yield* inRouters(node, routerNamespaces(node, "central", "local", "snat", "advertiser"));
  if (!node.model.serverDriven)
    for (const subnet of subnets) if (subnet.host_routes.length > 0) warnOfLostRoutes(node, subnet);
});
