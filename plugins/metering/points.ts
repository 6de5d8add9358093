// Where a router's traffic crosses to the outside, and which labels count there.
import { derived, type Family, type Node, nameOf, type Router, Slot } from "nucleon/internal";
import {
  floatingDevice,
  gatewayDevice,
  gatewayPortOf,
  hasIpv6,
  type NamespaceInstance,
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

const meteredRouter = derived(
  (node: Node, id: string): MeteredRouter | undefined => meteredRouters.read(node.model)[id],
);

/** A label counts on its project's routers. One that is shared, or has no project, counts on all. */
export function labelsOf(node: Node, router: Pick<Router, "id" | "project_id">): MeteringLabel[] {
  if (node.model.serverDriven)
    return (meteredRouter(node, router.id)?.labels ?? []).flatMap((id) => node.lookup("metering_labels", id) ?? []);
  return node.cloud.metering_labels.filter(
    ({ shared, project_id }) => shared || !project_id || project_id === router.project_id,
  );
}

export const ownNamespaces = (node: Node): readonly NamespaceInstance[] =>
  routerNamespaces(node, "central", "snat", "local");

export function ownPoint(node: Node, { router, role, netns }: NamespaceInstance): MeteringPoint {
  const point = { router: { id: router.id, name: nameOf(router) }, labels: labelsOf(node, router), netns };
  // Only floating IP traffic leaves from a local instance, and it is IPv4.
  if (role === "local") return { ...point, device: floatingDevice(router), families: [4] };
  const gateway = gatewayPortOf(node, router);
  const families: Family[] = node.interfacesOf(router).some(hasIpv6) ? [4, 6] : [4];
  return { ...point, device: gateway && gatewayDevice(gateway), families };
}

/** The ids of the metered routers that Neutron's L3 agent runs. */
export const foreignRouterIds = (node: Node): string[] =>
  Object.keys(meteredRouters.read(node.model)).filter((id) => !node.lookup("routers", id));

/** Such a router is metered in whichever of its namespaces are there. */
export function foreignPoints(node: Node, id: string): MeteringPoint[] {
  const metered = meteredRouter(node, id);
  if (!metered) return [];
  const router = { id, name: metered.name || id };
  const gateway = metered.gw_port_id === null ? undefined : gatewayDevice({ id: metered.gw_port_id });
  const places = [
    { netns: routerNamespaceName(router), device: metered.distributed ? floatingDevice(router) : gateway },
    { netns: snatNamespaceName(router), device: gateway },
  ];
  return places
    .filter(({ netns }) => node.facts.namespaces.get(netns))
    .map((place) => ({ ...place, router, labels: labelsOf(node, router), families: [4, 6] }));
}

export const meteringPoints = (node: Node): MeteringPoint[] => [
  ...ownNamespaces(node).map((instance) => ownPoint(node, instance)),
  ...foreignRouterIds(node).flatMap((id) => foreignPoints(node, id)),
];
