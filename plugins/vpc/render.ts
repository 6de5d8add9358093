import { flows, type HostObject, labelOf, type Node, opt, patchPair, unique } from "nucleon/internal";
import { BASE, bridge, bridgeOptions, type Layout, layoutOf, type TunnelBridge } from "../br/index.ts";
import { hasIpv6, routerNamespaces } from "../l3/index.ts";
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
import { describeRouters } from "./routers.ts";
import { routerFlows } from "./routes.ts";
import { slowPathDaemon } from "./slow-path/daemon.ts";
import {
  floodToRouter,
  physicalEgress,
  reachUplink,
  redirectToRouter,
  routedNetworkFlows,
  routerTraffic,
  tunnelIngress,
} from "./switching.ts";
import { INT_ROUTER, ROUTER_BRIDGE, ROUTER_INT } from "./tables.ts";
import { tunnelFlows } from "./tunnel-flows.ts";
import { tunnelPorts } from "./tunnel-ports.ts";
import { vendorCalls } from "./vendor.ts";

function* routing(node: Node, layout: Layout, tunnel: TunnelBridge): Iterable<HostObject> {
  const { integration } = layout;
  yield bridge(node, ROUTER_BRIDGE);
  yield* patchPair(integration, INT_ROUTER, ROUTER_BRIDGE, ROUTER_INT);
  yield flows(ROUTER_BRIDGE, BASE, routerBaseFlows(node));

  checkRouters(node);
  const routers = describeRouters(node);
  if (routers.length === 0) return;
  yield flows(integration, BASE, routerTraffic(node, tunnel));
  yield flows(ROUTER_BRIDGE, BASE, [...routerStages(node), ...solicitations(node)]);
  yield slowPathDaemon(node);

  for (const router of routers) {
    yield flows(
      integration,
      router.owner,
      router.interfaces.flatMap((iface) => [
        ...redirectToRouter(iface),
        ...(hasIpv6(iface.port) ? redirectDiscovery(node, layout, iface, router.isHome) : []),
      ]),
    );
    const meter = slowPathMeter(node, router);
    yield meter;
    yield flows(ROUTER_BRIDGE, router.owner, [...routerFlows(node, router), ...faultFlows(router, meter)]);
  }
  for (const [network, interfaces] of Map.groupBy(
    routers.flatMap(({ interfaces }) => interfaces),
    ({ network }) => network,
  )) {
    const owner = labelOf("networks", network);
    yield flows(integration, owner, routedNetworkFlows(node, layout, network, interfaces));
    yield flows(
      ROUTER_BRIDGE,
      owner,
      neighbourFlows(
        node,
        network,
        interfaces.map(({ port }) => port),
      ),
    );
  }

  for (const instance of routerNamespaces(node, "advertiser")) yield* advertiser(node, instance);
  yield* floatingIps(node, routers);
  for (const uplink of unique(routers.flatMap(({ translations }) => translations.map((one) => one.uplink)))) {
    const { network, vlan } = uplink;
    yield flows(integration, labelOf("networks", network), [
      floodToRouter(vlan),
      reachUplink(uplink),
      ...(network["provider:physical_network"] === null ? [] : [physicalEgress(vlan)]),
    ]);
  }
}

export function* renderPipeline(node: Node): Iterable<HostObject> {
  const layout = layoutOf(node);
  const { tunnel } = layout;
  if (node.option(bridgeOptions.pipeline) !== "vpc" || !tunnel) return;
  yield* tunnelPorts(node, tunnel);
  yield* baseFlows(node, layout, tunnel);
  yield* vendorCalls(node);

  const networks = switchedNetworks(node);
  if (networks.length > 0) {
    yield* tunnelFlows(node, tunnel, networks);
    yield flows(layout.integration, BASE, tunnelIngress(node, tunnel));
  }
  if (node.option(vpcOptions.v2)) yield* routing(node, layout, tunnel);
  else if (node.option(opt.distributedRouting)) yield* physicalDvrFlows(node, layout, networks);
}
