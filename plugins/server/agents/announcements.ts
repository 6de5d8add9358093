import { type Config, DeviceOwner, unique } from "nucleon/internal";
import { SYSTEM } from "../api/context.ts";
import { presentOne } from "../api/resource.ts";
import { AgentType } from "../resources/liveness.ts";
import { networks } from "../resources/networks.ts";
import { ports } from "../resources/ports.ts";
import { subnets } from "../resources/subnets.ts";
import type { Port } from "../storage/tables.ts";
import type { Transaction } from "../storage/transaction.ts";
import { announceForwarding, announceTunnels } from "./l2population.ts";
import { differsIn, isRemarkable, latestOf, type Message, News, versionsOf } from "./news.ts";
import { addressGroupObject, dvrMacsOf, policyObjects } from "./objects.ts";
import { announceRouters } from "./router-news.ts";

const isOnSomeSwitch = (port: Port): boolean =>
  port["binding:host_id"] !== "" || port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE;

const portBody = (news: News, port: Port): Promise<object> =>
  news.once(`port ${port.id}`, () => presentOne(news.context, ports, port));

async function announceToSwitches(news: News): Promise<void> {
  const { context } = news;
  const changedNetworks = [
    ...news
      .changes("networks")
      .filter((change) => change.before && isRemarkable(change))
      .map((change) => latestOf(change).id),
    ...news
      .changes("subnets")
      .filter(isRemarkable)
      .map((change) => latestOf(change).network_id),
  ];
  for (const network_id of unique(changedNetworks)) {
    const network = await context.db.find("networks", network_id);
    if (network)
      news.toSwitches("network-update", "1.4", "network_update", {
        network: await presentOne(context, networks, network),
      });
    else news.toSwitches("network-delete", "1.0", "network_delete", { network_id });
  }
  for (const change of news
    .changes("ports")
    .filter((one) => isRemarkable(one) && versionsOf(one).some(isOnSomeSwitch))) {
    if (change.after)
      news.toSwitches("port-update", "1.0", "port_update", { port: await portBody(news, change.after) });
    else news.toSwitches("port-delete", "1.0", "port_delete", { port_id: latestOf(change).id });
  }
  if (news.changes("dvr_macs").length > 0)
    news.toSwitches("dvr-update", "1.0", "dvr_mac_address_update", { dvr_macs: await dvrMacsOf(context.db) });
}

async function announceFilters(news: News): Promise<void> {
  const groups = (method: string, ids: string[]): void => {
    if (ids.length > 0) news.toSwitches("security_group-update", "1.1", method, { security_groups: unique(ids) });
  };
  groups("security_groups_rule_updated", [
    ...news.changes("security_group_rules").map((change) => latestOf(change).security_group_id),
    ...news
      .changes("security_groups")
      .filter((change) => differsIn(change, "stateful"))
      .map((change) => latestOf(change).id),
  ]);
  groups(
    "security_groups_member_updated",
    news
      .changes("ports")
      .filter((change) => differsIn(change, "security_groups", "fixed_ips", "allowed_address_pairs"))
      .flatMap(versionsOf)
      .flatMap((port) => port.security_groups),
  );

  const push = (topic: string, resource_list: object[]): void => {
    if (resource_list.length > 0)
      news.toAll(`neutron-vo-${topic}`, "1.1", "push", { resource_list, event_type: "updated" });
  };
  // What is in use cannot be deleted, and what is new is not in use yet.
  push(
    "AddressGroup-1.2",
    news.changes("address_groups").flatMap(({ before, after }) => (before && after ? [addressGroupObject(after)] : [])),
  );
  const policies = news.changes("qos_policies").flatMap(({ before, after }) => (before && after ? [after] : []));
  if (policies.length > 0) push("QosPolicy-1.10", await policyObjects(news.context.db, policies));
}

async function announceToDhcp(news: News): Promise<void> {
  const { context } = news;
  const tell = (host: string | undefined, method: string, payload: object): void =>
    news.toHost(host, "dhcp_agent", "1.0", method, { payload });
  const tellServers = async (
    network_id: string,
    method: string,
    payload: () => object | Promise<object>,
  ): Promise<void> => {
    for (const { agent_id } of await news.once(`dhcp ${network_id}`, () =>
      context.db.all("dhcp_bindings", { network_id }),
    ))
      tell(news.hostOf(agent_id), method, await payload());
  };

  for (const change of news.changes("dhcp_bindings")) {
    const { network_id, agent_id } = latestOf(change);
    if (change.after) tell(news.hostOf(agent_id), "network_create_end", { network: { id: network_id } });
    else tell(news.hostOf(agent_id), "network_delete_end", { network_id });
  }
  for (const { before, after } of news.changes("networks").filter(isRemarkable))
    if (before && after)
      await tellServers(after.id, "network_update_end", async () => ({
        network: await presentOne(context, networks, after),
      }));
  for (const change of news.changes("subnets").filter(isRemarkable)) {
    const subnet = latestOf(change);
    const { id, network_id } = subnet;
    if (!change.after) await tellServers(network_id, "subnet_delete_end", () => ({ subnet_id: id, network_id }));
    else
      await tellServers(network_id, change.before ? "subnet_update_end" : "subnet_create_end", async () => ({
        subnet: await presentOne(context, subnets, subnet),
      }));
  }
  for (const change of news.changes("ports")) {
    if (
      !differsIn(
        change,
        "fixed_ips",
        "mac_address",
        "extra_dhcp_opts",
        "dns_name",
        "device_owner",
        "device_id",
        "binding:host_id",
      )
    )
      continue;
    const port = latestOf(change);
    const { id, network_id, fixed_ips } = port;
    if (!change.after) await tellServers(network_id, "port_delete_end", () => ({ port_id: id, network_id, fixed_ips }));
    else
      await tellServers(network_id, change.before ? "port_update_end" : "port_create_end", async () => ({
        port: await portBody(news, port),
      }));
  }
}

function announceToAgents(news: News): void {
  for (const { before, after } of news.changes("agents")) {
    if (!before || !after || before.admin_state_up === after.admin_state_up) continue;
    if (after.agent_type === AgentType.DHCP || after.agent_type === AgentType.L3)
      news.toHost(after.host, after.topic, "1.0", "agent_updated", {
        payload: { admin_state_up: after.admin_state_up },
      });
  }
  // The agents take this as their cue to fetch all labels.
  if (news.changes("metering_labels").length + news.changes("metering_label_rules").length > 0)
    news.toAll("metering_agent", "1.0", "update_metering_label_rules", { routers: [] });
}

/** What agents must hear, from the rows that a transaction has changed. No resource sends anything itself. */
export async function announcements(db: Transaction, config: Config): Promise<Message[]> {
  // An agent reports before it syncs, so one that is not known yet will miss nothing.
  const agents = db.changes().length > 0 ? await db.all("agents") : [];
  if (agents.length === 0) return [];
  const news = new News({ db, config, caller: SYSTEM }, agents);
  const steps = [
    announceTunnels,
    announceFilters,
    announceToSwitches,
    announceForwarding,
    announceToDhcp,
    announceRouters,
    announceToAgents,
  ];
  for (const announce of steps) await announce(news);
  return news.messages;
}
