import { as, type Node, option } from "nucleon/internal";

const seconds = as.matching(/^(?=.*[1-9])([1-3]?\d(\.\d\d?)?|40)$/, "a number of seconds from 0.01 to 40");

export const haOptions = {
  confsPath: option(
    "DEFAULT.ha_confs_path",
    as.optional(as.path),
    "",
    "Where keepalived keeps its files; by default ha_confs in state_path.",
  ),
  advertInterval: option(
    "DEFAULT.ha_vrrp_advert_int",
    as.optional(seconds),
    "",
    "Seconds between VRRP advertisements; by default 0.35, and under Neutron 2. A failover takes three.",
  ),
  authType: option(
    "DEFAULT.ha_vrrp_auth_type",
    as.oneOf("PASS", "AH"),
    "PASS",
    "VRRP's authentication, under Neutron.",
  ),
  authPassword: option(
    "DEFAULT.ha_vrrp_auth_password",
    // keepalived reads one word, on Neutron's nodes too.
    as.optional((text) => text.trim().split(/\s/)[0] as string),
    "",
    "VRRP's password, under Neutron.",
    { secret: true },
  ),
  bfdInterval: option(
    "agent.bfd_interval",
    as.integer(0, 60_000),
    "500",
    "Milliseconds between BFD packets from and to l3 hosts; a peer is down after three. 0 for no BFD.",
  ),
  healthCheckInterval: option(
    "DEFAULT.ha_vrrp_health_check_interval",
    as.integer(0, 3600),
    "0",
    "Seconds between an active router's pings of its external gateway; it gives way after two misses. 0 for never.",
  ),
};

/** The time between VRRP advertisements. Neutron's nodes speak VRRPv2, whose interval is whole seconds. */
export function advertSecondsOf(node: Node): number {
  const seconds = node.option(haOptions.advertInterval);
  return node.underNeutron ? Math.ceil(Number(seconds ?? 2)) : Number(seconds ?? 0.35);
}
