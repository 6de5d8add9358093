// The addresses for which this node answers.
import {
  addressOf,
  type Claim,
  contains,
  type Desired,
  describePort,
  type FloatingIp,
  type HostObject,
  isTunnelType,
  isUp,
  type Network,
  type Node,
  type Outlet,
  opt,
  type Port,
  part,
  type Router,
  SWITCH_PORTS_BY_NAME,
} from "nucleon/internal";
import { layoutOf } from "../br/index.ts";
import { floatingIpsOf, placeOfFloatingIp, runsAs } from "../l3/index.ts";

/** Undefined for a network that does not leave the node. `bridge` is the one that the port is plugged into. */
function outletOf(node: Node, network: Network, bridge = node.integrationBridge): Outlet | undefined {
  if (bridge !== node.integrationBridge) return { type: "physical", bridge };
  const { tunnel, physical } = layoutOf(node);
  const type = network["provider:network_type"];
  const segment = network["provider:segmentation_id"] ?? undefined;
  if (isTunnelType(type))
    return tunnel && node.peers.length > 0 && node.option(opt.tunnelTypes).includes(type)
      ? { type, bridge: tunnel.name, key: segment as number }
      : undefined;
  const own = physical.find(({ physnet }) => physnet === network["provider:physical_network"]);
  return own && { type: "physical", bridge: own.name, inPort: own.phyPort, vlan: segment };
}

/** The floating IPs that a distributed router translates on this node. */
export const localFloatingIps = (node: Node, router: Router): FloatingIp[] =>
  floatingIpsOf(node, router).filter((fip) => placeOfFloatingIp(node, fip) === "here");

function claimsOfFloatingIp(node: Node, fip: FloatingIp, bridge?: string, netns?: string): Claim[] {
  const { floating_ip_address: ip, floating_network_id: networkId } = fip;
  const [router, network] = [node.lookup("routers", fip.router_id), node.get("networks", networkId)];
  const outlet = outletOf(node, network, bridge);
  if (!router || !outlet || !network.admin_state_up) return [];
  const resource = { collection: "floatingips", id: fip.id } as const;
  const poolOf = node.subnetsOf(networkId).find(({ cidr }) => contains(cidr, ip))?.id;
  return [{ ip, networkId, outlet, label: "a floating IP", resource, routerId: router.id, netns, poolOf }];
}

function claimsOfAddress(node: Node, port: Port, ip: string, bridge?: string, netns?: string): Claim[] {
  const networkId = port.network_id;
  const network = node.get("networks", networkId);
  const outlet = outletOf(node, network, bridge);
  if (!outlet || !isUp(port, network)) return [];
  const subnet = node.lookup("subnets", port.fixed_ips.find(({ ip_address }) => ip_address === ip)?.subnet_id);
  if (!subnet)
    return node
      .where("floatingips", "floating_ip_address", ip)
      .flatMap((fip) => (fip.floating_network_id === networkId ? claimsOfFloatingIp(node, fip, bridge, netns) : []));
  return [
    {
      ip,
      networkId,
      outlet,
      netns,
      label: describePort(node, port),
      resource: { collection: "ports", id: port.id },
      routerId: node.lookup("routers", port.device_id)?.id,
      poolOf: ip === subnet.gateway_ip ? undefined : subnet.id,
    },
  ];
}

const claiming = (claims: Claim[]): HostObject[] => (claims.length > 0 ? [{ kind: "claims", claims }] : []);

/** The addresses that features put on ports' devices, in a namespace or on the host. */
const deviceClaims = part((node, netns: string | undefined, described: Desired) =>
  claiming(
    described.inside(netns, "address").flatMap(({ device, cidr }) => {
      const plug = described
        .where(SWITCH_PORTS_BY_NAME, device)
        .findLast(({ externalIds }) => externalIds?.["iface-id"]);
      const port = node.lookup("ports", plug?.externalIds?.["iface-id"]);
      return port ? claimsOfAddress(node, port, addressOf(cidr), plug?.bridge, netns) : [];
    }),
  ),
);

/** The addresses of a distributed router that flows or proxy ARP answer for. */
const routerClaims = part((node, router: Router) => {
  const isFlows = runsAs(node, router, "flows");
  const floatingIps = isFlows || runsAs(node, router, "local") ? localFloatingIps(node, router) : [];
  return claiming([
    ...(isFlows ? node.interfacesOf(router) : []).flatMap((port) =>
      port.fixed_ips.flatMap(({ ip_address }) => claimsOfAddress(node, port, ip_address)),
    ),
    ...floatingIps.flatMap((fip) => claimsOfFloatingIp(node, fip, node.option(opt.externalBridge))),
  ]);
});

export const renderClaims = part(function* (node, described: Desired) {
  for (const netns of [undefined, ...described.namespaces.keys()]) yield* deviceClaims(node, netns, described);
  for (const router of node.cloud.routers) if (router.distributed) yield* routerClaims(node, router);
});
