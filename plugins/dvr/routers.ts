import { type HostObject, labelOf, type Node, sysctls } from "nucleon/internal";
import {
  forwardingFilter,
  forwardingNamespace,
  hasExternalAccess,
  interfaceDevice,
  type NamespaceInstance,
  routerInterface,
  routerNamespaces,
} from "../l3/index.ts";
import { checkRouters } from "./checks.ts";
import { fipNamespace, foreignParts } from "./floating.ts";
import { knownNeighbours } from "./neighbours.ts";
import { localRoutes } from "./routes.ts";
import { snatNamespace, towardsSnat } from "./snat.ts";

function* localNamespace(node: Node, { router, netns }: NamespaceInstance): Iterable<HostObject> {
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
}

export function* renderRouters(node: Node): Iterable<HostObject> {
  checkRouters(node);
  const locals = routerNamespaces(node, "local");
  for (const instance of locals) yield* localNamespace(node, instance);
  for (const instance of routerNamespaces(node, "snat")) yield* snatNamespace(node, instance);
  if (!hasExternalAccess(node)) return;
  const users = Map.groupBy(
    locals.map(({ router }) => router),
    (router) => router.external_gateway_info?.network_id,
  );
  for (const network of node.cloud.networks) {
    const group = users.get(network.id) ?? [];
    if (group.length > 0 || [...foreignParts(node, network)].length > 0) yield* fipNamespace(node, network, group);
  }
}
