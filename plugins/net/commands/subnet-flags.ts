import { Flags, type Interfaces } from "@oclif/core";
import { listOf, pairOf, repeatable, routeOf } from "nucleon/internal";

/** The flags that `net add` and `subnet add` share. */
export const subnetFlags = {
  subnetpool: Flags.string({ summary: "The subnet pool that its CIDR is from, or empty for none.", helpValue: "NAME" }),
  gateway: Flags.string({ summary: "The subnet's gateway, or `none`; by default its first address.", helpValue: "IP" }),
  dhcp: Flags.boolean({ summary: "Serve DHCP on the subnet (the default).", allowNo: true }),
  pool: repeatable("Addresses to hand out; by default all but the gateway.", "FIRST-LAST"),
  dns: repeatable("A DNS server for the guests.", "IP"),
  "host-route": repeatable("A route for the guests.", "CIDR=NEXTHOP"),
  "ipv6-mode": Flags.string({
    summary: "How guests get IPv6 addresses: slaac, dhcpv6-stateless or dhcpv6-stateful.",
    helpValue: "MODE",
  }),
};

export const SUBNET_FLAG_OF = {
  cidr: "--cidr",
  network_id: "--network",
  segment_id: "--segment",
  subnetpool_id: "--subnetpool",
  gateway_ip: "--gateway",
  enable_dhcp: "--dhcp",
  allocation_pools: "--pool",
  dns_nameservers: "--dns",
  host_routes: "--host-route",
  ipv6_ra_mode: "--ipv6-mode",
  ipv6_address_mode: "--ipv6-mode",
};

export type SubnetFlags = Omit<Interfaces.InferredFlags<typeof subnetFlags>, "json">;

export const subnetFields = (flags: SubnetFlags): Record<string, unknown> => ({
  subnetpool_id: flags.subnetpool,
  gateway_ip: flags.gateway === "none" ? null : flags.gateway,
  enable_dhcp: flags.dhcp,
  allocation_pools: listOf(flags.pool)?.map((text) => {
    const [start, end] = pairOf("--pool", text, "-", "FIRST-LAST");
    return { start, end };
  }),
  dns_nameservers: listOf(flags.dns),
  host_routes: listOf(flags["host-route"])?.map((text) => routeOf("--host-route", text)),
  ipv6_ra_mode: flags["ipv6-mode"],
  ipv6_address_mode: flags["ipv6-mode"],
});
