import { DeviceOwner, indexBy, isTunnelType, same, unique } from "nucleon/internal";
import type { Context } from "../api/types.ts";
import { AgentType } from "../resources/liveness.ts";
import { tunnelTypesOf } from "../resources/network-segments.ts";
import { INTERFACE_OWNERS } from "../resources/router-ports.ts";
import { SEGMENT, TYPE } from "../resources/segments.ts";
import type { Agent, Port } from "../storage/tables.ts";
import { allOf, anyOf, type Transaction } from "../storage/transaction.ts";
import { latestOf, type Notifications, versionsOf } from "./notifications.ts";

type Entry = [mac: string, ip: string];

/** l2population's flooding entry: it adds the endpoint to the network's flood list. */
const FLOOD: Entry = ["00:00:00:00:00:00", "0.0.0.0"];

export const activeOn = (port: Port | undefined): string[] => (port?.status === "ACTIVE" ? port.wired_on : []);

/** The hosts that need a network's broadcasts for a port. A standby does too, since it takes over without the server. */
const floodedFor = (port: Port | undefined): string[] =>
  port?.status === "ACTIVE" && port.carried_on.length > 0 ? port.carried_on : activeOn(port);

/** Whether the port's MAC is on many hosts, or moves between them with no message. */
const isRoaming = (port: Port): boolean =>
  port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE || port.carried_on.length > 0;

export function endpointOf(agent: Agent | undefined): string | undefined {
  const ip = agent?.agent_type === AgentType.OVS ? agent.configurations.tunneling_ip : undefined;
  return typeof ip === "string" ? ip : undefined;
}

const tunnelsOf = (agent: Agent | undefined): object[] => {
  const tunnel_ip = endpointOf(agent);
  return agent && tunnel_ip ? tunnelTypesOf(agent).map((tunnel_type) => ({ tunnel_ip, tunnel_type })) : [];
};

export function notifyTunnels(out: Notifications): void {
  for (const { before, after } of out.changes("agents")) {
    if (same(tunnelsOf(before), tunnelsOf(after))) continue;
    for (const tunnel of tunnelsOf(before)) out.toSwitches("tunnel-delete", "1.0", "tunnel_delete", { ...tunnel });
    for (const tunnel of tunnelsOf(after)) out.toSwitches("tunnel-update", "1.0", "tunnel_update", { ...tunnel });
  }
}

/** A port's FDB entries on a host. A roaming one has none: switches learn where it is. */
const entriesOf = (port: Port | undefined, host: string): Entry[] =>
  port && activeOn(port).includes(host) && !isRoaming(port)
    ? port.fixed_ips.map(({ ip_address }) => [port.mac_address, ip_address])
    : [];

const ROUTER_OWNERS = [...INTERFACE_OWNERS, DeviceOwner.ROUTER_GATEWAY, DeviceOwner.ROUTER_SNAT];

/** Matches routers' active ports on a host, whatever their binding says. */
const routerPortsOn = (db: Transaction, host: string, scope: { network_id?: string } = {}) =>
  allOf([
    db.matching<"ports">({ ...scope, status: "ACTIVE", device_owner: ROUTER_OWNERS }),
    anyOf([db.holds("wired_on", host), db.holds("carried_on", host)]),
  ]);

const hasActivePort = async (db: Transaction, network_id: string, host: string): Promise<boolean> =>
  Boolean(
    (await db.first("ports", { network_id, "binding:host_id": host, status: "ACTIVE" })) ??
      (await db.first("ports", routerPortsOn(db, host, { network_id }))),
  );

/** Tells every switch behind which tunnel endpoint each active port is. */
export async function notifyFdbEntries(context: Context, out: Notifications): Promise<void> {
  const { db } = context;
  const send = async (
    verb: "add" | "remove",
    port: Port,
    endpoint: string | undefined,
    entries: Entry[],
  ): Promise<void> => {
    const id = port.network_id;
    const network = await out.once(`network ${id}`, () => db.find("networks", id));
    if (!network || !isTunnelType(network[TYPE]) || !endpoint || entries.length === 0) return;
    const fdb_entries = {
      [id]: { segment_id: network[SEGMENT], network_type: network[TYPE], ports: { [endpoint]: entries } },
    };
    out.toSwitches("l2population-update", "1.0", `${verb}_fdb_entries`, { fdb_entries });
  };

  for (const change of out.changes("agents").filter(({ before, after }) => endpointOf(before) !== endpointOf(after))) {
    const { host } = latestOf(change);
    for (const port of [
      ...(await db.all("ports", { "binding:host_id": host, status: "ACTIVE" })),
      ...(await db.all("ports", routerPortsOn(db, host))),
    ]) {
      await send("remove", port, endpointOf(change.before), [FLOOD, ...entriesOf(port, host)]);
      await send("add", port, endpointOf(change.after), [FLOOD, ...entriesOf(port, host)]);
    }
  }

  const switches = indexBy(out.agents.filter(endpointOf), ({ host }) => host);
  for (const change of out.changes("ports")) {
    const port = latestOf(change);
    for (const host of unique(versionsOf(change).flatMap(floodedFor))) {
      const [was, is] = [floodedFor(change.before).includes(host), floodedFor(change.after).includes(host)];
      const [old, now] = [entriesOf(change.before, host), entriesOf(change.after, host)];
      const only = (these: Entry[], others: Entry[]): Entry[] =>
        these.filter((entry) => !others.some((other) => same(entry, other)));
      const isLast = !is && !(await hasActivePort(db, port.network_id, host));
      await send("add", port, endpointOf(switches.get(host)), [...(was ? [] : [FLOOD]), ...only(now, old)]);
      await send("remove", port, endpointOf(switches.get(host)), [...(isLast ? [FLOOD] : []), ...only(old, now)]);
    }
  }
}

/** Tells every switch between which endpoints an HA router's MAC moves, so that it can follow a failover by itself. */
export async function notifyHaPorts({ db }: Context, out: Notifications): Promise<void> {
  const haHostsOf = (port: Port | undefined): string[] => (port?.status === "ACTIVE" ? port.carried_on : []);
  const changed = out.changes("ports").filter(({ before, after }) => !same(haHostsOf(before), haHostsOf(after)));
  const ports = changed.map((change) => ({ port: latestOf(change), hosts: haHostsOf(change.after) }));
  for (const change of out.changes("agents").filter(({ before, after }) => endpointOf(before) !== endpointOf(after)))
    for (const port of await db.all("ports", routerPortsOn(db, latestOf(change).host)))
      if (port.carried_on.length > 0) ports.push({ port, hosts: port.carried_on });

  for (const { port, hosts } of ports) {
    const { network_id, mac_address } = port;
    const network = await out.once(`network ${network_id}`, () => db.find("networks", network_id));
    if (!network || !isTunnelType(network[TYPE])) continue;
    const endpoints = out.agents.flatMap((agent) => (hosts.includes(agent.host) && endpointOf(agent)) || []);
    out.toSwitches("l2population-update", "1.0", "update_ha_port", { network_id, mac_address, endpoints });
  }
}
