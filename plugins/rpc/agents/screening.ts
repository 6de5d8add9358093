// A server may send what a file or our API would refuse. Each function here leaves out the least that it can, and says so.

import {
  type Attachments,
  LIMITS as CORE_LIMITS,
  type Fault,
  isEdgeOf,
  type Port,
  portFaults,
  type Route,
  routeFaults,
  type Subnet,
  subnetFaults,
  unfitFor,
} from "nucleon/internal";
import { ADDRESS_LIMITS, MOST_GROUPS_OF_A_PORT } from "../../firewall/index.ts";
import type { ReportFault } from "./faults.ts";

const LIMITS = { ...CORE_LIMITS, addresses: ADDRESS_LIMITS.group, security_groups: MOST_GROUPS_OF_A_PORT };

/** The entries of a list that have no fault, up to its limit. */
function validEntries<T>(list: keyof typeof LIMITS, entries: T[], faults: readonly Fault[], report: ReportFault): T[] {
  const bad = faults.filter(({ path: [field, index] }) => field === list && index !== undefined);
  for (const { message } of bad) report(`an entry of ${list} is left out: ${message}`);
  const indexes = new Set(bad.map(({ path }) => path[1]));
  const kept = bad.length === 0 ? entries : entries.filter((_, index) => !indexes.has(index));
  if (kept.length <= LIMITS[list]) return kept;
  report(`only the first ${LIMITS[list]} entries of ${list} are used`);
  return kept.slice(0, LIMITS[list]);
}

/** Nothing, if none of its addresses can serve. */
export function screenSubnet(subnet: Subnet, report: ReportFault): Subnet | undefined {
  const unfit = unfitFor("subnet", subnet.cidr);
  if (unfit) return void report(`its addresses pass nothing: ${unfit}`);
  const faults = subnetFaults(subnet);
  const [gateway, size] = ["gateway_ip", "cidr"].map((field) => faults.find(({ path }) => path[0] === field));
  if (gateway) report(`it has no gateway here: ${gateway.message}`);
  if (size) report(`it has no DHCP here: ${size.message}`);
  return {
    ...subnet,
    gateway_ip: gateway ? null : subnet.gateway_ip,
    enable_dhcp: subnet.enable_dhcp && !size,
    dns_nameservers: validEntries("dns_nameservers", subnet.dns_nameservers, faults, report),
    host_routes: validEntries("host_routes", subnet.host_routes, faults, report),
  };
}

/** A router's interface gets its subnet's gateway, whatever that is. */
function faultOfAddress(ip: string, { cidr }: Subnet): string | undefined {
  if (isEdgeOf(cidr, ip)) return `${ip} is not a host address of ${cidr}`;
  return unfitFor("gateway", ip);
}

/** Addresses in a subnet that is not among `subnets` go without a word: that subnet is new, gone, or named itself. */
export function screenPort(port: Port, subnets: ReadonlyMap<string, Subnet>, report: ReportFault): Port {
  const faults = portFaults(port);
  const addresses = port.fixed_ips.filter(({ subnet_id, ip_address }) => {
    const subnet = subnets.get(subnet_id);
    const fault = subnet && faultOfAddress(ip_address, subnet);
    if (fault) report(`an address is left out: ${fault}`);
    return subnet && !fault;
  });
  return {
    ...port,
    fixed_ips: validEntries("fixed_ips", addresses, [], report),
    allowed_address_pairs: validEntries("allowed_address_pairs", port.allowed_address_pairs, faults, report),
    extra_dhcp_opts: validEntries("extra_dhcp_opts", port.extra_dhcp_opts, [], report),
    security_groups: port.security_groups && validEntries("security_groups", port.security_groups, [], report),
  };
}

export const screenRoutes = (routes: Route[], attachments: Attachments, report: ReportFault): Route[] =>
  validEntries("routes", routes, routeFaults(routes, attachments), report);

export const screenAddresses = (addresses: string[], report: ReportFault): string[] =>
  validEntries("addresses", addresses, [], report);
