import { type HostObject, labelOf, type Node, part, sysctls } from "nucleon/internal";
import {
  forwardingFilter,
  forwardingNamespace,
  hasExternalAccess,
  inEachNamespace,
  interfaceDevice,
  type NamespaceInstance,
  routerInterface,
  routerNamespaces,
} from "../l3/index.ts";
import { checkRouters } from "./checks.ts";
import { fipNamespace, foreignParts, foreignRouters } from "./floating.ts";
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
  yield* forwardingFilter(node, router, netns, interfaces);
  for (const { device, port } of interfaces) {
    yield* routerInterface(node, netns, device, port);
    yield* sysctls(netns, { [`net/ipv4/conf/${device}/send_redirects`]: 0 });
    yield* knownNeighbours(node, netns, device, port);
    yield* towardsSnat(node, router, netns, device, port);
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
