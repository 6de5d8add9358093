import { type Family, familyOf, labelOf, memo, type Node, type Port, prefixOf, protocolNumber } from "nucleon/internal";
import { type MemberAddresses, memberAddressesOf } from "./members.ts";
import type { FirewallDriver } from "./options.ts";
import type { SecurityGroup, SecurityGroupRule } from "./resources.ts";
import { unmatchableProtocol } from "./rules.ts";

export type Direction = SecurityGroupRule["direction"];

export const IpProtocol = { ICMP: 1, TCP: 6, UDP: 17, ICMPV6: 58, SCTP: 132 } as const;

/** The addresses of one family in a security group or an address group. */
export interface Members extends MemberAddresses {
  /** Identifies the set, and is stable across runs. */
  key: string;
  id: string;
  label: string;
  family: Family;
}

/** A rule in the terms that the drivers share. What is absent matches everything. */
export interface Permit {
  rule: SecurityGroupRule;
  direction: Direction;
  family: Family;
  protocol?: number;
  ports?: readonly [min: number, max: number];
  icmp?: { type: number; code?: number };
  prefix?: string;
  members?: Members;
}

export const icmpOf = (family: Family): number => (family === 4 ? IpProtocol.ICMP : IpProtocol.ICMPV6);

/** Why a driver cannot enforce a rule as it is written. */
function whyUnenforceable(
  rule: SecurityGroupRule,
  driver: FirewallDriver,
): [message: string, hint: string] | undefined {
  const { protocol, port_range_min: min } = rule;
  if (min !== null && driver === "openvswitch" && (protocol === "dccp" || protocol === "udplite"))
    return [
      `Open vSwitch cannot match the ports of ${protocol}`,
      "Allow the whole protocol, or use the iptables_hybrid driver.",
    ];
  return unmatchableProtocol(rule);
}

/** The security groups of a cloud, with their members worked out once. */
export class Permits {
  private readonly sets = new Map<string, Members>();
  private portsByGroup: Map<string, Port[]> | undefined;

  constructor(private readonly node: Node) {}

  portsIn(group: SecurityGroup): readonly Port[] {
    if (!this.portsByGroup) {
      this.portsByGroup = new Map();
      for (const port of this.node.cloud.ports)
        for (const id of port.security_groups ?? []) memo(this.portsByGroup, id, () => []).push(port);
    }
    return this.portsByGroup.get(group.id) ?? [];
  }

  addressesIn(group: SecurityGroup): MemberAddresses {
    return memberAddressesOf(group, this.portsIn(group));
  }

  /** A remote that the model does not hold has no members. */
  private membersOf(rule: SecurityGroupRule, family: Family): Members | undefined {
    const id = rule.remote_group_id ?? rule.remote_address_group_id;
    if (id === null) return undefined;
    const collection = rule.remote_group_id === null ? "address_groups" : "security_groups";
    const key = `${collection}/${id}/${family}`;
    return memo(this.sets, key, () => {
      const remote = this.node.lookup(collection, id);
      const { cidrs, widePairs } =
        !remote || "addresses" in remote ? { cidrs: remote?.addresses ?? [], widePairs: [] } : this.addressesIn(remote);
      const label = remote ? labelOf(collection, remote) : id;
      return {
        key,
        id,
        label,
        family,
        cidrs: cidrs.filter((cidr) => familyOf(cidr) === family),
        widePairs: widePairs.filter(({ ip_address }) => familyOf(ip_address) === family),
      };
    });
  }

  private permitOf(rule: SecurityGroupRule): Permit {
    const { direction, port_range_min: min, port_range_max: max, remote_ip_prefix: prefix } = rule;
    const family = rule.ethertype === "IPv4" ? 4 : 6;
    const written = rule.protocol === null ? undefined : protocolNumber(rule.protocol);
    const protocol = written === IpProtocol.ICMP ? icmpOf(family) : written;
    const isIcmp = protocol === icmpOf(family);
    return {
      rule,
      direction,
      family,
      protocol,
      ports: min === null || isIcmp ? undefined : [min, max ?? min],
      icmp: min !== null && isIcmp ? { type: min, code: max ?? undefined } : undefined,
      prefix: prefix !== null && prefixOf(prefix) > 0 ? prefix : undefined,
      members: this.membersOf(rule, family),
    };
  }

  /** A group's rules, without those that the driver cannot enforce. */
  of(group: SecurityGroup, driver: FirewallDriver): Permit[] {
    return this.node
      .where("security_group_rules", "security_group_id", group.id)
      .filter((rule) => !whyUnenforceable(rule, driver))
      .map((rule) => this.permitOf(rule));
  }
}

export function refuseUnenforceable(node: Node, rules: readonly SecurityGroupRule[], driver: FirewallDriver): void {
  for (const rule of rules) {
    const problem = whyUnenforceable(rule, driver);
    if (problem) node.refuse("security_group_rules", rule, ["protocol"], ...problem);
  }
}
