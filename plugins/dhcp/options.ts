import { as, asDomain, type Config, option } from "nucleon/internal";

export const DEFAULT_DOMAIN = "openstacklocal";

const seconds = as.integer(0, 2 ** 31 - 1);

export const dhcpOptions = {
  leaseDuration: option(
    "DEFAULT.dhcp_lease_duration",
    as.integer(-1, 2 ** 31 - 1),
    "86400",
    "Seconds that a lease lasts; -1 for ever.",
  ),
  renewalTime: option(
    "DEFAULT.dhcp_renewal_time",
    seconds,
    "0",
    "Seconds until a guest renews (T1); 0 for half the lease.",
  ),
  rebindingTime: option(
    "DEFAULT.dhcp_rebinding_time",
    seconds,
    "0",
    "Seconds until a guest asks any server (T2); 0 for 7/8 of the lease.",
  ),
  domain: option("DEFAULT.dns_domain", asDomain, DEFAULT_DOMAIN, "The domain of guests' names.", {
    aliases: ["DEFAULT.dhcp_domain"],
  }),
  forwarders: option(
    "DEFAULT.dnsmasq_dns_servers",
    as.list(as.ip),
    "",
    "Where dnsmasq sends the DNS queries that it cannot answer.",
  ),
  localResolv: option(
    "DEFAULT.dnsmasq_local_resolv",
    as.optional(as.boolean),
    "",
    "Forward DNS queries to the node's own name servers; by default where a network has external access and dnsmasq_dns_servers is empty, but not under Neutron.",
  ),
  configFile: option("DEFAULT.dnsmasq_config_file", as.optional(as.path), "", "A file of further dnsmasq settings."),
  folder: option(
    "DEFAULT.dhcp_confs",
    as.optional(as.path),
    "",
    "Where dnsmasq keeps its files; by default dhcp in state_path.",
  ),
  logFolder: option(
    "DEFAULT.dnsmasq_base_log_dir",
    as.optional(as.path),
    "",
    "Log DHCP and DNS requests to NETWORK-ID/dhcp_dns_log in this folder.",
  ),
  leaseMax: option(
    "DEFAULT.dnsmasq_lease_max",
    as.integer(1, 2 ** 31 - 1),
    "16777216",
    "The most leases on one network.",
  ),
  isolatedMetadata: option(
    "DEFAULT.enable_isolated_metadata",
    as.boolean,
    "false",
    "Offer metadata beside the DHCP server of a subnet that has no router.",
  ),
  forceMetadata: option("DEFAULT.force_metadata", as.boolean, "false", "Offer metadata beside every DHCP server."),
  broadcastReply: option("DEFAULT.dhcp_broadcast_reply", as.boolean, "false", "Broadcast DHCP replies."),
};

/** Undefined while `dns_domain` has its default. */
export function chosenDomain(config: Config): string | undefined {
  const domain = config.get(dhcpOptions.domain).replace(/\.$/, "");
  return domain === DEFAULT_DOMAIN ? undefined : domain;
}
