import {
  DeviceOwner,
  deviceName,
  type HostObject,
  hostCidr,
  labelOf,
  type Node,
  type Port,
  type Router,
  Wrap,
} from "nucleon";
import {
  externalLeg,
  extraRoutes,
  forwardingNamespace,
  gatewayDevice,
  routerLeg,
  routerNamespaceName,
} from "./namespace.ts";
import { type AssociatedFloatingIp, floatingIpNat, floatingIpsOf, gatewayNat } from "./nat.ts";
import { routerOptions } from "./options.ts";

export const gatewayPortOf = (node: Node, router: Router): Port | undefined =>
  node
    .routerPorts(router, DeviceOwner.ROUTER_GATEWAY)
    .find(({ network_id }) => network_id === router.external_gateway_info?.network_id);

/** A router's way out, in the namespace that has it: the gateway, SNAT, and these floating IPs. */
export function* gateway(
  node: Node,
  router: Router,
  netns: string,
  floatingIps: readonly AssociatedFloatingIp[],
): Iterable<HostObject> {
  const port = gatewayPortOf(node, router);
  if (!port) return;
  const device = gatewayDevice(port);
  const set = { netns, wrap: Wrap.L3, owner: labelOf("routers", router) };
  const announce = node.option(routerOptions.gratuitousArps);
  yield* externalLeg(node, netns, device, port);
  yield* gatewayNat(set, device, port, router.external_gateway_info?.enable_snat ?? true);
  for (const fip of floatingIps) {
    yield { kind: "address", netns, device, cidr: hostCidr(fip.floating_ip_address), announce };
    yield* floatingIpNat(set, fip);
  }
}

/** The central routers that run on this node. */
export const centralRouters = (node: Node): Router[] =>
  node.cloud.routers.filter((router) => !router.distributed && router.admin_state_up && node.carries(router));

export function* renderCentralRouters(node: Node): Iterable<HostObject> {
  for (const router of centralRouters(node)) {
    const netns = routerNamespaceName(router);
    yield* forwardingNamespace(netns, labelOf("routers", router));
    for (const port of node.interfacesOf(router)) yield* routerLeg(node, netns, deviceName("qr-", port.id), port);
    yield* gateway(node, router, netns, floatingIpsOf(node, router));
    yield* extraRoutes(netns, router);
  }
}
