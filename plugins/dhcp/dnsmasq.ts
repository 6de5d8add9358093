import { join } from "node:path";
import {
  addressOf,
  asFile,
  bitsOf,
  type DaemonFile,
  type DaemonObject,
  isAutoAddressed,
  isOffSegment,
  type LeasesObject,
  labelOf,
  type Node,
  netmaskOf,
  prefixOf,
  type Subnet,
} from "nucleon/internal";
import { clientsOf, dnsmasqFiles, offeredIpv4, portTag, subnetTag } from "./dnsmasq-files.ts";
import { advertisedDomainOf } from "./names.ts";
import { dhcpOptions } from "./options.ts";
import type { DhcpServer } from "./servers.ts";
import { type HostResolver, upstreamOf } from "./upstream.ts";

export const leaseFileOf = ({ folder }: DhcpServer): string => join(folder, "leases");

/** `static`: only the guests in the hosts file get an address. */
function rangeArgument(node: Node, subnet: Subnet): string {
  const seconds = node.option(dhcpOptions.leaseDuration);
  const size = subnet.ip_version === 4 ? netmaskOf(subnet.cidr) : prefixOf(subnet.cidr);
  return `--dhcp-range=set:${subnetTag(subnet)},${addressOf(subnet.cidr)},static,${size},${seconds < 0 ? "infinite" : `${seconds}s`}`;
}

/** Whether a subnet gets a DHCP range. dnsmasq refuses to start with an IPv6 range wider than a /64. */
function isServable(node: Node, subnet: Subnet): boolean {
  if (subnet.ip_version === 4) return true;
  if (isAutoAddressed(subnet)) return (subnet.ipv6_address_mode ?? subnet.ipv6_ra_mode) !== "slaac";
  if (prefixOf(subnet.cidr) >= 64) return true;
  node.refuse(
    "subnets",
    subnet,
    ["cidr"],
    `DHCPv6 cannot serve ${subnet.cidr}, which is wider than a /64`,
    "Use a /64, or turn enable_dhcp off.",
  );
  return false;
}

/** Neutron's agent passes `dns_domain` on with its final dot, and only the same command line is adopted. */
const spelling = (node: Node, domain: string): string =>
  node.underNeutron && node.option(dhcpOptions.domain) === `${domain}.` ? `${domain}.` : domain;

/** A network's dnsmasq. The arguments are in Neutron's order, so that one which its agent started can be adopted. */
export function dnsmasq(node: Node, server: DhcpServer, resolver: HostResolver): DaemonObject {
  const { network, folder, netns } = server;
  const ranges = server.subnets.filter((subnet) => isServable(node, subnet));
  const addresses = ranges.reduce((sum, { cidr, ip_version }) => sum + 2 ** (bitsOf(ip_version) - prefixOf(cidr)), 0);
  const [renewal, rebinding] = [node.option(dhcpOptions.renewalTime), node.option(dhcpOptions.rebindingTime)];
  const domain = advertisedDomainOf(node, server);
  const upstream = upstreamOf(node, server, domain, resolver);
  const logs = node.option(dhcpOptions.logFolder);
  const logFolder = logs && join(logs, network.id);
  const args = [
    "--no-hosts",
    ...upstream.args,
    `--pid-file=${join(folder, "pid")}`,
    `--dhcp-hostsfile=${join(folder, "host")}`,
    `--addn-hosts=${join(folder, "addn_hosts")}`,
    `--dhcp-optsfile=${join(folder, "opts")}`,
    `--dhcp-leasefile=${leaseFileOf(server)}`,
    "--dhcp-match=set:ipxe,175",
    "--dhcp-userclass=set:ipxe6,iPXE",
    "--local-service",
    "--bind-dynamic",
    ...ranges.map((subnet) => rangeArgument(node, subnet)),
    `--dhcp-option-force=option:mtu,${network.mtu}`,
    `--dhcp-lease-max=${Math.max(1, Math.min(addresses, node.option(dhcpOptions.leaseMax)))}`,
    renewal > 0 && `--dhcp-option-force=option:T1,${renewal}s`,
    rebinding > 0 && `--dhcp-option-force=option:T2,${rebinding}s`,
    `--conf-file=${node.option(dhcpOptions.configFile) ?? "/dev/null"}`,
    ...node.option(dhcpOptions.forwarders).map((ip) => `--server=${ip}`),
    domain !== "" && `--domain=${spelling(node, domain)}`,
    node.option(dhcpOptions.broadcastReply) && "--dhcp-broadcast",
    ...(logFolder ? ["--log-queries", "--log-dhcp", `--log-facility=${join(logFolder, "dhcp_dns_log")}`] : []),
    // Set port tags here, at the cost of a restart: with tags in the hosts file, dnsmasq 2.86 to 2.90 crashes on
    // SIGHUP.
    ...clientsOf(node, server).map(
      (port) => port.extra_dhcp_opts.length > 0 && `--dhcp-mac=set:${portTag(port)},${port.mac_address}`,
    ),
  ].filter((word) => word !== false);
  const files = Object.entries(dnsmasqFiles(node, server)).map(
    ([name, rows]): DaemonFile => ({ name, content: asFile(rows), onChange: "reload" }),
  );
  return {
    kind: "daemon",
    id: `dnsmasq of ${labelOf("networks", network)}`,
    netns,
    folder,
    argv: ["dnsmasq", ...args],
    files: [...files, ...upstream.files],
    ...(logFolder && { logFolder }),
    dropsRoot: true,
  };
}

export const allowedLeases = (node: Node, server: DhcpServer): LeasesObject => ({
  kind: "leases",
  netns: server.netns,
  device: server.device,
  file: leaseFileOf(server),
  servers: node.cidrsOf(server.port),
  relayed: server.subnets.filter((subnet) => isOffSegment(server.network, subnet)).map(({ cidr }) => cidr),
  allowed: Object.fromEntries(
    clientsOf(node, server).flatMap(({ fixed_ips, mac_address }) =>
      fixed_ips.map(({ ip_address }) => [ip_address, mac_address]),
    ),
  ),
  offered: clientsOf(node, server).flatMap((port) => offeredIpv4(port, server)?.ip_address ?? []),
  most: node.option(dhcpOptions.leaseMax),
});
