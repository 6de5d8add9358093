// Security groups in the agents' protocol.
import { familyOf, unique } from "nucleon/internal";
import {
  type Calls,
  type Context,
  differsIn,
  ids,
  latestOf,
  type Notifications,
  ports,
  present,
  type Rows,
  reads,
  standardFields,
  versioned,
  versionsOf,
} from "../../server/sdk.ts";
import { inGroups, type RuleRow } from "./tables.ts";

const ruleBody = ({ remote_ip_prefix, ...rule }: RuleRow, stateful: boolean): object => ({
  ...rule,
  stateful,
  [rule.direction === "ingress" ? "source_ip_prefix" : "dest_ip_prefix"]: remote_ip_prefix,
});

function byEthertype(members: [address: string, mac: string | null][]): object {
  const groups = Map.groupBy(members, ([address]) => familyOf(address));
  return { IPv4: groups.get(4) ?? [], IPv6: groups.get(6) ?? [] };
}

async function groupInfo(context: Context, devices: string[]): Promise<object> {
  const { db } = context;
  const rows = await db.all("ports", { id: devices });
  const groups = await db.all("security_groups", { id: unique(rows.flatMap((port) => port.security_groups)) });
  const rules = await db.all("security_group_rules", { security_group_id: groups.map(({ id }) => id) });
  const sg_member_ips: Record<string, object> = {};
  for (const id of unique(rules.flatMap((rule) => rule.remote_group_id ?? []))) {
    const members = await db.query
      .selectFrom("ports")
      .select(["fixed_ips", "allowed_address_pairs"])
      .where(inGroups(context, [id]))
      .execute();
    sg_member_ips[id] = byEthertype(
      members
        .flatMap((port) => [...port.fixed_ips, ...port.allowed_address_pairs])
        .map((one) => [one.ip_address, "mac_address" in one ? one.mac_address : null]),
    );
  }
  for (const { id, addresses } of await db.all("address_groups", {
    id: rules.flatMap((rule) => rule.remote_address_group_id ?? []),
  }))
    sg_member_ips[id] = byEthertype(addresses.map((address) => [address, null]));
  return {
    devices: Object.fromEntries((await present(context, ports, rows)).map((port) => [port.id, port])),
    security_groups: Object.fromEntries(
      groups.map(({ id, stateful }) => [
        id,
        rules.filter((rule) => rule.security_group_id === id).map((rule) => ruleBody(rule, stateful)),
      ]),
    ),
    sg_member_ips,
  };
}

export const calls: Calls = {
  security_group_info_for_devices: reads({ devices: ids }, (context, { devices }) => groupInfo(context, devices)),
};

const addressGroupObject = (group: Rows["address_groups"]): object =>
  versioned("AddressGroup", "1.2", {
    ...standardFields(group),
    addresses: group.addresses.map((address) => versioned("AddressAssociation", "1.0", { address })),
  });

export function notify(_: Context, out: Notifications): void {
  const tell = (method: string, groups: string[]): void => {
    if (groups.length > 0) out.toSwitches("security_group-update", "1.1", method, { security_groups: unique(groups) });
  };
  tell("security_groups_rule_updated", [
    ...out.changes("security_group_rules").map((change) => latestOf(change).security_group_id),
    ...out
      .changes("security_groups")
      .filter((change) => differsIn(change, "stateful"))
      .map((change) => latestOf(change).id),
  ]);
  tell(
    "security_groups_member_updated",
    out
      .changes("ports")
      .filter((change) => differsIn(change, "security_groups", "fixed_ips", "allowed_address_pairs"))
      .flatMap(versionsOf)
      .flatMap((port) => port.security_groups),
  );
  // Only updates: a group in use cannot be deleted, and a new one is not in use yet.
  const updated = out.changes("address_groups").flatMap(({ before, after }) => (before && after) ?? []);
  out.push("AddressGroup-1.2", "updated", updated.map(addressGroupObject));
}
