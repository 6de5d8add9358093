import { familyOf } from "../../addresses/ip.ts";
import { unique } from "../../util/collections.ts";
import type { Drafts, Entry } from "../drafts.ts";
import { labelOf, type SecurityGroupRule } from "../resources.ts";
import { sizeFaults } from "../rules/limits.ts";
import { enforce } from "./faults.ts";
import type { Resolver } from "./resolver.ts";

const WITH_PORTS = ["tcp", "udp", "sctp", "dccp", "udplite"];
const REMOTES = ["remote_ip_prefix", "remote_group_id", "remote_address_group_id"] as const;

function checkRule(resolver: Resolver, entry: Entry<"security_group_rules">, rule: SecurityGroupRule): void {
  const { protocol, port_range_min: min, port_range_max: max, remote_ip_prefix: prefix, ethertype } = rule;
  const refuse = (field: string, message: string, hint: string): undefined =>
    resolver.refuse(entry, [field], message, hint);
  const remotes = REMOTES.filter((field) => entry.draft[field] !== null);
  if (remotes.length > 1)
    refuse(remotes[1] as string, `contradicts ${remotes[0]}`, "A rule has one remote; write two rules.");
  if (prefix && `IPv${familyOf(prefix)}` !== ethertype)
    refuse("remote_ip_prefix", `${prefix} is not ${ethertype}`, `Set ethertype to IPv${familyOf(prefix)}.`);
  if (protocol === "ipv6-icmp" && ethertype === "IPv4")
    refuse("protocol", "ipv6-icmp does not exist in IPv4", "Set ethertype to IPv6.");
  if (min === null && max === null) return;
  if (protocol === "icmp" || protocol === "ipv6-icmp") {
    if (min === null) refuse("port_range_max", "an ICMP code needs a type", "Give the type as port_range_min.");
    else if (Math.max(min, max ?? 0) > 255)
      refuse(
        "port_range_min",
        "ICMP types and codes end at 255",
        "port_range_min is the type, and port_range_max the code.",
      );
  } else if (!WITH_PORTS.includes(protocol ?? ""))
    refuse(
      "port_range_min",
      `${protocol ?? "a rule for any protocol"} has no ports`,
      "Remove the range, or use tcp, udp or sctp.",
    );
  else if (min === null || max === null)
    refuse(
      min === null ? "port_range_max" : "port_range_min",
      "is only one end of a range of ports",
      "Give port_range_min and port_range_max; for one port, the same number twice.",
    );
  else if (min === 0 || min > max)
    refuse(
      "port_range_min",
      `${min} to ${max} is not a range of ports`,
      "Give both ends, from 1 to 65535, the lower first.",
    );
}

function resolveRule(resolver: Resolver, entry: Entry<"security_group_rules">): void {
  const { draft } = entry;
  if (!draft.security_group_id) resolver.refuse(entry, ["security_group_id"], "is required", "Name the rule's group.");
  const groupId = resolver.findId("security_groups", draft.security_group_id ?? null, entry, ["security_group_id"]);
  if (groupId === null) return;
  const fields = {
    security_group_id: groupId,
    direction: draft.direction,
    ethertype: draft.ethertype,
    protocol: draft.protocol === "icmp" && draft.ethertype === "IPv6" ? "ipv6-icmp" : draft.protocol,
    port_range_min: draft.port_range_min,
    port_range_max: draft.port_range_max,
    remote_ip_prefix: draft.remote_ip_prefix,
    remote_group_id: resolver.findId("security_groups", draft.remote_group_id, entry, ["remote_group_id"]),
    remote_address_group_id: resolver.findId("address_groups", draft.remote_address_group_id, entry, [
      "remote_address_group_id",
    ]),
  };
  const rule = { ...resolver.identify("security_group_rules", entry, Object.values(fields).join("/")), ...fields };
  checkRule(resolver, entry, rule);
  // Neutron lists each rule twice: in its group, and on its own.
  const twin = resolver.get("security_group_rules", rule.id);
  if (!twin || !Bun.deepMatch(fields, twin)) resolver.add("security_group_rules", rule, entry);
}

function resolveSecurityGroups(resolver: Resolver, drafts: Drafts): void {
  for (const entry of drafts.address_groups) {
    const group = { ...resolver.identify("address_groups", entry), addresses: unique(entry.draft.addresses) };
    enforce(resolver, "address_groups", group, sizeFaults, entry);
    resolver.add("address_groups", group, entry);
  }
  const nested = drafts.security_groups.flatMap((entry): Entry<"security_group_rules">[] => {
    const group = { ...resolver.identify("security_groups", entry), stateful: entry.draft.stateful };
    resolver.add("security_groups", group, entry);
    return (entry.draft.security_group_rules ?? []).map((rule, index) => ({
      draft: { ...rule, security_group_id: rule.security_group_id ?? group.id },
      source: entry.source,
      at: (path) => entry.at(["security_group_rules", index, ...path]),
    }));
  });
  for (const entry of [...nested, ...drafts.security_group_rules]) resolveRule(resolver, entry);
}

function resolveMetering(resolver: Resolver, drafts: Drafts): void {
  for (const entry of drafts.metering_labels) {
    resolver.add(
      "metering_labels",
      { ...resolver.identify("metering_labels", entry), shared: entry.draft.shared },
      entry,
    );
  }
  for (const entry of drafts.metering_label_rules) {
    const { direction, source_ip_prefix, destination_ip_prefix, remote_ip_prefix, excluded } = entry.draft;
    const labelId = resolver.findId("metering_labels", entry.draft.metering_label_id, entry, ["metering_label_id"]);
    if (labelId === null) continue;
    const fields = {
      metering_label_id: labelId,
      direction,
      source_ip_prefix,
      destination_ip_prefix,
      remote_ip_prefix,
      excluded,
    };
    resolver.add(
      "metering_label_rules",
      { ...resolver.identify("metering_label_rules", entry, Object.values(fields).join("/")), ...fields },
      entry,
    );
  }
}

function resolveQosPolicies(resolver: Resolver, drafts: Drafts): void {
  for (const entry of drafts.qos_policies) {
    const { is_default, rules } = entry.draft;
    const policy = { ...resolver.identify("qos_policies", entry), ...(is_default && { is_default }), rules };
    const rival =
      is_default && resolver.cloud.qos_policies.find((one) => one.is_default && one.project_id === policy.project_id);
    if (resolver.add("qos_policies", policy, entry) && rival)
      resolver.refuse(
        entry,
        ["is_default"],
        `${labelOf("qos_policies", rival)} is the default already`,
        "A project has one default policy.",
      );
  }
}

/** Security groups, metering and QoS. They refer to nothing else, so they are resolved first. */
export function resolveServices(resolver: Resolver, drafts: Drafts): void {
  resolveSecurityGroups(resolver, drafts);
  resolveMetering(resolver, drafts);
  resolveQosPolicies(resolver, drafts);
}
