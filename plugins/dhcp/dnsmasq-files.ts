// The three files that dnsmasq reads again on SIGHUP.
import {
  contains,
  DeviceOwner,
  didYouMean,
  type FixedIp,
  isAutoAddressed,
  isGuestPort,
  type Node,
  type Port,
  prefixOf,
  quote,
  type Route,
  type Subnet,
} from "nucleon";
import {
  addressText,
  extraOptionLine,
  isClientId,
  isHexBytes,
  isKnownOption,
  optionLine,
  optionNames,
  quoted,
} from "./extra-options.ts";
import { metadataRoutes } from "./metadata.ts";
import { dhcpOptions } from "./options.ts";
import type { DhcpServer } from "./servers.ts";

export const subnetTag = ({ id }: Subnet): string => `subnet-${id}`;
export const portTag = ({ id }: Port): string => `port-${id}`;

export const domainOf = (node: Node, { network }: DhcpServer): string =>
  (network.dns_domain || node.option(dhcpOptions.domain)).replace(/\.$/, "");

/** The final dot also keeps dnsmasq from reading a name such as `ignore` or `45m` as a setting. */
function fullName({ dns_name }: Port, ip: string, domain: string): string {
  const name = dns_name || `host-${ip.replace(/[.:]/g, "-").replace(/-$/, "-0")}`;
  return `${name.includes(".") || domain === "" ? name.replace(/\.$/, "") : `${name}.${domain}`}.`;
}

/** The ports that may ask for a lease. */
export const clientsOf = (node: Node, { network }: DhcpServer): Port[] => node.portsOn(network.id).filter(isGuestPort);

function hostLines(port: Port, { subnets }: DhcpServer, domain: string): string[] {
  const on = (fits: (subnet: Subnet) => boolean): FixedIp[] =>
    port.fixed_ips.filter(({ subnet_id }) => subnets.some((subnet) => subnet.id === subnet_id && fits(subnet)));
  // A client holds one IPv4 lease, so the first address is the one that it is offered.
  const [ipv4] = on(({ ip_version }) => ip_version === 4);
  const ipv6 = on((subnet) => subnet.ip_version === 6 && !isAutoAddressed(subnet)).map(({ ip_address }) => ip_address);
  const id = port.extra_dhcp_opts.find(isClientId)?.opt_value;
  const line = (...words: (string | undefined)[]): string => [port.mac_address, ...words].filter(Boolean).join(",");
  const lines: string[] = [];
  if (ipv4)
    lines.push(
      line(id && `id:${isHexBytes(id) ? id : quoted(id)}`, fullName(port, ipv4.ip_address, domain), ipv4.ip_address),
    );
  if (ipv6[0]) lines.push(line("tag:dhcpv6", fullName(port, ipv6[0], domain), ...ipv6.map(addressText)));
  return lines;
}

export const hostsFile = (node: Node, server: DhcpServer): string[] =>
  clientsOf(node, server).flatMap((port) => hostLines(port, server, domainOf(node, server)));

/** Names resolve whether or not their guest has taken a lease from this server. */
export function namesFile(node: Node, server: DhcpServer): string[] {
  const domain = domainOf(node, server);
  return clientsOf(node, server).flatMap((port) =>
    port.fixed_ips.map(({ ip_address }) => {
      const name = fullName(port, ip_address, domain);
      return `${ip_address}\t${name} ${name.split(".")[0]}`;
    }),
  );
}

const ON_LINK = "0.0.0.0";
const isDefault = ({ destination }: Route): boolean => prefixOf(destination) === 0;

/** A client that gets routes ignores the router option (RFC 3442), so the default route is among them. */
function routesOf(node: Node, server: DhcpServer, subnet: Subnet, gateway: string | null): Route[] {
  const neighbours = node.subnetsOf(subnet.network_id).filter((other) => other !== subnet && other.ip_version === 4);
  const routes = [
    ...(gateway && !contains(subnet.cidr, gateway) ? [{ destination: `${gateway}/32`, nexthop: ON_LINK }] : []),
    ...neighbours.map(({ cidr }) => ({ destination: cidr, nexthop: ON_LINK })),
    ...metadataRoutes(node, server, subnet),
    ...subnet.host_routes.filter((route) => !isDefault(route)),
  ];
  return routes.length > 0 && gateway ? [...routes, { destination: "0.0.0.0/0", nexthop: gateway }] : routes;
}

function routingOptions(node: Node, server: DhcpServer, subnet: Subnet): [name: string, value: string][] {
  const gateway = subnet.host_routes.find(isDefault)?.nexthop ?? subnet.gateway_ip;
  const routes = routesOf(node, server, subnet, gateway);
  const bytes = routes.reduce((sum, { destination }) => sum + 5 + Math.ceil(prefixOf(destination) / 8), 0);
  if (bytes > 255)
    node.refuse(
      "subnets",
      subnet,
      ["host_routes"],
      `${routes.length} routes do not fit in one DHCP option`,
      "Merge some of them.",
    );
  const text = routes.map(({ destination, nexthop }) => `${destination},${nexthop}`).join(",");
  // Windows asks for the same routes as option 249.
  const names = routes.length === 0 || bytes > 255 ? [] : ["classless-static-route", "249"];
  return [["router", gateway ?? ""], ...names.map((name): [string, string] => [name, text])];
}

/** Without servers of its own, a subnet is given all of its DHCP servers, so that one may fail. */
function nameServersOf(node: Node, subnet: Subnet): string[] {
  if (subnet.dns_nameservers.length > 0) return subnet.dns_nameservers.filter((ip) => ip !== "0.0.0.0" && ip !== "::");
  return node
    .portsOn(subnet.network_id)
    .filter(({ device_owner }) => device_owner === DeviceOwner.DHCP)
    .flatMap(({ fixed_ips }) => fixed_ips.filter(({ subnet_id }) => subnet_id === subnet.id))
    .map(({ ip_address }) => ip_address);
}

function subnetLines(node: Node, server: DhcpServer, subnet: Subnet): string[] {
  const domain = domainOf(node, server);
  const options: [name: string, value: string][] = [
    ["dns-server", nameServersOf(node, subnet).map(addressText).join(",")],
    ...(subnet.ip_version === 4 ? routingOptions(node, server, subnet) : []),
  ];
  if (subnet.ip_version === 6 && domain) options.push(["domain-search", domain]);
  return options.map(([name, value]) => optionLine(subnetTag(subnet), subnet.ip_version, name, value));
}

function portLines(node: Node, port: Port): string[] {
  return port.extra_dhcp_opts.flatMap((option, index) => {
    if (isKnownOption(option)) return isClientId(option) ? [] : extraOptionLine(portTag(port), option);
    const hint = didYouMean(option.opt_name, optionNames(option.ip_version)) ?? "Give the option's number instead.";
    node.refuse(
      "ports",
      port,
      ["extra_dhcp_opts", index, "opt_name"],
      `${quote(option.opt_name)} is not a DHCP option`,
      hint,
    );
    return [];
  });
}

/** Of two lines for one option dnsmasq takes the later, so a port's own come last. */
export const optionsFile = (node: Node, server: DhcpServer): string[] => [
  ...server.subnets.flatMap((subnet) => subnetLines(node, server, subnet)),
  ...clientsOf(node, server).flatMap((port) => portLines(node, port)),
];
