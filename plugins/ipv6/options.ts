import { as, contains, type Node, option, quote } from "nucleon/internal";

function linkLocal(text: string): string {
  const ip = as.ip(text);
  if (!contains("fe80::/10", ip)) throw new Error(`${quote(text)} is not a link-local IPv6 address`);
  return ip;
}

export const ipv6Options = {
  minInterval: option(
    "DEFAULT.min_rtr_adv_interval",
    as.integer(3, 1350),
    "30",
    "The fewest seconds between router advertisements.",
  ),
  maxInterval: option(
    "DEFAULT.max_rtr_adv_interval",
    as.integer(4, 1800),
    "100",
    "The most seconds between router advertisements.",
  ),
  user: option(
    "DEFAULT.radvd_user",
    as.optional(as.matching(/^\w[\w.-]{0,31}$/, "a user's name")),
    "",
    "The user that radvd runs as; by default nobody.",
  ),
  neutronsFolder: option(
    "DEFAULT.ra_confs",
    as.optional(as.path),
    "",
    "Where Neutron's L3 agent kept radvd's files; by default ra in state_path.",
  ),
  gateway: option(
    "DEFAULT.ipv6_gateway",
    as.optional(linkLocal),
    "",
    "The upstream router, on external networks with no IPv6 gateway of their own.",
  ),
};

/** Checks the RA intervals against RFC 4861's limit, beyond which radvd does not start. */
export function checkOptions(node: Node): void {
  const { minInterval, maxInterval } = ipv6Options;
  const [min, max] = [node.option(minInterval), node.option(maxInterval)];
  if (min > max * 0.75)
    node.refuseOption(
      node.config.isSet(minInterval) ? minInterval : maxInterval,
      `min_rtr_adv_interval (${min}) is more than three quarters of max_rtr_adv_interval (${max})`,
      "Lower the one, or raise the other.",
    );
}
