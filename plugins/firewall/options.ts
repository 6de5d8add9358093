import { as, firewallDriverOptions, option, type Parser } from "nucleon/internal";

export { type FirewallDriver, firewallDriverOf } from "nucleon/internal";

/** EtherTypes that cannot be exempted, since they would bypass the filter: IPv4, ARP, IPv6 and the VLAN tags. */
const FILTERED_ETHERTYPES = [0x0800, 0x0806, 0x86dd, 0x8100, 0x88a8];

const asEthertype: Parser<number> = (text) => {
  const ethertype = Number(as.matching(/^0x[0-9a-f]{3,4}$/i, "an EtherType in hex, such as 0x4008")(text));
  if (FILTERED_ETHERTYPES.includes(ethertype))
    throw new Error(`${text} would carry IP or ARP past the security groups`);
  return ethertype;
};

export const firewallOptions = {
  ...firewallDriverOptions,
  ipsets: option(
    "securitygroup.enable_ipset",
    as.boolean,
    "true",
    "With iptables_hybrid, keep a group's members in an ipset, not in a rule each.",
  ),
  ethertypes: option(
    "securitygroup.permitted_ethertypes",
    as.list(asEthertype),
    "",
    "EtherTypes other than IP and ARP that the openvswitch driver lets through.",
  ),
};
