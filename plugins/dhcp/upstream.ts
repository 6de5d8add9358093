// Where a network's dnsmasq sends the DNS queries that it cannot answer. They leave as a guest's packets do.
import { readFileSync } from "node:fs";
import {
  contains,
  DeviceOwner,
  isRouterInterface,
  isTunnelType,
  type Node,
  parseIp,
  prefixOf,
  type Subnet,
} from "nucleon";
import { dhcpOptions } from "./options.ts";
import type { DhcpServer } from "./servers.ts";

/** The next hop of a guest's default route. Under Neutron a host route stands in only for a missing gateway. */
export function gatewayOf(node: Node, { gateway_ip, host_routes }: Subnet): string | null {
  const routed = host_routes.find(({ destination }) => prefixOf(destination) === 0)?.nexthop ?? null;
  return node.underNeutron ? (gateway_ip ?? routed) : (routed ?? gateway_ip);
}

/** Whether something at the subnet's gateway may lead out of the cloud. */
export function hasWayOut(node: Node, subnet: Subnet): boolean {
  const gateway = gatewayOf(node, subnet);
  if (!gateway) return false;
  const holder = node
    .portsOn(subnet.network_id)
    .find(({ fixed_ips, allowed_address_pairs: pairs }) =>
      [...fixed_ips, ...pairs].some(({ ip_address }) => ip_address === gateway),
    );
  const type = node.get("networks", subnet.network_id)["provider:network_type"];
  // A physical network has routers that are no ports of ours.
  if (!holder) return !isTunnelType(type) && type !== "local";
  // A server tells a DHCP agent nothing of routers.
  const router = isRouterInterface(holder) ? node.lookup("routers", holder.device_id) : undefined;
  if (router) return router.external_gateway_info !== null || router.routes.length > 0;
  return holder.device_owner !== DeviceOwner.DHCP;
}

const RESOLV_CONF = "/etc/resolv.conf";

/** Where systemd-resolved, NetworkManager and resolvconf name the servers behind a stub on the loopback address. */
const BEHIND_STUB = [
  "/run/systemd/resolve/resolv.conf",
  "/run/NetworkManager/no-stub-resolv.conf",
  "/run/dnsmasq/resolv.conf",
];

/** Undefined for a file that cannot be read. */
function nameServersIn(path: string): string[] | undefined {
  try {
    return [...readFileSync(path, "utf8").matchAll(/^nameserver\s+(\S+)/gm)].flatMap(
      ([, ip]) => parseIp(ip ?? "") ?? [],
    );
  } catch {
    return undefined;
  }
}

const isLoopback = (ip: string): boolean => ["127.0.0.0/8", "::1/128"].some((range) => contains(range, ip));

/** The file with the host's upstream servers, which dnsmasq follows by itself. The host's loopback is out of its reach. */
function hostResolvFile(node: Node): string | undefined {
  const servers = nameServersIn(RESOLV_CONF);
  if (!servers?.length || !servers.every(isLoopback)) return servers && RESOLV_CONF;
  const file = BEHIND_STUB.find(nameServersIn);
  if (!file)
    node.warn(
      `${RESOLV_CONF} names only this host's loopback, so guests cannot resolve outside names; set ${dhcpOptions.forwarders.key}`,
    );
  return file;
}

function resolvArgument(node: Node, { subnets }: DhcpServer): string | false {
  const asked = node.option(dhcpOptions.localResolv);
  if (node.underNeutron) return !asked && "--no-resolv";
  const isWanted =
    asked ?? (node.option(dhcpOptions.forwarders).length === 0 && subnets.some((subnet) => hasWayOut(node, subnet)));
  const file = isWanted ? hostResolvFile(node) : undefined;
  return file ? `--resolv-file=${file}` : "--no-resolv";
}

export function upstreamArguments(node: Node, server: DhcpServer, domain: string): string[] {
  const resolv = resolvArgument(node, server);
  // No server outside knows a domain such as `openstacklocal`, and none should hear its names.
  const isPrivate = !node.underNeutron && resolv !== "--no-resolv" && /^[^.]+$/.test(domain);
  return [resolv, isPrivate && `--local=/${domain}/`].filter((word) => word !== false);
}
