import { unique } from "../../util/collections.ts";
import type { Drafts, Entry } from "../drafts.ts";
import { type AddressGroup, labelOf } from "../resources.ts";
import { projectAddressFaults, sizeFaults } from "../rules/limits.ts";
import { ruleFaults } from "../rules/security-group-rules.ts";
import { enforce, report } from "./faults.ts";
import type { Resolver } from "./resolver.ts";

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
  enforce(resolver, "security_group_rules", rule, ruleFaults, entry);
  // Neutron lists each rule twice: in its group, and on its own.
  const twin = resolver.get("security_group_rules", rule.id);
  if (!twin || !Bun.deepMatch(fields, twin)) resolver.add("security_group_rules", rule, entry);
}

function resolveAddressGroups(resolver: Resolver, drafts: Drafts): void {
  for (const entry of drafts.address_groups) {
    const group = { ...resolver.identify("address_groups", entry), addresses: unique(entry.draft.addresses) };
    enforce(resolver, "address_groups", group, sizeFaults, entry);
    resolver.add("address_groups", group, entry);
  }
  const { cloud, options } = resolver;
  for (const [project, groups] of Map.groupBy(cloud.address_groups, (group) => group.project_id)) {
    const stored = options.previous.address_groups.filter((group) => group.project_id === project);
    const place = resolver.placeOf("address_groups", groups.at(-1) as AddressGroup);
    report(resolver, place, projectAddressFaults(groups), projectAddressFaults(stored));
  }
}

function resolveSecurityGroups(resolver: Resolver, drafts: Drafts): void {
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
  resolveAddressGroups(resolver, drafts);
  resolveSecurityGroups(resolver, drafts);
  resolveMetering(resolver, drafts);
  resolveQosPolicies(resolver, drafts);
}
