// The three files that dnsmasq reads again on SIGHUP.
import {
  addressOf,
  areAdjacent,
  contains,
  DeviceOwner,
  DhcpCode,
  type FixedIp,
  fitInReply,
  hostRoutesOf,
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
import { advertisedDomainOf, hostNameIn } from "./names.ts";
import { dhcpOptions } from "./options.ts";
import { directoryOf, recordLines } from "./records.ts";
import { type DhcpServer, dhcpPortOn } from "./servers.ts";
import { serviceRoutes } from "./service-routes.ts";
import { gatewayOf } from "./upstream.ts";

export const subnetTag = ({ id }: Subnet): string => `subnet-${id}`;
export const portTag = ({ id }: Port): string => `port-${id}`;

/** Limits that keep a line below 1,024 bytes. dnsmasq would read the rest of a longer line as a new one. */
const MAX_ADDRESSES = 16;
const MAX_VALUE_LENGTH = 800;

/** The tags that a client can have, unless `dnsmasq_config_file` sets others. */
const CLIENT_TAGS = ["ipxe", "ipxe6", "known", "bootp", "dhcpv6"];

/** The ports that may ask for a lease. */
export const clientsOf = (node: Node, { network }: DhcpServer): Port[] => node.portsOn(network.id).filter(isGuestPort);

const addressesOn = ({ fixed_ips }: Port, { subnets }: DhcpServer, fits: (subnet: Subnet) => boolean): FixedIp[] =>
  fixed_ips.filter(({ subnet_id }) => subnets.some((subnet) => subnet.id === subnet_id && fits(subnet)));

/** The IPv4 address that a port is offered: its first, since a client holds one IPv4 lease. */
export const offeredIpv4 = (port: Port, server: DhcpServer): FixedIp | undefined =>
  addressesOn(port, server, ({ ip_version }) => ip_version === 4)[0];

type Names = ReadonlyMap<string, string>;

function hostLines(port: Port, server: DhcpServer, names: Names): string[] {
  const ipv4 = offeredIpv4(port, server)?.ip_address;
  const ipv6 = addressesOn(port, server, (subnet) => subnet.ip_version === 6 && !isAutoAddressed(subnet))
    .slice(0, MAX_ADDRESSES)
    .map(({ ip_address }) => ip_address);
  // The final dot keeps dnsmasq from reading a name such as `ignore` or `45m` as a setting.
  const name = (ip: string): string => `${names.get(ip)}.`;
  const lines: string[][] = [];
  // `id:*` keys the lease by MAC alone, so that two guests with the same client id do not share a lease.
  if (ipv4) lines.push([name(ipv4), ipv4, `id:${infinibandIdOf(port) ?? "*"}`]);
  if (ipv6[0]) lines.push(["tag:dhcpv6", name(ipv6[0]), ...ipv6.map(addressText)]);
  return lines.map((words) => [port.mac_address, ...words].join(","));
}

const ON_LINK = "0.0.0.0";
const isDefault = ({ destination }: Route): boolean => prefixOf(destination) === 0;

/** The bytes left for routes in a 576-byte reply, after the usual names. */
const ROOM_FOR_ROUTES = 200;

/**
 * A subnet's classless static routes. They include the default route, since a client that gets them ignores the router
 * option (RFC 3442).
 */
function routesOf(node: Node, server: DhcpServer, subnet: Subnet, gateway: string | null): Route[] {
  const toGateway =
    gateway && !contains(subnet.cidr, gateway) ? [{ destination: `${gateway}/32`, nexthop: ON_LINK }] : [];
  const siblings = node
    .subnetsOf(subnet.network_id)
    .filter(({ id, ip_version }) => id !== subnet.id && ip_version === 4);
  const own = hostRoutesOf(subnet, siblings);
  const asked = [
    ...serviceRoutes(node, dhcpPortOn(node, subnet, server.port) ?? server.port, subnet),
    ...own.asked.filter((route) => !isDefault(route)),
  ];
  const last = gateway ? [{ destination: "0.0.0.0/0", nexthop: gateway }] : [];
  // Add routes to the network's other subnets as far as there is room: the default route leads there too.
  let room = ROOM_FOR_ROUTES - [...toGateway, ...asked, ...last].flatMap(routeOnWire).length;
  const neighbours: Route[] = [];
  const onLink = siblings
    .filter((one) => areAdjacent(one, subnet))
    .map(({ cidr }) => ({ destination: cidr, nexthop: ON_LINK }));
  for (const route of [...onLink, ...own.implied]) {
    room -= routeBytes(route.destination);
    if (room < 0) break;
    neighbours.push(route);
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
  const value = text.length > MAX_VALUE_LENGTH ? macFromBytes(bytes) : text;
  // Windows asks for the same routes as option 249. It is listed first, since dnsmasq drops the earlier line when the
  // reply is full.
  return [
    router,
    { name: "249", value },
    { name: "classless-static-route", value, onWire: [DhcpCode.ROUTES, bytes.length] },
  ];
}

/** A subnet's DNS servers. By default all of its DHCP servers, for redundancy, with this one first since it is up. */
function nameServersOf(node: Node, { port: own }: DhcpServer, subnet: Subnet): string[] {
  if (subnet.dns_nameservers.length > 0) return subnet.dns_nameservers.filter((ip) => ip !== "0.0.0.0" && ip !== "::");
  // Skip a reserved DHCP port, which a server keeps, with its address, for an agent that may never come.
  const isReserved = (port: Port): boolean =>
    port.device_id === "reserved_dhcp_port" && Boolean(node.model.serverDriven || !port["binding:host_id"]);
  const others = node
    .portsOn(subnet.network_id)
    .filter((port) => port.device_owner === DeviceOwner.DHCP && port !== own && !isReserved(port));
  return [own, ...others]
    .flatMap(({ fixed_ips }) => fixed_ips.filter(({ subnet_id }) => subnet_id === subnet.id))
    .map(({ ip_address }) => ip_address);
}

function subnetOptions(node: Node, server: DhcpServer, subnet: Subnet, searched: string): SubnetOption[] {
  const servers = nameServersOf(node, server, subnet).slice(0, MAX_ADDRESSES);
  const dns = { name: "dns-server", value: servers.map(addressText).join(",") };
  if (subnet.ip_version === 6) return [dns, ...(searched ? [{ name: "domain-search", value: searched }] : [])];
  return [{ ...dns, onWire: [DhcpCode.DNS_SERVER, servers.length * 4] }, ...routingOptions(node, server, subnet)];
}

/**
 * The lines of a port's extra DHCP options. Invalid ones are skipped with a warning: a file or our API has refused them
 * already, but Neutron accepts any option.
 */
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

/** The options file. A port's own options come last, since of two lines for one option dnsmasq takes the later. */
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
  const names = directoryOf(node, server.network).hostNames;
  return {
    host: clients.flatMap((port) => hostLines(port, server, names)),
    // DNS records, so that a name resolves even without a lease from this server.
    addn_hosts: recordLines(node, server.network),
    opts: optionsFile(node, server, clients, names, advertisedDomainOf(node, server)),
  };
}
