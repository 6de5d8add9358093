// Where a router's traffic crosses to the outside, and which labels count there.
import { type Family, type Node, nameOf, type Router, Slot } from "nucleon/internal";
import {
  floatingDevice,
  gatewayDevice,
  gatewayPortOf,
  hasIpv6,
  routerNamespaceName,
  routerNamespaces,
  snatNamespaceName,
} from "../l3/index.ts";
import type { MeteringLabel } from "./resources.ts";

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
  /** The external device. A router without one keeps its counts. */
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

const ownPoints = (node: Node): MeteringPoint[] =>
  routerNamespaces(node, "central", "snat", "local").map(({ router, role, netns }) => {
    const point = { router: { id: router.id, name: nameOf(router) }, labels: labelsOf(node, router), netns };
    // Only floating IP traffic leaves from a local instance, and it is IPv4.
    if (role === "local") return { ...point, device: floatingDevice(router), families: [4] };
    const gateway = gatewayPortOf(node, router);
    const families: Family[] = node.interfacesOf(router).some(hasIpv6) ? [4, 6] : [4];
    return { ...point, device: gateway && gatewayDevice(gateway), families };
  });

/** Routers that Neutron's L3 agent runs are metered in whichever of their namespaces are there. */
const foreignPoints = (node: Node): MeteringPoint[] =>
  Object.entries(meteredRouters.read(node.model)).flatMap(([id, { name, gw_port_id, distributed }]) => {
    if (node.lookup("routers", id)) return [];
    const router = { id, name: name || id };
    const gateway = gw_port_id === null ? undefined : gatewayDevice({ id: gw_port_id });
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
