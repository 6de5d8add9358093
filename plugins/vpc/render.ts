import { flows, type HostObject, type Network, opt, ownerOf, part, patchPair, type Router } from "nucleon/internal";
import { BASE, bridge, bridgeOptions, layoutOf, type TunnelBridge } from "../br/index.ts";
import { flowRouters, hasIpv6, routerNamespaces } from "../l3/index.ts";
import { switchedNetworks } from "../net/index.ts";
import { baseFlows } from "./base-flows.ts";
import { checkRouters } from "./checks.ts";
import { advertiser, redirectDiscovery } from "./discovery.ts";
import { physicalDvrFlows } from "./dvr-macs.ts";
import { faultFlows, slowPathMeter } from "./faults.ts";
import { floatingIps } from "./floating-ips.ts";
import { neighbourFlows, solicitations } from "./neighbours.ts";
import { vpcOptions } from "./options.ts";
import { routerBaseFlows, routerStages } from "./router-base.ts";
import { flowInterfacesOn, flowRouterOf } from "./routers.ts";
import { routerFlows } from "./routes.ts";
import { scopeFlows } from "./scopes.ts";
import { slowPathDaemon } from "./slow-path/daemon.ts";
import { redirectToRouter, routedNetworkFlows, routerTraffic, tunnelIngress } from "./switching.ts";
import { INT_ROUTER, ROUTER_BRIDGE, ROUTER_INT } from "./tables.ts";
import { tunnelFlows } from "./tunnel-flows.ts";
import { tunnelPorts } from "./tunnel-ports.ts";
import { vendorCalls } from "./vendor.ts";

const flowRouter = part(function* (node, router: Router) {
  const described = flowRouterOf(node, router);
  const { owner, interfaces, isHome } = described;
  yield flows(
    node.integrationBridge,
    owner,
    interfaces.flatMap((iface) => [
      ...redirectToRouter(iface),
      ...(hasIpv6(iface.port) ? redirectDiscovery(node, layoutOf(node), iface, isHome) : []),
    ]),
  );
  const meter = slowPathMeter(node, described);
  yield meter;
  yield flows(ROUTER_BRIDGE, owner, [
    ...routerFlows(node, described),
    ...scopeFlows(node, described),
    ...faultFlows(described, meter),
  ]);
});

const routedNetwork = part(function* (node, network: Network) {
  const interfaces = flowInterfacesOn(node, network);
  if (interfaces.length === 0) return;
  const [owner, ports] = [ownerOf("networks", network), interfaces.map(({ port }) => port)];
  yield flows(node.integrationBridge, owner, routedNetworkFlows(node, layoutOf(node), network, interfaces));
  yield flows(ROUTER_BRIDGE, owner, neighbourFlows(node, network, ports));
});

/** What all routers share. */
const routingStages = part(function* (node, tunnel: TunnelBridge) {
  yield flows(node.integrationBridge, BASE, routerTraffic(node, tunnel));
  yield flows(ROUTER_BRIDGE, BASE, [...routerStages(node), ...solicitations(node)]);
  yield slowPathDaemon(node);
});

const routers = part(function* (node, tunnel: TunnelBridge) {
  yield* checkRouters(node);
  if (flowRouters(node).length === 0) return;
  yield* routingStages(node, tunnel);
  for (const router of flowRouters(node)) yield* flowRouter(node, router);
  for (const network of switchedNetworks(node)) yield* routedNetwork(node, network);
  for (const instance of routerNamespaces(node, "advertiser")) yield* advertiser(node, instance);
  yield* floatingIps(node);
});

const switching = part(function* (node, tunnel: TunnelBridge) {
  if (switchedNetworks(node).length === 0) return;
  yield* tunnelFlows(node, tunnel);
  yield flows(node.integrationBridge, BASE, tunnelIngress(node, tunnel));
});

const physicalRouting = part((node) => physicalDvrFlows(node, layoutOf(node), switchedNetworks(node)));

export const renderPipeline = part(function* (node): Iterable<HostObject> {
  if (node.option(bridgeOptions.pipeline) !== "vpc") return;
  const layout = layoutOf(node);
  const { integration, tunnel } = layout;
  if (!tunnel) return;
  yield* tunnelPorts(node, tunnel);
  yield* baseFlows(node, layout, tunnel);
  yield* vendorCalls(node);
  yield* switching(node, tunnel);
  if (node.option(vpcOptions.v2)) {
    yield bridge(node, ROUTER_BRIDGE);
    yield* patchPair(integration, INT_ROUTER, ROUTER_BRIDGE, ROUTER_INT);
    yield flows(ROUTER_BRIDGE, BASE, routerBaseFlows(node));
    yield* routers(node, tunnel);
  } else if (node.option(opt.distributedRouting)) yield* physicalRouting(node);
});
