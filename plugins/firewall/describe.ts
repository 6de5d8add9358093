import { type Node, nameOf } from "nucleon/internal";
import type { SecurityGroupRule } from "./resources.ts";

export function describeService({ protocol, port_range_min: min, port_range_max: max }: SecurityGroupRule): string {
  if (protocol === null) return "any";
  const name = /^\d/.test(protocol) ? `protocol ${protocol}` : protocol;
  if (min === null) return name;
  if (protocol.endsWith("icmp")) return `${name} type ${min}${max === null ? "" : ` code ${max}`}`;
  return `${name} ${min === max ? min : `${min}-${max}`}`;
}

export function describeRemote(node: Node, rule: SecurityGroupRule): string {
  const named = (collection: "security_groups" | "address_groups", id: string): string => {
    const remote = node.lookup(collection, id);
    return remote ? nameOf(remote) : id;
  };
  if (rule.remote_group_id) return `group ${named("security_groups", rule.remote_group_id)}`;
  if (rule.remote_address_group_id) return `address group ${named("address_groups", rule.remote_address_group_id)}`;
  return rule.remote_ip_prefix ?? "anywhere";
}

/** "ingress IPv4 tcp 5432 from group web" */
export const describeRule = (node: Node, rule: SecurityGroupRule): string =>
  [
    rule.direction,
    rule.ethertype,
    describeService(rule),
    rule.direction === "ingress" ? "from" : "to",
    describeRemote(node, rule),
  ].join(" ");
