// The routers that br-router carries, as the flows need to see them.
import {
  contains,
  DeviceOwner,
  familyOf,
  hostCidr,
  isGuestPort,
  labelOf,
  type Network,
  type Node,
  type Port,
  type Router,
  type Subnet,
  unique,
} from "nucleon/internal";
import { floatingIpsOf, flowRouters, homesOf, placeOfFloatingIp, snatRepliesHook, type VmPorts } from "../l3/index.ts";
import { switchedNetworks } from "../net/index.ts";
import { l2GatewayOf } from "./gateways.ts";

export interface FlowInterface {
  port: Port;
  network: Network;
  vlan: number;
  addresses: { ip: string; subnet: Subnet }[];
  /** The addresses of the router's SNAT namespace on those subnets. */
  snatHops: string[];
}

/** This node's side of an external network. All of its floating IPs there share the port's MAC. */
export interface Uplink {
  port: Port;
  network: Network;
  vlan: number;
  subnets: Subnet[];
}

export interface Translation {
  owner: string;
  floating: string;
  fixed: string;
  /** The interface on the fixed address's network. */
  iface: FlowInterface;
  uplink: Uplink;
  /** The gateway of the floating address's subnet, or else the router's. It may lie outside every subnet. */
  gateway: string | null;
  /** The ports of the fixed address that are also reached through the SNAT namespace. */
  viaSnat: VmPorts[];
}

export interface FlowRouter {
  router: Router;
  owner: string;
  number: number;
  /** Whether this node is a home host of it, which sends its advertisements. */
  isHome: boolean;
  interfaces: FlowInterface[];
  translations: Translation[];
}

const numberings = new WeakMap<Node, Map<string, number>>();

/**
 * Numbers the routers by a hash of their ids. The numbers are not stored: they never leave br-router, whose flows
 * change atomically.
 */
function numberRouters(routers: readonly Router[]): Map<string, number> {
  const taken = new Set([0]);
  const numbered = routers.map(({ id }): [string, number] => {
    let number = Bun.hash.crc32(id);
    while (taken.has(number)) number = (number + 1) % 2 ** 32;
    taken.add(number);
    return [id, number];
  });
  return new Map(numbered);
}

/** What stands for the router in br-router's first register. */
export function routerNumber(node: Node, { id }: Router): number {
  if (!numberings.has(node)) numberings.set(node, numberRouters(node.cloud.routers));
  return numberings.get(node)?.get(id) as number;
}

/** Whether the network may have machines that are no ports of the cloud, or none that this node knows. */
export const hasExternalHosts = (node: Node, network: Network): boolean =>
  network["provider:physical_network"] !== null || network.source === "command" || l2GatewayOf(node) !== undefined;

/** Whether an address on the network may have a MAC that the model does not state, so that it must be resolved. */
export const needsResolution = (node: Node, network: Network): boolean =>
  hasExternalHosts(node, network) ||
  node
    .portsOn(network.id)
    .some((port) => port.allowed_address_pairs.length > 0 || (isGuestPort(port) && !port.port_security_enabled));

export const ipv4SubnetsOf = (node: Node, networkId: string): Subnet[] =>
  node.subnetsOf(networkId).filter(({ ip_version }) => ip_version === 4);

/** What lies on an external network's link: its subnets, and their gateways where those are outside them. */
export function onLink(subnets: readonly Subnet[]): string[] {
  const cidrs = subnets.map(({ cidr }) => cidr);
  const gateways = subnets.flatMap(({ gateway_ip }) => gateway_ip ?? []);
  const offSubnet = gateways.filter((ip) => ![...cidrs, "fe80::/10"].some((cidr) => contains(cidr, ip)));
  return [...cidrs, ...unique(offSubnet).map(hostCidr)];
}

export const ipv4Of = ({ fixed_ips }: Port): string[] =>
  fixed_ips.map(({ ip_address }) => ip_address).filter((ip) => familyOf(ip) === 4);

function interfacesOf(node: Node, router: Router, switched: ReadonlySet<Network>): FlowInterface[] {
  const snatAddresses = node.routerPorts(router, DeviceOwner.ROUTER_SNAT).flatMap((port) => port.fixed_ips);
  return node.interfacesOf(router).flatMap((port) => {
    const network = node.get("networks", port.network_id);
    const addresses = port.fixed_ips.map(({ ip_address, subnet_id }) => ({
      ip: ip_address,
      subnet: node.get("subnets", subnet_id),
    }));
    if (!port.admin_state_up || !switched.has(network) || addresses.length === 0) return [];
    const snatHops = addresses.flatMap(
      ({ subnet }) => snatAddresses.find(({ subnet_id }) => subnet_id === subnet.id)?.ip_address ?? [],
    );
    return [{ port, network, vlan: node.localVlan(network), addresses, snatHops }];
  });
}

function uplinksOf(node: Node, switched: ReadonlySet<Network>): Map<string, Uplink> {
  const uplinks = new Map<string, Uplink>();
  for (const port of node.where("ports", "device_owner", DeviceOwner.FIP_GATEWAY)) {
    const network = node.get("networks", port.network_id);
    if (node.isLocal(port) && switched.has(network))
      uplinks.set(network.id, {
        port,
        network,
        vlan: node.localVlan(network),
        subnets: ipv4SubnetsOf(node, network.id),
      });
  }
  return uplinks;
}

function translationsOf(
  node: Node,
  router: Router,
  interfaces: readonly FlowInterface[],
  uplinks: ReadonlyMap<string, Uplink>,
): Translation[] {
  const routersAddresses = node.routerPorts(router, DeviceOwner.ROUTER_GATEWAY).flatMap(ipv4Of);
  return floatingIpsOf(node, router).flatMap((fip) => {
    const { floating_ip_address: floating, fixed_ip_address: fixed } = fip;
    const iface = interfaces.find(({ network }) => network.id === node.lookup("ports", fip.port_id)?.network_id);
    const uplink = uplinks.get(fip.floating_network_id);
    if (!iface || !uplink || placeOfFloatingIp(node, fip) !== "here") return [];
    const candidates = [floating, ...routersAddresses].map((ip) =>
      uplink.subnets.find(({ cidr }) => contains(cidr, ip)),
    );
    const gateway = candidates.find((subnet) => subnet?.gateway_ip)?.gateway_ip ?? null;
    const viaSnat = snatRepliesHook.ask(node, fip).flat();
    return [{ owner: labelOf("floatingips", fip), floating, fixed, iface, uplink, gateway, viaSnat }];
  });
}

export function describeRouters(node: Node): FlowRouter[] {
  const switched = new Set(switchedNetworks(node));
  const uplinks = uplinksOf(node, switched);
  return flowRouters(node).map((router) => {
    const interfaces = interfacesOf(node, router, switched);
    return {
      router,
      owner: labelOf("routers", router),
      number: routerNumber(node, router),
      isHome: homesOf(node, router).includes(node.name),
      interfaces,
      translations: translationsOf(node, router, interfaces, uplinks),
    };
  });
}
