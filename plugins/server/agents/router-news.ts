import { DeviceOwner, familyOf, isGuestPort, isRouterPort, parseIp, same, unique } from "nucleon/internal";
import { INTERFACE_OWNERS, isServed } from "../resources/router-ports.ts";
import type { Port } from "../storage/tables.ts";
import { allOf } from "../storage/transaction.ts";
import { differsIn, isRemarkable, latestOf, type News, versionsOf } from "./news.ts";

const TOPIC = "l3_agent";

/** The routers that must be fetched again by whoever has them. */
async function changedRouters(news: News): Promise<string[]> {
  const { db } = news.context;
  const ports = news.changes("ports").filter(isRemarkable);
  const moved = ports.filter(
    (change) => change.before && change.after && differsIn(change, "binding:host_id", "mac_address"),
  );
  const networks = news
    .changes("subnets")
    .filter(isRemarkable)
    .map((change) => latestOf(change).network_id);
  const onNetworks =
    networks.length > 0
      ? await db.all("ports", { network_id: networks, device_owner: [...INTERFACE_OWNERS, DeviceOwner.ROUTER_GATEWAY] })
      : [];
  const floatingIps = [
    ...news.changes("floatingips").filter(isRemarkable).flatMap(versionsOf),
    ...(moved.length > 0 ? await db.all("floatingips", { port_id: moved.map((change) => latestOf(change).id) }) : []),
  ];
  return unique([
    ...news
      .changes("routers")
      .filter(isRemarkable)
      .map((change) => latestOf(change).id),
    ...[...ports.flatMap(versionsOf).filter(isRouterPort), ...onNetworks].map((port) => port.device_id),
    ...floatingIps.flatMap((floatingIp) => floatingIp.router_id ?? []),
  ]);
}

/** The addresses for which a distributed router must know this port's MAC, since it cannot ask by ARP. */
function neighboursOf(port: Port | undefined, subnet_id: string): object[] {
  const own = port?.fixed_ips.filter((ip) => ip.subnet_id === subnet_id) ?? [];
  if (!port || own.length === 0) return [];
  const paired = port.allowed_address_pairs.flatMap(({ ip_address, mac_address }) => {
    const ip = parseIp(ip_address.replace(familyOf(ip_address) === 4 ? /\/32$/ : /\/128$/, ""));
    return ip ? [{ subnet_id, ip_address: ip, mac_address }] : [];
  });
  return [...own.map((ip) => ({ ...ip, mac_address: port.mac_address })), ...paired];
}

const drawsRouter = (port: Port | undefined): string | undefined =>
  port && (isGuestPort(port) || port.device_owner === DeviceOwner.DHCP) ? port["binding:host_id"] : undefined;

/** A distributed router follows its ports: to a host with the first, and away with the last. */
async function announceDistributed(news: News): Promise<void> {
  const { db } = news.context;
  const changedIds = (): string[] => news.changes("ports").map((change) => latestOf(change).id);
  for (const change of news.changes("ports").filter(isRemarkable)) {
    const { network_id } = latestOf(change);
    const interfaces = await news.once(`interfaces ${network_id}`, () =>
      db.all("ports", { network_id, device_owner: DeviceOwner.DISTRIBUTED_INTERFACE }),
    );
    if (interfaces.length === 0) continue;

    for (const { device_id: router_id, fixed_ips } of interfaces) {
      const [old, now] = [change.before, change.after].map((port) =>
        fixed_ips.flatMap(({ subnet_id }) => neighboursOf(port, subnet_id)),
      ) as [object[], object[]];
      const tell = (method: string, these: object[], others: object[]): void => {
        for (const arp_table of these.filter((entry) => !others.some((other) => same(entry, other))))
          news.toAll(TOPIC, "1.2", method, { payload: { router_id, arp_table } });
      };
      tell("del_arp_entry", old, now);
      tell("add_arp_entry", now, old);
    }

    const hosts = [drawsRouter(change.before), drawsRouter(change.after)];
    for (const host of hosts[0] === hosts[1] ? [] : hosts.filter(Boolean)) {
      const staying = await news.once(`served ${network_id} ${host}`, () =>
        db.first(
          "ports",
          allOf([
            db.matching<"ports">({ network_id, "binding:host_id": host }),
            isServed,
            db.outside("id", changedIds()),
          ]),
        ),
      );
      if (!staying)
        news.toHost(host, TOPIC, "1.1", "routers_updated", {
          routers: unique(interfaces.map((port) => port.device_id)),
        });
    }
  }
}

export async function announceRouters(news: News): Promise<void> {
  for (const id of await changedRouters(news)) {
    const before = news.changes("routers").find((change) => latestOf(change).id === id)?.before;
    const after = await news.context.db.find("routers", id);
    const versions = versionsOf({ before, after });
    if (before && !after) news.toAll(TOPIC, "1.0", "router_deleted", { router_id: id });
    // An agent drops a router that the answer to its question leaves out, so this also takes routers away.
    else if (versions.some(({ distributed }) => distributed))
      news.toAll(TOPIC, "1.1", "routers_updated", { routers: [id] });
    else
      for (const { agent_id } of versions)
        news.toHost(news.hostOf(agent_id), TOPIC, "1.1", "routers_updated", { routers: [id] });
  }
  await announceDistributed(news);
  for (const { before, after } of news.changes("ports"))
    if (before?.device_owner === DeviceOwner.FIP_GATEWAY && !after)
      news.toHost(before["binding:host_id"], TOPIC, "1.0", "fipnamespace_delete_on_ext_net", {
        ext_net_id: before.network_id,
      });
}
