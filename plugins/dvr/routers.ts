import { deviceName, type HostObject, labelOf, type Node, type Router, sysctls } from "nucleon/internal";
import { forwardingFilter, forwardingNamespace, routerLeg, routerNamespaceName } from "../l3/index.ts";
import { checkRouters } from "./checks.ts";
import { floatingAccess, foreignParts } from "./floating.ts";
import { carriesSnat, hasExternalAccess, isRoutedHere } from "./modes.ts";
import { knownNeighbours } from "./neighbours.ts";
import { localRoutes } from "./routes.ts";
import { snatNamespace, towardsSnat } from "./snat.ts";

/** The distributed routers that have a `qrouter-` namespace on this node. */
export const distributedRouters = (node: Node): Router[] =>
  node.cloud.routers.filter((router) => isRoutedHere(node, router) && !node.routesByFlows(router));

/** The distributed routers that have their `snat-` namespace on this node. */
export const snatRouters = (node: Node): Router[] => node.cloud.routers.filter((router) => carriesSnat(node, router));

function* localCopy(node: Node, router: Router): Iterable<HostObject> {
  const netns = routerNamespaceName(router);
  yield* forwardingNamespace(netns, labelOf("routers", router));
  // Traffic for SNAT leaves by the link that it came in on. A guest that was told so would skip its floating IP.
  yield* sysctls(netns, { "net/ipv4/conf/all/send_redirects": 0 });
  const interfaces = node.interfacesOf(router).map((port) => ({ device: deviceName("qr-", port.id), port }));
  yield* forwardingFilter(node, router, netns, interfaces);
  for (const { device, port } of interfaces) {
    yield* routerLeg(node, netns, device, port);
    yield* sysctls(netns, { [`net/ipv4/conf/${device}/send_redirects`]: 0 });
    yield* knownNeighbours(node, netns, device, port);
    yield* towardsSnat(node, router, netns, device, port);
  }
  yield* localRoutes(node, router, netns);
}

export function* renderRouters(node: Node): Iterable<HostObject> {
  checkRouters(node);
  const routers = distributedRouters(node);
  for (const router of routers) yield* localCopy(node, router);
  for (const router of snatRouters(node)) yield* snatNamespace(node, router);
  if (!hasExternalAccess(node)) return;
  const users = Map.groupBy(routers, (router) => router.external_gateway_info?.network_id);
  for (const network of node.cloud.networks) {
    const group = users.get(network.id) ?? [];
    if (group.length > 0 || [...foreignParts(node, network)].length > 0) yield* floatingAccess(node, network, group);
  }
}
