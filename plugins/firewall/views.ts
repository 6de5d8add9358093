import { descriptionFlag, idFlag, type KindView, type Node, nameOf } from "nucleon/internal";
import { describeRemote, describeService } from "./describe.ts";
import { portsIn } from "./guests.ts";
import { memberAddressesOf } from "./members.ts";
import { shutByNewDefault } from "./openings.ts";
import type { AddressGroup, SecurityGroup, SecurityGroupRule } from "./resources.ts";
import { ruleEditing } from "./rule-flags.ts";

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
    "local ports": (group, node) => portsIn(node, group.id).filter((port) => node.isLocal(port)).length,
    addresses: (group, node) => memberAddressesOf(group, portsIn(node, group.id)).cidrs.length,
    source: ({ source }) => source,
  },
  more: (group, node) => {
    const { cidrs, widePairs } = memberAddressesOf(group, portsIn(node, group.id));
    return { member_addresses: cidrs, member_pairs: widePairs };
  },
  add: {
    summary: "Add a security group, or change one. A new group allows nothing.",
    examples: ["web", "edge --no-stateful"],
    flags: {
      stateful: { summary: "Replies need no rule of their own; the default.", type: "boolean" },
      description: descriptionFlag,
      id: idFlag,
    },
    risks: shutByNewDefault,
  },
};

export const ruleView: KindView<SecurityGroupRule> = {
  topic: "firewall:rule",
  noun: "security group rule",
  example: "web --direction ingress --protocol tcp --port 80",
  columns: {
    group: ({ security_group_id }, node) => nameOf(node.get("security_groups", security_group_id)),
    direction: ({ direction }) => direction,
    ethertype: ({ ethertype }) => ethertype,
    allows: describeService,
    remote: (rule, node) => describeRemote(node, rule),
    rule: nameOf,
  },
  add: ruleEditing,
};

export const addressGroupView: KindView<AddressGroup> = {
  topic: "firewall:address-group",
  noun: "address group",
  example: "offices",
  columns: { name: nameOf, addresses: ({ addresses }) => addresses, source: ({ source }) => source },
  add: {
    summary: "Add an address group, or change one.",
    examples: ["offices --address 203.0.113.0/28 --address 2001:db8:5::/48"],
    flags: {
      addresses: {
        name: "address",
        summary: "An address or a prefix. Those given replace the stored ones.",
        helpValue: "CIDR",
        type: "list",
      },
      description: descriptionFlag,
      id: idFlag,
    },
  },
};
