// The parts of a router's namespace, central or distributed.
import {
  attach,
  defaultRoutes,
  type HostObject,
  type Node,
  opt,
  type Port,
  type RouteObject,
  type Router,
  sysctls,
} from "nucleon/internal";
import { routerOptions } from "./options.ts";

/** A namespace that forwards, and answers ARP only for the address of the link that was asked. */
export function* forwardingNamespace(netns: string, owner: string): Iterable<HostObject> {
  yield { kind: "namespace", netns, owner };
  yield* sysctls(netns, {
    "net/ipv4/ip_forward": 1,
    "net/ipv6/conf/all/forwarding": 1,
    "net/ipv4/conf/all/arp_ignore": 1,
    "net/ipv4/conf/all/arp_announce": 2,
    "net/ipv4/conf/all/promote_secondaries": 1,
  });
}

/** A port of the router, with its addresses, which are announced. */
export function* routerLeg(node: Node, netns: string, name: string, port: Port, bridge?: string): Iterable<HostObject> {
  // Another node's copy of the router has the same link-local address. Taken for a duplicate, it would silence radvd.
  yield* sysctls(netns, { [`net/ipv6/conf/${name}/accept_dad`]: 0 });
  yield* attach(node, { netns, name, port, bridge }, node.option(routerOptions.gratuitousArps));
}

/** A leg on an external network: the default routes lead out of it, and that network's other subnets are on its link. */
export function* externalLeg(node: Node, netns: string, device: string, port: Port): Iterable<HostObject> {
  yield* routerLeg(node, netns, device, port, node.option(opt.externalBridge));
  for (const { id, cidr } of node.subnetsOf(port.network_id))
    if (!port.fixed_ips.some(({ subnet_id }) => subnet_id === id))
      yield { kind: "route", netns, destination: cidr, device };
  yield* defaultRoutes(node, netns, device, port);
}

/** Several routes to one destination share its traffic. Described after a gateway's, a default route takes its place. */
export const extraRoutes = (netns: string, { routes }: Pick<Router, "routes">): RouteObject[] =>
  [...Map.groupBy(routes, ({ destination }) => destination)].map(([destination, hops]) => ({
    kind: "route",
    netns,
    destination,
    via: hops.map(({ nexthop }) => nexthop),
  }));
