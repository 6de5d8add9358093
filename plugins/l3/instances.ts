// Where each router runs on this node. Features that add to a router, such as metadata or metering, start from here.
import { deviceName, fixedAddressesOf, memo, type Node, type Port, pickStably, type Router } from "nucleon/internal";
import { hasFlowRouting } from "../br/index.ts";
import { agentModeOf, isDistributing } from "./modes.ts";

/**
 * | Role | Router | Runs as | Does |
 * |---|---|---|---|
 * | `central` | central | `qrouter-` on its host | everything |
 * | `local` | distributed | `qrouter-` on each of its hosts | east-west routing, and local VMs' floating IPs |
 * | `flows` | distributed | flows on each of its hosts | the same, without a namespace |
 * | `snat` | distributed | `snat-` on its `l3` host | the gateway: SNAT, and centralized floating IPs |
 * | `advertiser` | distributed, as flows | `qrouter-` on its home host | IPv6 router and neighbour advertisements only |
 */
export type RouterRole = NamespaceRole | "flows";
export type NamespaceRole = "central" | "local" | "snat" | "advertiser";

export interface NamespaceInstance {
  router: Router;
  role: NamespaceRole;
  netns: string;
}

export type RouterInstance = NamespaceInstance | { router: Router; role: "flows" };

export const ROUTER_PREFIX = "qrouter-";
export const routerNamespaceName = ({ id }: Pick<Router, "id">): string => `${ROUTER_PREFIX}${id}`;
export const snatNamespaceName = ({ id }: Pick<Router, "id">): string => `snat-${id}`;

export const interfaceDevice = ({ id }: Pick<Port, "id">): string => deviceName("qr-", id);
export const gatewayDevice = ({ id }: Pick<Port, "id">): string => deviceName("qg-", id);
/** A `local` instance's end of the veth to the `fip-` namespace. It carries floating IP traffic only. */
export const floatingDevice = ({ id }: Pick<Router, "id">): string => deviceName("rfp-", id);

export const hasIpv6 = (port: Port): boolean => fixedAddressesOf(port, 6).length > 0;

/** Whether the router is flows, on whichever hosts it runs. It then has namespaces only on its `l3` host. */
export const routesByFlows = (node: Node, router: Router): boolean => router.distributed && hasFlowRouting(node);

/** The one host of a router made of flows that sends its advertisements, and answers machines outside the cloud. */
export function homeOf(node: Node, router: Router): string | undefined {
  const hosts = node.hostsOfRouter(router);
  return hosts.has(router.host) ? router.host : pickStably([...hosts], router.id);
}

function* rolesOf(node: Node, router: Router): Iterable<RouterRole> {
  if (!router.admin_state_up) return;
  if (!router.distributed) {
    if (node.carries(router)) yield "central";
    return;
  }
  if (!node.hostsOfRouter(router).has(node.name)) return;
  const mode = isDistributing(node) ? agentModeOf(node) : "legacy";
  if (routesByFlows(node, router)) {
    yield "flows";
    if (node.interfacesOf(router).some(hasIpv6) && homeOf(node, router) === node.name) yield "advertiser";
  } else if (mode !== "legacy") yield "local";
  // Neutron's agents hold an election even for a router without a gateway.
  const hasSnat = router.external_gateway_info !== null || router.ha_vr_id !== undefined;
  if (mode === "dvr_snat" && hasSnat && node.carries(router)) yield "snat";
}

const cache = new WeakMap<Node, Map<Router, RouterInstance[]>>();

/** A router's instances on this node: none, one, or for a distributed router up to three. */
export function instancesOf(node: Node, router: Router): readonly RouterInstance[] {
  const instance = (role: RouterRole): RouterInstance =>
    role === "flows"
      ? { router, role }
      : { router, role, netns: role === "snat" ? snatNamespaceName(router) : routerNamespaceName(router) };
  const known = cache.get(node) ?? new Map<Router, RouterInstance[]>();
  cache.set(node, known);
  return memo(known, router, () => [...rolesOf(node, router)].map(instance));
}

export const runsAs = (node: Node, router: Router, role: RouterRole): boolean =>
  instancesOf(node, router).some((instance) => instance.role === role);

/** This node's router namespaces that have one of these roles. */
export const routerNamespaces = (node: Node, ...roles: NamespaceRole[]): NamespaceInstance[] =>
  node.cloud.routers
    .flatMap((router) => instancesOf(node, router))
    .filter((instance): instance is NamespaceInstance => instance.role !== "flows" && roles.includes(instance.role));

/** The namespaces that hold a router's gateway port, if it has one. */
export const gatewayNamespaces = (node: Node): NamespaceInstance[] => routerNamespaces(node, "central", "snat");

/** The routers that this node runs as flows. */
export const flowRouters = (node: Node): Router[] =>
  node.cloud.routers.filter((router) => runsAs(node, router, "flows"));
