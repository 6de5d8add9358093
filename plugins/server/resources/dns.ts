// Neutron's `dns-integration`, without an external DNS service: the names under which DHCP servers know a port.
import { type DnsAssignment, indexBy, unique } from "nucleon/internal";
import { derivedName, dhcpOptions, hostNameIn, qualified } from "../../dhcp/index.ts";
import { isRequest } from "../api/context.ts";
import type { Context, View } from "../api/types.ts";
import type { Network, Port } from "../storage/tables.ts";

function assignmentOf(port: Port, network: Network, serverDomain: string): DnsAssignment[] {
  const domain = (network.dns_domain || serverDomain).replace(/\.$/, "");
  const asked = port.dns_name ?? "";
  // Nodes deny another project a name outside the network's domain.
  const isGranted =
    port.project_id === network.project_id || qualified(asked, domain) === qualified(hostNameIn(asked), domain);
  return port.fixed_ips.map(({ ip_address }) => {
    const hostname = (isGranted && asked) || derivedName(ip_address);
    return { ip_address, hostname, fqdn: `${qualified(hostname, domain)}.` };
  });
}

/** The DNS attributes of these ports. Agents get no `dns_assignment`: they derive it, and follow a network's domain. */
export async function dnsAttributesOf(context: Context, rows: readonly Port[]): Promise<(port: Port) => View> {
  const { db, config } = context;
  if (!isRequest(context)) return ({ dns_name }) => ({ dns_name: dns_name || undefined });
  const ids = unique(rows.map(({ network_id }) => network_id));
  const networks = indexBy(await db.all("networks", { id: ids }), ({ id }) => id);
  return (port) => ({
    dns_name: port.dns_name ?? "",
    dns_assignment: assignmentOf(port, networks.get(port.network_id) as Network, config.get(dhcpOptions.domain)),
  });
}
