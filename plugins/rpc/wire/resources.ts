import {
  DeviceOwner,
  type DhcpOption,
  field as f,
  familyOf,
  isGuestPort,
  type Port,
  parseIp,
  parseOptionName,
  parsePrefixed,
  quote,
  type Subnet,
} from "nucleon/internal";
import * as z from "zod";
import { type Holder, wiredReferences } from "./adapter.ts";
import { CONTROL, identity, label, listOf, or, readable } from "./fields.ts";

// The server's resources, in the form of its REST bodies. Unknown fields are ignored, as newer servers add them.

/** Adds the fields by which plugins' kinds extend a resource. It is lazy, since those register after import. */
export const withReferences = <Shape extends z.ZodRawShape>(holder: Holder, shape: Shape) =>
  z.lazy(() =>
    z.object({
      ...Object.fromEntries(wiredReferences(holder).map(([field]) => [field, f.orNull(f.id)])),
      ...shape,
    } as Shape),
  );

export const routeSchema = z.object({ destination: f.prefix, nexthop: f.ip });

const ipv6Mode = f.orNull(f.oneOf("slaac", "dhcpv6-stateless", "dhcpv6-stateful"));

export const nameServers = readable(
  z.preprocess((server) => (server as { address?: unknown })?.address ?? server, f.ip),
);

export interface KnownSubnet {
  subnet: Subnet;
  warnings: string[];
}

export const subnetSchema = z
  .object({
    ...identity,
    network_id: f.id,
    cidr: f.cidr,
    gateway_ip: f.orNull(f.ip),
    enable_dhcp: or(f.boolean, false),
    allocation_pools: listOf(z.object({ start: f.ip, end: f.ip })),
    dns_nameservers: nameServers,
    host_routes: readable(routeSchema),
    ipv6_ra_mode: ipv6Mode,
    ipv6_address_mode: ipv6Mode,
    segment_id: f.orDerived(f.id),
  })
  .transform(
    ({ dns_nameservers: servers, host_routes: routes, ...fields }): KnownSubnet => ({
      subnet: {
        ...fields,
        dns_nameservers: servers.items,
        host_routes: routes.items,
        ip_version: familyOf(fields.cidr),
        source: "server",
      },
      warnings:
        servers.isComplete && routes.isComplete
          ? []
          : [`subnet ${fields.id}: a name server or host route cannot be read, and is left out`],
    }),
  );

/** A port as one answer or message described it. */
export interface KnownPort {
  /** Its `binding:host_id` may be out of date. */
  port: Port;
  revision: number;
  isActive: boolean;
  isBound: boolean;
  /** What was dropped or altered in parsing. */
  warnings: string[];
}

const rawOption = z.object({ opt_name: z.string(), opt_value: or(z.string(), ""), ip_version: or(f.oneOf(4, 6), 4) });

function safeOptions(options: z.output<typeof rawOption>[], warn: (text: string) => void): DhcpOption[] {
  return options.flatMap(({ opt_name: name, opt_value: value, ip_version }) => {
    const opt_name = parseOptionName(name);
    if (!opt_name) {
      warn(`the DHCP option ${quote(name)} has a name that is not supported, and is left out`);
      return [];
    }
    const [line = ""] = value.split(CONTROL);
    if (line !== value) warn(`the DHCP option ${name} is cut at its line break`);
    return [{ opt_name, opt_value: line, ip_version }];
  });
}

function safeDnsName(given: string, warn: (text: string) => void): string | undefined {
  const [line = ""] = given.split(CONTROL);
  const name = f.dnsName.safeParse(line).data;
  if (name === undefined) warn("its dns_name is not a DNS name, and is left out");
  else if (line !== given) warn("its dns_name is cut at its line break");
  return name || undefined;
}

const assignedName = f.dnsName.transform((name) => name.replace(/\.$/, "")).refine((name) => name !== "");
const dnsAssignment = z.object({ ip_address: f.ip, hostname: assignedName, fqdn: assignedName });

const addressOrCidr = f.scalar("an address or a CIDR", (text) =>
  text.includes("/") ? parsePrefixed(text) : parseIp(text),
);

const addressPair = z.object({ ip_address: addressOrCidr, mac_address: or(f.mac, undefined) });

/** Sorts by address, since the server's order varies between replies. */
export const byAddress = (a: { ip_address: string }, b: { ip_address: string }): number =>
  a.ip_address < b.ip_address ? -1 : 1;

export const portSchema = withReferences("ports", {
  ...identity,
  network_id: f.id,
  mac_address: f.mac,
  admin_state_up: or(f.boolean, true),
  status: label,
  device_owner: label,
  device_id: label,
  fixed_ips: listOf(z.object({ subnet_id: f.id, ip_address: f.ip })),
  "binding:host_id": label,
  "binding:vif_type": label,
  port_security_enabled: or(f.boolean, true),
  security_groups: listOf(f.id),
  allowed_address_pairs: readable(addressPair),
  extra_dhcp_opts: listOf(rawOption),
  dns_name: or(z.string(), ""),
  dns_assignment: readable(dnsAssignment),
  revision_number: or(z.number(), 0),
}).transform(({ status, revision_number, "binding:vif_type": vifType, ...fields }): KnownPort => {
  const warnings: string[] = [];
  const warn = (text: string): void => void warnings.push(`port ${fields.id}: ${text}`);
  if (!fields.allowed_address_pairs.isComplete)
    warn("an allowed address pair is left out, as it is not an address with a unicast MAC");
  const names = fields.dns_assignment.items.sort(byAddress);
  if (!fields.dns_assignment.isComplete) warn("a name in its dns_assignment is not a DNS name, and is left out");
  // Neutron does not filter the ports of its own services.
  const isFiltered = fields.port_security_enabled && isGuestPort(fields);
  return {
    port: {
      ...fields,
      source: "server",
      fixed_ips: fields.fixed_ips.sort(byAddress),
      allowed_address_pairs: fields.allowed_address_pairs.items,
      port_security_enabled: isFiltered,
      security_groups: isFiltered ? fields.security_groups.sort() : undefined,
      extra_dhcp_opts: safeOptions(fields.extra_dhcp_opts, warn),
      dns_name: safeDnsName(fields.dns_name, warn),
      dns_assignment: names.length > 0 ? names : undefined,
    },
    revision: revision_number,
    // A distributed port has one status for each host, and this is not this host's.
    isActive: status === "ACTIVE" && fields.device_owner !== DeviceOwner.DISTRIBUTED_INTERFACE,
    isBound: vifType !== "unbound",
    warnings,
  };
});

/** A port of which little more than its MAC is known. */
export const portStub = (id: string, networkId: string, mac: string): Port => ({
  id,
  name: "",
  source: "server",
  network_id: networkId,
  admin_state_up: true,
  mac_address: mac,
  fixed_ips: [],
  device_owner: "",
  device_id: "",
  "binding:host_id": "",
  port_security_enabled: false,
  allowed_address_pairs: [],
  extra_dhcp_opts: [],
});
