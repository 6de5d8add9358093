import { type HostObject, labelOf, type Node, part, sysctls, Wrap } from "nucleon/internal";
import {
  floatingDevice,
  forwardingNamespace,
  gatewayPortOf,
  hasExternalAccess,
  inEachNamespace,
  interfaceDevice,
  type NamespaceInstance,
  routerInterface,
  routerNamespaces,
  scopeFilter,
  untranslatedSubnetsOf,
} from "../l3/index.ts";
import { checkRouters } from "./checks.ts";
import { fipNamespace, foreignParts, foreignRouters, hasWayOut, localFloatingIpsOf } from "./floating.ts";
import { knownNeighbours } from "./neighbours.ts";
import { localRoutes } from "./routes.ts";
import { snatNamespaces, towardsSnat } from "./snat.ts";

const localNamespaces = inEachNamespace(function* (
  node: Node,
  { router, netns }: NamespaceInstance,
): Iterable<HostObject> {
  yield* forwardingNamespace(netns, labelOf("routers", router));
  // No ICMP redirects: SNAT traffic leaves by the link that it came in on, and a redirected guest would bypass its
  // floating IP.
  yield* sysctls(netns, { "net/ipv4/conf/all/send_redirects": 0 });
  const interfaces = node.interfacesOf(router).map((port) => ({ device: interfaceDevice(port), port }));
  const gateway = hasWayOut(node, router) ? gatewayPortOf(node, router) : undefined;
  yield* scopeFilter(
    node,
    { netns, wrap: Wrap.L3, owner: labelOf("routers", router) },
    interfaces,
    gateway && {
      device: floatingDevice(router),
      port: gateway,
      hasSnat: false,
      floatingIps: localFloatingIpsOf(node, router),
    },
  );
  for (const { device, port } of interfaces) {
    yield* routerInterface(node, netns, device, port);
    yield* sysctls(netns, { [`net/ipv4/conf/${device}/send_redirects`]: 0 });
    yield* knownNeighbours(node, netns, device, port);
    yield* towardsSnat(node, router, netns, device, port, gateway ? untranslatedSubnetsOf(node, router, port) : []);
  }
  yield* localRoutes(node, router, netns);
});

const fipNamespaces = part(function* (node: Node) {
  const routers = routerNamespaces(node, "local").map(({ router }) => router);
  const users = Map.groupBy(routers, (router) => router.external_gateway_info?.network_id);
  const hasForeign = Object.keys(foreignRouters.read(node.model)).length > 0;
  if (users.size === 0 && !hasForeign) return;
  for (const network of node.cloud.networks) {
    const group = users.get(network.id);
    if (group || (hasForeign && [...foreignParts(node, network)].length > 0))
      yield* fipNamespace(node, network, group ?? []);
  }
});

export const renderRouters = part(function* (node: Node) {
  checkRouters(node);
  yield* localNamespaces(node, routerNamespaces(node, "local"));
  yield* snatNamespaces(node, routerNamespaces(node, "snat"));
  if (hasExternalAccess(node)) yield* fipNamespaces(node);
});
