import { DeviceOwner, familyOf, field, opt, unique } from "nucleon/internal";
import * as z from "zod";
import type { Context } from "../api/context.ts";
import { invalid } from "../api/errors.ts";
import { present } from "../api/resource.ts";
import { tunnelTypesOf } from "../resources/binding.ts";
import { freeMac, savePort } from "../resources/port-store.ts";
import { inGroups, ports, withAddress } from "../resources/ports.ts";
import type { Port, SecurityGroupRule, Table } from "../storage/tables.ts";
import { allOf, type Condition, type Transaction } from "../storage/transaction.ts";
import { type Calls, host, ids, reads, writes } from "./call.ts";
import { endpointOf } from "./l2population.ts";
import { agentObject, dvrMacsOf, networkObject, policyObjects, portObjects, subnetObject } from "./objects.ts";

type Filter = Record<string, string[]>;

function rowsFor<T extends Table>(db: Transaction, table: T, filter: Filter, ...columns: string[]) {
  const other = Object.keys(filter).find((column) => !["id", ...columns].includes(column));
  if (other) throw invalid(`${table} cannot be pulled by ${other}.`);
  return db.all(table, allOf(Object.entries(filter).map(([column, values]) => db.among(column, values))));
}

const PULLS = {
  Port: async (db, filter) =>
    portObjects(
      db,
      await rowsFor(db, "ports", filter, "network_id", "mac_address", "status", "device_owner", "device_id"),
    ),
  Network: async (db, filter) => (await rowsFor(db, "networks", filter)).map(networkObject),
  Subnet: async (db, filter) => (await rowsFor(db, "subnets", filter, "network_id")).map(subnetObject),
  QosPolicy: async (db, filter) => policyObjects(db, await rowsFor(db, "qos_policies", filter)),
  Agent: async (db, filter) => (await rowsFor(db, "agents", filter, "agent_type")).map(agentObject),
} satisfies Record<string, (db: Transaction, filter: Filter) => Promise<object[]>>;

/** A report from a host that the port is not bound to changes nothing. */
async function setWired(context: Context, found: Port, where: string, isUp: boolean): Promise<void> {
  const port = isUp && found["binding:vif_type"] === "binding_failed" ? await savePort(context, found, {}) : found;
  const belongs =
    port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE ||
    (port["binding:vif_type"] === "ovs" && port["binding:host_id"] === where);
  const elsewhere = port.wired_on.filter((other) => other !== where);
  await savePort(context, port, { wired_on: isUp && belongs ? [...elsewhere, where].sort() : elsewhere });
}

const ruleBody = ({ remote_ip_prefix, ...rule }: SecurityGroupRule, stateful: boolean): object => ({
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

const portFilters = z.strictObject({
  network_id: ids.unwrap().optional(),
  device_id: ids.unwrap().optional(),
  device_owner: ids.unwrap().optional(),
  status: ids.unwrap().optional(),
  "binding:host_id": ids.unwrap().optional(),
  mac_address: field.list(field.mac).optional(),
  fixed_ips: z.record(z.string(), ids).optional(),
});

/** What the OVS and metadata agents ask. */
export const switchCalls: Calls = {
  bulk_pull: reads(
    {
      resource_type: field.oneOf(...(Object.keys(PULLS) as (keyof typeof PULLS)[])),
      filter_kwargs: z.record(z.string(), ids).nullish(),
    },
    ({ db }, args) => PULLS[args.resource_type](db, args.filter_kwargs ?? {}),
  ),

  update_device_list: writes({ host, devices_up: ids, devices_down: ids }, async (context, args) => {
    const { db } = context;
    const down = await db.all("ports", { id: args.devices_down });
    for (const port of down) await setWired(context, port, args.host, false);
    for (const port of await db.all("ports", { id: args.devices_up })) await setWired(context, port, args.host, true);
    return {
      devices_up: args.devices_up,
      devices_down: args.devices_down.map((device) => ({ device, exists: down.some(({ id }) => id === device) })),
      failed_devices_up: [],
      failed_devices_down: [],
    };
  }),

  security_group_info_for_devices: reads({ devices: ids }, (context, { devices }) => groupInfo(context, devices)),

  /** An endpoint is known from its agent's report, so this only reads. */
  tunnel_sync: reads({ tunnel_type: field.text }, async ({ db }, { tunnel_type }) => ({
    tunnels: (await db.all("agents"))
      .filter((agent) => endpointOf(agent) && tunnelTypesOf(agent).includes(tunnel_type))
      .map((agent) => ({ ip_address: endpointOf(agent), host: agent.host })),
  })),

  get_dvr_mac_address_by_host: writes({ host }, async ({ db, config }, { host: id }) => {
    const isTaken = (mac_address: string): Promise<unknown> => db.first("dvr_macs", { mac_address });
    const { mac_address } =
      (await db.find("dvr_macs", id)) ??
      (await db.insert("dvr_macs", { id, mac_address: await freeMac(config.get(opt.dvrBaseMac), isTaken) }));
    return { host: id, mac_address };
  }),

  get_dvr_mac_address_list: reads({}, ({ db }) => dvrMacsOf(db)),

  get_ports: reads({ filters: portFilters }, async (context, { filters: { fixed_ips, ...columns } }) => {
    const conditions: Condition[] = Object.entries(columns).map(([column, values]) => context.db.among(column, values));
    if (fixed_ips)
      conditions.push(
        withAddress(
          context,
          Object.entries(fixed_ips).flatMap(([key, values]) => values.map((value) => `${key}=${value}`)),
        ),
      );
    return present(context, ports, await context.db.all("ports", allOf(conditions)));
  }),
};
