import { field as f, opt, unique } from "nucleon/internal";
import * as z from "zod";
import type { Endpoint } from "../messaging/transport.ts";
import { ResourceCache } from "../sync/resource-cache.ts";
import type { WorkQueue } from "../sync/work-queue.ts";
import { listOf } from "../wire/fields.ts";
import type { ActivePort, ActivePorts } from "./active-ports.ts";
import type { AgentContext } from "./context.ts";
import { Departures } from "./departures.ts";
import { on } from "./handlers.ts";
import type { Peers } from "./peers.ts";

interface FdbEntry {
  endpoint: string;
  ips: readonly string[];
}

/** A network's forwarding database: the endpoints to flood to, and the endpoint of each remote MAC. */
export interface Fdb {
  flooded: ReadonlySet<string>;
  entries: ReadonlyMap<string, FdbEntry>;
  /** Under our server: the endpoints between which each HA router's MAC moves. */
  roaming: ReadonlyMap<string, readonly string[]>;
}

const FLOOD = "00:00:00:00:00:00";
const pairs = listOf(z.tuple([z.union([z.literal(FLOOD), f.mac]), f.ip]));
const byEndpoint = <T>(value: z.ZodType<T, unknown>) => z.record(f.ip as z.ZodType<string, string>, value);
const fdbEntries = z.record(z.string(), z.object({ ports: byEndpoint(pairs) })).nullable();
const moves = z.object({ chg_ip: z.record(z.string(), byEndpoint(z.object({ before: pairs, after: pairs }))) });

type Pairs = z.output<typeof pairs>;

function edited(table: Fdb, endpoint: string, removed: Pairs, added: Pairs): Fdb {
  const flooded = new Set(table.flooded);
  const entries = new Map(table.entries);
  for (const [mac, ip] of removed) {
    const entry = entries.get(mac);
    if (mac === FLOOD) flooded.delete(endpoint);
    // Ignore a removal for another endpoint: after a migration, the old host's may come last.
    if (entry?.endpoint !== endpoint) continue;
    const ips = entry.ips.filter((other) => other !== ip);
    if (ips.length > 0) entries.set(mac, { endpoint, ips });
    else entries.delete(mac);
  }
  for (const [mac, ip] of added) {
    if (mac === FLOOD) flooded.add(endpoint);
    else entries.set(mac, { endpoint, ips: unique([...(entries.get(mac)?.ips ?? []), ip]).sort() });
  }
  return { ...table, flooded, entries };
}

function withEntry(table: Fdb, mac: string, entry?: FdbEntry): Fdb {
  const entries = new Map(table.entries);
  if (entry) entries.set(mac, entry);
  else entries.delete(mac);
  return { ...table, entries };
}

function withRoaming(table: Fdb, mac: string, endpoints: readonly string[]): Fdb {
  const roaming = new Map(table.roaming);
  if (endpoints.length > 0) roaming.set(mac, endpoints);
  else roaming.delete(mac);
  return { ...table, roaming };
}

/**
 * Keeps each tunnelled network's FDB. It is built from the network's ports, and l2population messages then update it:
 * the server sends a whole FDB only as a side effect of a port report, and sends nothing for an empty one.
 */
export class L2Population {
  readonly tables: ResourceCache<Fdb>;
  readonly endpoint: Endpoint;
  private readonly departures = new Departures();
  /** Ports, as "NETWORK MAC", whose messages conflict, and which are therefore fetched. */
  private readonly rechecks: WorkQueue;
  private readonly rechecking = new Set<string>();

  constructor(
    private readonly context: AgentContext,
    private readonly peers: Peers,
    private readonly ports: ActivePorts,
  ) {
    this.tables = new ResourceCache(context, "the places of remote ports", async (ids) =>
      this.tablesOf(ids, await ports.on(ids)),
    );
    this.rechecks = context.queues.open("ask where ports are", (ports) => this.recheck(ports));
    const onEntries = (edit: (network: string, endpoint: string, list: Pairs) => void) =>
      on({ fdb_entries: fdbEntries }, ({ fdb_entries }) => {
        for (const [network, { ports }] of Object.entries(fdb_entries ?? {}))
          for (const [endpoint, list] of Object.entries(ports)) edit(network, endpoint, list);
      });
    this.endpoint = {
      topic: "q-agent-notifier-l2population-update",
      host: context.host,
      methods: {
        add_fdb_entries: onEntries((network, endpoint, list) => this.onMessage("add", network, endpoint, list)),
        remove_fdb_entries: onEntries((network, endpoint, list) => this.onMessage("remove", network, endpoint, list)),
        update_ha_port: on({ network_id: f.id, mac_address: f.mac, endpoints: listOf(f.ip) }, (port) => {
          const others = port.endpoints.filter((endpoint) => endpoint !== context.config.get(opt.localIp));
          this.tables.edit(port.network_id, (table) => withRoaming(table, port.mac_address, others));
        }),
        update_fdb_entries: on({ fdb_entries: moves }, ({ fdb_entries }) => {
          for (const [network, changes] of Object.entries(fdb_entries.chg_ip))
            for (const [endpoint, { before, after }] of Object.entries(changes))
              this.edit(network, endpoint, before, after);
        }),
      },
    };
  }

  /**
   * Applies an FDB message, and rechecks a port if it conflicts with earlier ones. The server may announce a port after
   * its deletion, and may never withdraw a migrated one from its old host.
   */
  private onMessage(event: "add" | "remove", network: string, endpoint: string, list: Pairs): void {
    const { departures } = this;
    const table = this.tables.get(network);
    const isHere = endpoint === this.context.config.get(opt.localIp);
    departures.forgetOld();
    for (const mac of table ? unique(list.map(([mac]) => mac)) : []) {
      if (mac === FLOOD) continue;
      const port = `${network} ${mac}`;
      const former = table?.entries.get(mac)?.endpoint ?? endpoint;
      const hasLeft = departures.has(port, endpoint);
      const needsRecheck = event === "add" ? hasLeft : former !== endpoint && !hasLeft;
      // Ask again if a recheck is in flight, since its reply may be older than this message.
      if (this.rechecking.delete(port) || needsRecheck) this.rechecks.add([port]);
      if (event === "remove") departures.note(port, endpoint);
      else if (former !== endpoint) {
        departures.note(port, former);
        if (isHere) this.tables.edit(network, (now) => withEntry(now, mac));
      }
    }
    this.edit(network, endpoint, event === "remove" ? list : [], event === "add" ? list : []);
  }

  private async recheck(ports: string[]): Promise<void> {
    const asked = ports.map((port) => port.split(" ") as [network: string, mac: string]);
    for (const port of ports) this.rechecking.add(port);
    const networks = unique(asked.map(([network]) => network));
    const found = await this.tablesOf(
      networks,
      await this.ports.withMacs(networks, unique(asked.map(([, mac]) => mac))),
    );
    for (const [network, mac] of asked)
      if (this.rechecking.delete(`${network} ${mac}`))
        this.tables.edit(network, (table) => withEntry(table, mac, found.get(network)?.entries.get(mac)));
  }

  private edit(network: string, endpoint: string, removed: Pairs, added: Pairs): void {
    if (endpoint !== this.context.config.get(opt.localIp))
      this.tables.edit(network, (table) => edited(table, endpoint, removed, added));
  }

  private async tablesOf(ids: string[], ports: readonly ActivePort[]): Promise<Map<string, Fdb>> {
    const endpoints = await this.peers.endpointsOf(ports.flatMap(({ hosts }) => hosts));
    const byNetwork = Map.groupBy(ports, ({ port }) => port.network_id);
    const tableOf = (id: string): Fdb => {
      const table = { flooded: new Set<string>(), entries: new Map(), roaming: new Map() };
      for (const { port, hosts, isRoaming, isAnnounced } of byNetwork.get(id) ?? []) {
        const others = hosts.flatMap((host) => (host !== this.context.host && endpoints.get(host)) || []);
        if (isAnnounced && others.length > 0) table.roaming.set(port.mac_address, others);
        for (const endpoint of others) {
          table.flooded.add(endpoint);
          const ips = port.fixed_ips.map(({ ip_address }) => ip_address);
          if (ips.length > 0 && !isRoaming) table.entries.set(port.mac_address, { endpoint, ips });
        }
      }
      return table;
    };
    return new Map(ids.map((id) => [id, tableOf(id)]));
  }
}
