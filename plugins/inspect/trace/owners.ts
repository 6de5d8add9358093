// Finds the port that has an address or a MAC, in the stored state.

import {
  contains,
  DeviceOwner,
  destinationOf,
  type HostView,
  isGuestPort,
  isOffSegment,
  isUp,
  labelOf,
  listSome,
  type Network,
  type Node,
  type Port,
  prefixOf,
} from "nucleon/internal";
import { allowedSourcesOf } from "../../firewall/index.ts";
import { haStateHook } from "../../l3/index.ts";
import { resumedPorts } from "../../migration/index.ts";
import { unknownInterfaces } from "../../net/index.ts";
import { trunkCarrying, whyBypassed } from "../../trunk/index.ts";
import { floatingIpHolder, hasExternalHosts } from "../../vpc/index.ts";
import { dropped, type Ending, type TraceContext } from "./context.ts";
import { type Packet, UNKNOWN_MAC } from "./packet.ts";

export const hasAddress = ({ fixed_ips }: Port, ip: string): boolean =>
  fixed_ips.some(({ ip_address }) => ip_address === ip);

const resumed = new WeakMap<Node, ReadonlySet<string>>();

/** Reads from the switch where the node's migrating guests run. A trace starts with it. */
export async function surveyMigrations(node: Node, host: HostView): Promise<void> {
  resumed.set(node, await resumedPorts(node, host));
}

/** Whether the guest of a port that is wired on two hosts runs on this one. */
function runsHere(node: Node, port: Port): boolean {
  const hasResumed = resumed.get(node)?.has(port.id) ?? false;
  return node.isArriving(port) === hasResumed && node.devicesOf(port).some(({ ofport }) => ofport);
}

/** Whether the port is wired on this node, and answers on another: a standby HA router's, or a migrating guest's. */
export function standsBy(node: Node, port: Port): boolean {
  if (destinationOf(port)) return node.isLocal(port) && !runsHere(node, port);
  const router = node.haRouterOf(port);
  return router !== undefined && haStateHook.ask(node, router).includes("standby");
}

/** Whether a port answers on this node. A distributed router's interface is on every node that has the router. */
export const isHere = (node: Node, port: Port): boolean =>
  (node.isLocal(port) && !standsBy(node, port)) || port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE;

/** The hosts where a port may answer, the preferred one first. Of an HA router's, a node knows only its own state. */
export const hostsOf = (node: Node, port: Port): string[] =>
  node.hostsOfPort(port).filter((host) => host !== node.name || !standsBy(node, port));

export const whicheverOf = (hosts: readonly string[]): string =>
  `${hosts.join(" or ")}${hosts.length > 1 ? ", whichever is active" : ""}`;

/** "router edge" for a router's port, and so on. */
export function describePort(node: Node, port: Port): string {
  const router = node.lookup("routers", port.device_id);
  const network = labelOf("networks", node.get("networks", port.network_id));
  if (router)
    return `${port.device_owner === DeviceOwner.ROUTER_SNAT ? "the SNAT of " : ""}${labelOf("routers", router)}`;
  if (port.device_owner === DeviceOwner.DHCP) return `the DHCP server of ${network}`;
  return port.device_owner === DeviceOwner.FIP_GATEWAY ? `the floating IPs of ${network}` : labelOf("ports", port);
}

/** Whether no frame from this node reaches the port without a router, though its network is here. */
export const isOnOtherSegment = (node: Node, { network_id, fixed_ips }: Port): boolean =>
  fixed_ips.some(({ subnet_id }) => isOffSegment(node.get("networks", network_id), node.get("subnets", subnet_id)));

/**
 * The port that would answer ARP for an address. An unusable port that only reserves it yields to one with it as an
 * allowed address pair.
 */
export function holderOf(node: Node, network: Network, ip: string): { port: Port; mac: string } | undefined {
  const ports = node.portsOn(network.id).filter(({ device_owner }) => device_owner !== DeviceOwner.FLOATING_IP);
  const [floating] = node.where("floatingips", "floating_ip_address", ip);
  const isFloating = floating?.floating_network_id === network.id && (floating.port_id ?? floating.router_id) !== null;
  const port = isFloating ? floatingIpHolder(node, floating) : ports.find((one) => hasAddress(one, ip));
  if (port && (!isGuestPort(port) || !whyUnusable(node, port))) return { port, mac: port.mac_address };

  const subnets = node.subnetsOf(network.id);
  for (const other of ports)
    for (const { ip_address: cidr, mac_address: mac = other.mac_address } of other.allowed_address_pairs) {
      // Ignore a pair as wide as the subnet: it permits forwarding, and does not mean that the guest answers ARP.
      const isClaim = subnets.some((subnet) => contains(subnet.cidr, cidr) && prefixOf(cidr) > prefixOf(subnet.cidr));
      if (isClaim && contains(cidr, ip) && !whyUnusable(node, other)) return { port: other, mac };
    }
  return port && { port, mac: port.mac_address };
}

export const answersTo = (port: Port, mac: string): boolean => allowedSourcesOf(port).some((one) => one.mac === mac);

/** The port with a frame's destination MAC. Two networks may use one MAC, and then the IP address decides. */
export function destinationPortOf(node: Node, { dstMac, dst }: Packet): Port | undefined {
  const own = node.where("ports", "mac_address", dstMac);
  const ports =
    own.length > 0 ? own : node.cloud.ports.filter((port) => answersTo(port, dstMac) && !whyUnusable(node, port));
  return ports.find((port) => hasAddress(port, dst)) ?? ports[0];
}

/** Why a port can neither send nor receive, if that is so. */
export function whyUnusable(node: Node, port: Port): string | undefined {
  const network = node.get("networks", port.network_id);
  const router = node.lookup("routers", port.device_id);
  const label = describePort(node, port);
  if (!network.admin_state_up) return `${labelOf("networks", network)} is administratively down`;
  if (!isUp(port, network) || router?.admin_state_up === false) return `${label} is administratively down`;
  if (standsBy(node, port)) return undefined;
  if (!isHere(node, port)) return hostsOf(node, port).length > 0 ? undefined : `${label} is bound to no host`;
  if (!isGuestPort(port)) return undefined;
  const devices = node.interfacesFor(port);
  if (devices.length === 0) {
    const trunk = trunkCarrying(node, port.id);
    if (trunk)
      return whyBypassed(node, trunk) ?? `the parent of ${labelOf("trunks", trunk)} is not plugged in on ${node.name}`;
    // One of these may have been meant for it.
    const strays = listSome(
      unknownInterfaces(node).map(({ message }) => message),
      3,
    );
    return `${label} is not plugged into ${node.integrationBridge} on ${node.name}${strays && `; ${strays}`}`;
  }
  const nics = devices.map((device) => node.nicBehind(device) ?? device);
  if (nics.some(({ ofport }) => ofport !== undefined)) return undefined;
  return `the switch cannot open ${nics[0]?.name}, the device of ${label}`;
}

/** Sets the next hop's MAC, as ARP or neighbour discovery would. `cached` is the sender's neighbour entry. */
export function resolveNextHop(
  trace: TraceContext,
  { place, network, ip, cached }: { place: string; network?: Network; ip: string; cached?: string },
  packet: Packet,
): Packet | Ending {
  const { node } = trace;
  const holder = network && holderOf(node, network, ip);
  if (holder && isOnOtherSegment(node, holder.port))
    return dropped(packet, `${ip} lives on another segment of ${labelOf("networks", network)} than ${node.name} is on`);
  const mac = cached ?? holder?.mac;
  const whose = holder && holder.mac === mac ? ` (${describePort(node, holder.port)})` : "";
  if (!mac && network && !hasExternalHosts(node, network) && !node.model.serverDriven)
    return dropped(packet, `no port on ${labelOf("networks", network)} has the address ${ip}`);
  const text = mac
    ? `next hop ${ip} is at ${mac}${whose}`
    : `next hop ${ip} is not known here, and is assumed to answer`;
  trace.add({ place, kind: "neighbour", ip, mac: mac ?? null, text });
  return { ...packet, dstMac: mac ?? UNKNOWN_MAC };
}
