// Who has an address or a MAC, by the stored state.
import {
  contains,
  DeviceOwner,
  isGuestPort,
  isUp,
  labelOf,
  type Network,
  type Node,
  type Port,
  prefixOf,
} from "nucleon/internal";
import { allowedSourcesOf } from "../../firewall/index.ts";
import { floatingIpHolder, hasOutsiders } from "../../vpc/index.ts";
import { dropped, type Ending, type Journey } from "./journey.ts";
import { type Packet, UNKNOWN_MAC } from "./packet.ts";

export const hasAddress = ({ fixed_ips }: Port, ip: string): boolean =>
  fixed_ips.some(({ ip_address }) => ip_address === ip);

/** A distributed router's interface is on every node that has the router. */
export const isHere = (node: Node, port: Port): boolean =>
  node.isLocal(port) || port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE;

/** "router edge" for a router's port, and so on. */
export function describePort(node: Node, port: Port): string {
  const router = node.lookup("routers", port.device_id);
  const network = labelOf("networks", node.get("networks", port.network_id));
  if (router)
    return `${port.device_owner === DeviceOwner.ROUTER_SNAT ? "the SNAT of " : ""}${labelOf("routers", router)}`;
  if (port.device_owner === DeviceOwner.DHCP) return `the DHCP server of ${network}`;
  return port.device_owner === DeviceOwner.FIP_GATEWAY ? `the floating IPs of ${network}` : labelOf("ports", port);
}

/** The port that would answer ARP for an address. A port that only reserves it gives way to one that may hold it. */
export function holderOf(node: Node, network: Network, ip: string): { port: Port; mac: string } | undefined {
  const ports = node.portsOn(network.id).filter(({ device_owner }) => device_owner !== DeviceOwner.FLOATING_IP);
  const [floating] = node.where("floatingips", "floating_ip_address", ip);
  const isFloating = floating?.floating_network_id === network.id && (floating.port_id ?? floating.router_id) !== null;
  const port = isFloating ? floatingIpHolder(node, floating) : ports.find((one) => hasAddress(one, ip));
  if (port && (!isGuestPort(port) || !absenceOf(node, port))) return { port, mac: port.mac_address };

  const subnets = node.subnetsOf(network.id);
  for (const other of ports)
    for (const { ip_address: cidr, mac_address: mac = other.mac_address } of other.allowed_address_pairs) {
      // A pair that is wider than the subnet is a permission to forward, not a claim to every address.
      const isClaim = subnets.some((subnet) => contains(subnet.cidr, cidr) && prefixOf(cidr) > prefixOf(subnet.cidr));
      if (isClaim && contains(cidr, ip) && !absenceOf(node, other)) return { port: other, mac };
    }
  return port && { port, mac: port.mac_address };
}

export const answersTo = (port: Port, mac: string): boolean => allowedSourcesOf(port).some((one) => one.mac === mac);

/** The port that a frame is addressed to. Two networks may use one MAC, and then the address tells. */
export function addresseeOf(node: Node, { dstMac, dst }: Packet): Port | undefined {
  const ports = node.where("ports", "mac_address", dstMac);
  return ports.find((port) => hasAddress(port, dst)) ?? ports[0];
}

/** Why a port can neither send nor receive, if that is so. */
export function absenceOf(node: Node, port: Port): string | undefined {
  const network = node.get("networks", port.network_id);
  const router = node.lookup("routers", port.device_id);
  const label = describePort(node, port);
  if (!network.admin_state_up) return `${labelOf("networks", network)} is administratively down`;
  if (!isUp(port, network) || router?.admin_state_up === false) return `${label} is administratively down`;
  if (!isHere(node, port)) return port["binding:host_id"] === "" ? `${label} is bound to no host` : undefined;
  if (!isGuestPort(port)) return undefined;
  const devices = node.interfacesFor(port);
  if (devices.length === 0) return `${label} is not plugged into ${node.integrationBridge} on ${node.name}`;
  if (devices.some(({ ofport }) => ofport !== undefined)) return undefined;
  return `the switch cannot open ${devices[0]?.name}, the device of ${label}`;
}

/** Addresses the frame to its next hop, as ARP or neighbour discovery would. `cached` is what the sender already knows. */
export function addressTo(
  journey: Journey,
  { place, network, ip, cached }: { place: string; network?: Network; ip: string; cached?: string },
  packet: Packet,
): Packet | Ending {
  const { node } = journey;
  const holder = network && holderOf(node, network, ip);
  const mac = cached ?? holder?.mac;
  const whose = holder && holder.mac === mac ? ` (${describePort(node, holder.port)})` : "";
  if (!mac && network && !hasOutsiders(node, network) && !node.model.serverDriven)
    return dropped(packet, `no port on ${labelOf("networks", network)} has the address ${ip}`);
  const text = mac ? `next hop ${ip} is at ${mac}${whose}` : `next hop ${ip} is not known here, and is taken to answer`;
  journey.add({ place, kind: "neighbour", ip, mac: mac ?? null, text });
  return { ...packet, dstMac: mac ?? UNKNOWN_MAC };
}
