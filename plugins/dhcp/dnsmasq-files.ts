// The three files that dnsmasq reads again on SIGHUP.
import {
  addressOf,
  contains,
  DeviceOwner,
  DhcpCode,
  type FixedIp,
  fitInReply,
  ipToBytes,
  isAutoAddressed,
  isGuestPort,
  labelOf,
  macFromBytes,
  type Node,
  type Port,
  parseDhcpOptions,
  prefixOf,
  type ReplyContents,
  type Route,
  routeBytes,
  type Subnet,
} from "nucleon/internal";
import { addressText, extraOptionLines, infinibandIdOf, optionLine } from "./extra-options.ts";
import { guestNames, hostNameIn, toldDomainOf } from "./names.ts";
import { dhcpOptions } from "./options.ts";
import type { DhcpServer } from "./servers.ts";
import { serviceRoutes } from "./service-routes.ts";
import { gatewayOf } from "./upstream.ts";

export const subnetTag = ({ id }: Subnet): string => `subnet-${id}`;
export const portTag = ({ id }: Port): string => `port-${id}`;

/** dnsmasq reads 1,024 bytes at a time, and would take the rest of a longer line for a new one. These keep below that. */
const MOST_ADDRESSES = 16;
const MOST_VALUE_CHARACTERS = 800;

/** The tags that a client can have, unless `dnsmasq_config_file` sets others. */
const CLIENT_TAGS = ["ipxe", "ipxe6", "known", "bootp", "dhcpv6"];

/** The ports that may ask for a lease. */
export const clientsOf = (node: Node, { network }: DhcpServer): Port[] => node.portsOn(network.id).filter(isGuestPort);

const addressesOn = ({ fixed_ips }: Port, { subnets }: DhcpServer, fits: (subnet: Subnet) => boolean): FixedIp[] =>
  fixed_ips.filter(({ subnet_id }) => subnets.some((subnet) => subnet.id === subnet_id && fits(subnet)));

/** A client holds one IPv4 lease, so the first address is the one that it is offered. */
export const offeredIpv4 = (port: Port, server: DhcpServer): FixedIp | undefined =>
  addressesOn(port, server, ({ ip_version }) => ip_version === 4)[0];

type Names = ReadonlyMap<string, string>;

function hostLines(port: Port, server: DhcpServer, names: Names): string[] {
  const ipv4 = offeredIpv4(port, server)?.ip_address;
  const ipv6 = addressesOn(port, server, (subnet) => subnet.ip_version === 6 && !isAutoAddressed(subnet))
    .slice(0, MOST_ADDRESSES)
    .map(({ ip_address }) => ip_address);
  // The final dot keeps dnsmasq from reading a name such as `ignore` or `45m` as a setting.
  const name = (ip: string): string => `${names.get(ip)}.`;
  const lines: string[][] = [];
  // With `id:*` a lease goes by the MAC alone, so that two guests which send one client id do not share a lease.
  if (ipv4) lines.push([name(ipv4), ipv4, `id:${infinibandIdOf(port) ?? "*"}`]);
  if (ipv6[0]) lines.push(["tag:dhcpv6", name(ipv6[0]), ...ipv6.map(addressText)]);
  return lines.map((words) => [port.mac_address, ...words].join(","));
}

const ON_LINK = "0.0.0.0";
const isDefault = ({ destination }: Route): boolean => prefixOf(destination) === 0;

/** What is left for routes in the smallest reply, after the usual names. */
const ROOM_FOR_ROUTES = 200;

/** A client that gets routes ignores the router option (RFC 3442), so the default route is among them. */
function routesOf(node: Node, server: DhcpServer, subnet: Subnet, gateway: string | null): Route[] {
  const toGateway =
    gateway && !contains(subnet.cidr, gateway) ? [{ destination: `${gateway}/32`, nexthop: ON_LINK }] : [];
  const asked = [
    ...serviceRoutes(node, server.port, subnet),
    ...subnet.host_routes.filter((route) => !isDefault(route)),
  ];
  const last = gateway ? [{ destination: "0.0.0.0/0", nexthop: gateway }] : [];
  // The network's other subnets are only a shortcut past the router, so they take what room is left.
  let room = ROOM_FOR_ROUTES - [...toGateway, ...asked, ...last].flatMap(routeOnWire).length;
  const neighbours: Route[] = [];
  for (const { id, cidr, ip_version } of node.subnetsOf(subnet.network_id)) {
    if (id === subnet.id || ip_version !== 4) continue;
    room -= routeBytes(cidr);
    if (room < 0) break;
    neighbours.push({ destination: cidr, nexthop: ON_LINK });
  }
  const routes = [...toGateway, ...neighbours, ...asked];
  return routes.length > 0 ? [...routes, ...last] : [];
}

/** In the form of RFC 3442. */
const routeOnWire = ({ destination, nexthop }: Route): number[] => [
  prefixOf(destination),
  ...ipToBytes(addressOf(destination)).slice(0, routeBytes(destination) - 5),
  ...ipToBytes(nexthop),
];

interface SubnetOption {
  name: string;
  value: string;
  /** Its code and size in a DHCPv4 reply. */
  onWire?: ReplyContents["options"][number];
}

function routingOptions(node: Node, server: DhcpServer, subnet: Subnet): SubnetOption[] {
  const gateway = gatewayOf(node, subnet);
  const router: SubnetOption = { name: "router", value: gateway ?? "", onWire: [DhcpCode.ROUTER, 4] };
  const routes = routesOf(node, server, subnet, gateway);
  const bytes = routes.flatMap(routeOnWire);
  if (bytes.length > 255)
    node.refuse(
      "subnets",
      subnet,
      ["host_routes"],
      `${routes.length} routes do not fit in one DHCP option`,
      "Merge some of them.",
    );
  if (bytes.length === 0 || bytes.length > 255) return [router];
  const text = routes.map(({ destination, nexthop }) => `${destination},${nexthop}`).join(",");
  const value = text.length > MOST_VALUE_CHARACTERS ? macFromBytes(bytes) : text;
  // Windows asks for the same routes as option 249. It comes first, since the earlier line yields where room is short.
  return [
    router,
    { name: "249", value },
    { name: "classless-static-route", value, onWire: [DhcpCode.ROUTES, bytes.length] },
  ];
}

/** Without servers of its own, a subnet is given all of its DHCP servers, so that one may fail. This one is up, so it is first. */
function nameServersOf(node: Node, { port: own }: DhcpServer, subnet: Subnet): string[] {
  if (subnet.dns_nameservers.length > 0) return subnet.dns_nameservers.filter((ip) => ip !== "0.0.0.0" && ip !== "::");
  // A server keeps such a port, and its address, for an agent that may never come.
  const isWaiting = (port: Port): boolean =>
    port.device_id === "reserved_dhcp_port" && Boolean(node.model.serverDriven || !port["binding:host_id"]);
  const others = node
    .portsOn(subnet.network_id)
    .filter((port) => port.device_owner === DeviceOwner.DHCP && port !== own && !isWaiting(port));
  return [own, ...others]
    .flatMap(({ fixed_ips }) => fixed_ips.filter(({ subnet_id }) => subnet_id === subnet.id))
    .map(({ ip_address }) => ip_address);
}

function subnetOptions(node: Node, server: DhcpServer, subnet: Subnet, searched: string): SubnetOption[] {
  const servers = nameServersOf(node, server, subnet).slice(0, MOST_ADDRESSES);
  const dns = { name: "dns-server", value: servers.map(addressText).join(",") };
  if (subnet.ip_version === 6) return [dns, ...(searched ? [{ name: "domain-search", value: searched }] : [])];
  return [{ ...dns, onWire: [DhcpCode.DNS_SERVER, servers.length * 4] }, ...routingOptions(node, server, subnet)];
}

/** A file or our API has refused what is wrong here already, but Neutron takes any option. */
function portLines(node: Node, port: Port, reply: ReplyContents | undefined): string[] {
  const { parsed, faults } = parseDhcpOptions(port.extra_dhcp_opts);
  const warn = (message: string): void => node.warn(`${labelOf("ports", port)}: ${message}`);
  for (const { message } of faults) warn(`a DHCP option is left out, as ${message}`);
  if (reply && parsed.length > 0 && !fitInReply(parsed, reply))
    warn("a client that takes DHCP replies of only 576 bytes will not get all of its options; shorten them");
  if (!node.option(dhcpOptions.configFile))
    for (const tag of parsed.flatMap(({ tags }) => tags))
      if (!CLIENT_TAGS.includes(tag.replace("!", "")))
        warn(`no DHCP client has the tag ${tag.replace("!", "")}; there are ${CLIENT_TAGS.join(", ")}`);
  return extraOptionLines(portTag(port), parsed);
}

/** Of two lines for one option dnsmasq takes the later, so a port's own come last. */
function optionsFile(node: Node, server: DhcpServer, clients: readonly Port[], names: Names, domain: string): string[] {
  const bySubnet = new Map(server.subnets.map((subnet) => [subnet.id, subnetOptions(node, server, subnet, domain)]));
  const replyTo = (subnetId: string, hostName: string): ReplyContents => ({
    names: hostName.length + domain.length,
    options: [
      ...(bySubnet.get(subnetId) ?? []).flatMap(({ onWire }) => (onWire ? [onWire] : [])).reverse(),
      [DhcpCode.MTU, 2],
    ],
  });
  const subnetLines = (subnet: Subnet): string[] => {
    if (!fitInReply([], replyTo(subnet.id, "host-255-255-255-255")))
      node.warn(
        `${labelOf("subnets", subnet)}: a client that takes DHCP replies of only 576 bytes will not get its routes; merge some of them`,
      );
    return (bySubnet.get(subnet.id) ?? []).map(({ name, value }) =>
      optionLine([subnetTag(subnet)], subnet.ip_version, name, value),
    );
  };
  const ownLines = (port: Port): string[] => {
    const ip = offeredIpv4(port, server);
    return portLines(node, port, ip && replyTo(ip.subnet_id, hostNameIn(names.get(ip.ip_address) ?? "")));
  };
  return [
    ...server.subnets.flatMap(subnetLines),
    ...clients.filter(({ extra_dhcp_opts }) => extra_dhcp_opts.length > 0).flatMap(ownLines),
  ];
}

/** The lines of each file, by its name. */
export function dnsmasqFiles(node: Node, server: DhcpServer): Record<string, string[]> {
  const clients = clientsOf(node, server);
  const names = guestNames(node, server.network, clients);
  return {
    host: clients.flatMap((port) => hostLines(port, server, names)),
    // Names resolve whether or not their guest has taken a lease from this server.
    addn_hosts: [...names].map(([ip, name]) => `${ip}\t${name}. ${hostNameIn(name)}`),
    opts: optionsFile(node, server, clients, names, toldDomainOf(node, server)),
  };
}
