// Where a router's traffic crosses to the outside, and which labels count there.
import {
  deviceName,
  type Family,
  familyOf,
  type MeteringLabel,
  type Node,
  nameOf,
  type Router,
  Slot,
} from "nucleon/internal";
import { distributedRouters, floatingDevice, snatNamespaceName, snatRouters } from "../dvr/index.ts";
import { centralRouters, gatewayDevice, gatewayPortOf, routerNamespaceName } from "../l3/index.ts";

export interface MeteredRouter {
  name: string;
  gw_port_id: string | null;
  distributed: boolean;
  /** Ids of the model's labels. */
  labels: string[];
}

/** By router id: what a Neutron server says is metered here. The routers themselves may be another agent's. */
export const meteredRouters = new Slot<MeteredRouter>("metered-router");

export interface MeteringPoint {
  router: { id: string; name: string };
  labels: MeteringLabel[];
  netns: string;
  /** The way out. A router without one keeps its counts. */
  device?: string;
  families: Family[];
}

/** A label counts on its project's routers. One that is shared, or has no project, counts on all. */
export function labelsOf(node: Node, router: Pick<Router, "id" | "project_id">): MeteringLabel[] {
  if (node.model.serverDriven)
    return (meteredRouters.read(node.model)[router.id]?.labels ?? []).flatMap(
      (id) => node.lookup("metering_labels", id) ?? [],
    );
  return node.cloud.metering_labels.filter(
    ({ shared, project_id }) => shared || !project_id || project_id === router.project_id,
  );
}

function ownPoints(node: Node): MeteringPoint[] {
  const point = (router: Router, netns: string, device: string | undefined): MeteringPoint => {
    const addresses = node.interfacesOf(router).flatMap((port) => node.cidrsOf(port));
    const families: Family[] = addresses.some((cidr) => familyOf(cidr) === 6) ? [4, 6] : [4];
    return { router: { id: router.id, name: nameOf(router) }, labels: labelsOf(node, router), netns, device, families };
  };
  const gatewayOf = (router: Router): string | undefined => {
    const port = gatewayPortOf(node, router);
    return port && gatewayDevice(port);
  };
  return [
    ...centralRouters(node).map((router) => point(router, routerNamespaceName(router), gatewayOf(router))),
    ...snatRouters(node).map((router) => point(router, snatNamespaceName(router), gatewayOf(router))),
    // Only floating IPs leave from a distributed router's own copy, and they are IPv4.
    ...distributedRouters(node).map(
      (router): MeteringPoint => ({
        ...point(router, routerNamespaceName(router), floatingDevice(router)),
        families: [4],
      }),
    ),
  ];
}

/** Routers that Neutron's L3 agent runs are metered in whichever of their namespaces are there. */
const foreignPoints = (node: Node): MeteringPoint[] =>
  Object.entries(meteredRouters.read(node.model)).flatMap(([id, { name, gw_port_id, distributed }]) => {
    if (node.lookup("routers", id)) return [];
    const router = { id, name: name || id };
    const gateway = gw_port_id === null ? undefined : deviceName("qg-", gw_port_id);
    const places = [
      { netns: routerNamespaceName(router), device: distributed ? floatingDevice(router) : gateway },
      { netns: snatNamespaceName(router), device: gateway },
    ];
    return places
      .filter(({ netns }) => node.facts.namespaces.get(netns))
      .map((place): MeteringPoint => ({ ...place, router, labels: labelsOf(node, router), families: [4, 6] }));
  });

export const meteringPoints = (node: Node): MeteringPoint[] =>
  [...ownPoints(node), ...foreignPoints(node)].filter(({ labels }) => labels.length > 0);
