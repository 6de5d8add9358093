import { type KindView, type Node, nameOf } from "nucleon/internal";
import { describeRemote, describeService } from "./describe.ts";
import { Permits } from "./permits.ts";
import type { AddressGroup, SecurityGroup, SecurityGroupRule } from "./resources.ts";

const rulesOf = ({ id }: SecurityGroup, node: Node): readonly SecurityGroupRule[] =>
  node.where("security_group_rules", "security_group_id", id);

export const groupView: KindView<SecurityGroup> = {
  topic: "firewall",
  noun: "security group",
  example: "web",
  columns: {
    name: nameOf,
    stateful: ({ stateful }) => (stateful ? "yes" : "no"),
    rules: (group, node) => rulesOf(group, node).length,
    "local ports": (group, node) => new Permits(node).portsIn(group).filter((port) => node.isLocal(port)).length,
    addresses: (group, node) => new Permits(node).addressesIn(group).cidrs.length,
    source: ({ source }) => source,
  },
  more: (group, node) => {
    const { cidrs, widePairs } = new Permits(node).addressesIn(group);
    return { member_addresses: cidrs, member_pairs: widePairs };
  },
};

export const ruleView: KindView<SecurityGroupRule> = {
  topic: "firewall:rule",
  noun: "security group rule",
  example: "ssh",
  columns: {
    group: ({ security_group_id }, node) => nameOf(node.get("security_groups", security_group_id)),
    direction: ({ direction }) => direction,
    ethertype: ({ ethertype }) => ethertype,
    allows: describeService,
    remote: (rule, node) => describeRemote(node, rule),
    rule: nameOf,
  },
};

export const addressGroupView: KindView<AddressGroup> = {
  topic: "firewall:address-group",
  noun: "address group",
  example: "offices",
  columns: { name: nameOf, addresses: ({ addresses }) => addresses, source: ({ source }) => source },
};
