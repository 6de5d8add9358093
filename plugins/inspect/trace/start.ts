// A packet's first hop: out of a guest, or in from a machine outside the cloud.
import {
  anyAddress,
  areAdjacent,
  contains,
  DeviceOwner,
  familyOf,
  invalidInput,
  isRouterInterface,
  labelOf,
  linkLocalOf,
  type Network,
  type Node,
  type Port,
  prefixOf,
} from "nucleon/internal";
import { dhcpPortOn, serviceRoutes } from "../../dhcp/index.ts";
import { routesByFlows } from "../../l3/index.ts";
import { METADATA_IP } from "../../metadata/index.ts";
import { ingressPortOf } from "./arrival.ts";
import { dropped, type Ending, type Hop, isEnding, type TraceContext } from "./context.ts";
import { overGuestLink } from "./guest.ts";
import {
  describePort,
  holderOf,
  hostsOf,
  isHere,
  isOnOtherSegment,
  resolveNextHop,
  standsBy,
  whicheverOf,
  whyUnusable,
} from "./owners.ts";
import { type Packet, UNKNOWN_SENDER_MAC } from "./packet.ts";

interface GuestRoute {
  destination: string;
  /** Absent on the link itself. */
  nexthop?: string;
}

/** A guest's route, assumed from what DHCP and router advertisements offer, since its real table cannot be read. */
function guestRoute(node: Node, port: Port, { src, dst }: Packet): GuestRoute | undefined {
  const subnets = node.subnetsOf(port.network_id).filter(({ ip_version }) => ip_version === familyOf(dst));
  const own = subnets.find(({ cidr }) => contains(cidr, src)) ?? subnets[0];
  const server =
    own &&
    (dhcpPortOn(node, own) ??
      node.portsOn(port.network_id).find(({ device_owner }) => device_owner === DeviceOwner.DHCP));
  const routes: GuestRoute[] = [
    ...subnets.filter((subnet) => own && areAdjacent(subnet, own)).map(({ cidr }) => ({ destination: cidr })),
    { destination: "fe80::/10" },
    ...(own && server ? serviceRoutes(node, server, own) : []),
    ...(own?.host_routes ?? []),
    ...(own?.gateway_ip ? [{ destination: anyAddress(own.ip_version), nexthop: own.gateway_ip }] : []),
  ];
  const [best] = routes
    .filter(({ destination }) => contains(destination, dst))
    .sort((a, b) => prefixOf(b.destination) - prefixOf(a.destination));
  return best?.nexthop === "0.0.0.0" ? { destination: best.destination } : best;
}

/**
 * The MAC of a link-local address, which is in no port's fixed IPs: it is derived from a MAC, or is the metadata
 * address.
 */
function linkLocalMac(node: Node, network: Network, ip: string): string | undefined {
  const ports = node.portsOn(network.id).filter((port) => !isOnOtherSegment(node, port));
  if (ip !== METADATA_IP[6]) return ports.find(({ mac_address }) => linkLocalOf(mac_address) === ip)?.mac_address;
  const inNamespace = (port: Port): boolean =>
    isRouterInterface(port) && !routesByFlows(node, node.get("routers", port.device_id));
  return (ports.find(inNamespace) ?? ports.find(({ device_owner }) => device_owner === DeviceOwner.DHCP))?.mac_address;
}

const elsewhere = (subject: string, host: string) =>
  invalidInput("PORT", `${subject} host ${host}`, `A node sees only itself: run this command on ${host}.`);

export async function fromGuest(trace: TraceContext, port: Port, unframed: Packet): Promise<Hop | Ending> {
  const { node } = trace;
  const place = labelOf("ports", port);
  const host = port["binding:host_id"];
  if (host && !node.isLocal(port)) throw elsewhere(`${place} is on`, host);
  if (standsBy(node, port))
    throw elsewhere(`${place} is migrating, and does not run here but on`, hostsOf(node, port).join());
  const unusable = whyUnusable(node, port);
  if (unusable) return dropped(unframed, unusable);

  const route = guestRoute(node, port, unframed);
  if (!route) return dropped(unframed, `the subnet of ${place} has no gateway, and no route to ${unframed.dst}`);
  const { nexthop } = route;
  const destination = prefixOf(route.destination) === 0 ? "default" : route.destination;
  const network = node.get("networks", port.network_id);
  const text = `route ${destination}${nexthop ? ` via ${nexthop}` : ""} on ${labelOf("networks", network)}`;
  trace.add({ place, kind: "route", destination, via: nexthop ?? null, text });

  const ip = nexthop ?? unframed.dst;
  const cached = contains("fe80::/10", ip) ? linkLocalMac(node, network, ip) : undefined;
  const packet = resolveNextHop(trace, { place, network, ip, cached }, { ...unframed, srcMac: port.mac_address });
  if (isEnding(packet)) return nexthop ? { ...packet, why: `its gateway is missing, as ${packet.why}` } : packet;
  const device = node.interfacesFor(port).find(({ ofport }) => ofport !== undefined)?.name as string;
  return (
    (await overGuestLink(trace, { port, device, direction: "egress" }, packet)) ?? { into: "switch", device, packet }
  );
}

/** The physical network on which an external packet arrives, and its next hop there. */
function externalIngress(node: Node, destination: string): { network: Network; ip: string } | undefined {
  const isPhysical = (id: string): boolean => node.get("networks", id)["provider:physical_network"] !== null;
  const subnets = node.cloud.subnets.filter(({ cidr }) => contains(cidr, destination));
  const direct = subnets.find(({ network_id }) => isPhysical(network_id));
  if (direct) return { network: node.get("networks", direct.network_id), ip: destination };
  // Otherwise assume that the outside routes a tenant subnet to its router's gateway.
  for (const router of node.cloud.routers) {
    const [gateway] = node.routerPorts(router, DeviceOwner.ROUTER_GATEWAY);
    const ip = gateway?.fixed_ips.find(({ ip_address }) => familyOf(ip_address) === familyOf(destination))?.ip_address;
    const isBehind = node
      .interfacesOf(router)
      .some((port) => node.cidrsOf(port).some((cidr) => contains(cidr, destination)));
    if (gateway && ip && isBehind && isPhysical(gateway.network_id))
      return { network: node.get("networks", gateway.network_id), ip };
  }
  return undefined;
}

/** The port at which a packet from outside comes in. */
export function externalReceiverOf(node: Node, destination: string): Port | undefined {
  const way = externalIngress(node, destination);
  return way && holderOf(node, way.network, way.ip)?.port;
}

export function fromOutside(trace: TraceContext, unframed: Packet): Hop | Ending {
  const { node } = trace;
  const way = externalIngress(node, unframed.dst);
  if (!way)
    throw invalidInput(
      "PORT",
      `no port has ${unframed.src}, and no physical network leads from outside to ${unframed.dst}`,
      "Name a port, or trace to a floating IP or an address on a flat or VLAN network.",
    );
  const { network, ip } = way;
  const place = labelOf("networks", network);
  const holder = holderOf(node, network, ip)?.port;
  if (!holder) {
    const isIdle = node.where("floatingips", "floating_ip_address", ip).length > 0;
    return dropped(
      unframed,
      isIdle ? `the floating IP ${ip} leads to no port` : `no port on ${place} has the address ${ip}`,
    );
  }
  const hosts = hostsOf(node, holder);
  if (hosts.length > 0 && !isHere(node, holder))
    throw elsewhere(`packets for ${ip} come in at ${describePort(node, holder)}, on`, whicheverOf(hosts));

  const vlan = network["provider:segmentation_id"] ?? undefined;
  const packet = resolveNextHop(trace, { place, network, ip }, { ...unframed, srcMac: UNKNOWN_SENDER_MAC, vlan });
  const physnet = network["provider:physical_network"] as string;
  return isEnding(packet) ? packet : ingressPortOf(trace, { physnet }, packet);
}
