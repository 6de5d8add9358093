import { DeviceOwner, field as f, opt, unique } from "nucleon";
import * as z from "zod";
import type { Endpoint } from "../messaging/transport.ts";
import { Catalog } from "../sync/catalog.ts";
import { portObject } from "../wire/objects.ts";
import { listOf } from "../wire/resources.ts";
import { on, Server, type Surroundings } from "./agent.ts";
import type { Peers } from "./peers.ts";

/** Where a network's ports are, among the other nodes. */
export interface ForwardingTable {
  flooded: ReadonlySet<string>;
  stations: ReadonlyMap<string, { endpoint: string; ips: readonly string[] }>;
}

const FLOOD = "00:00:00:00:00:00";
const pairs = listOf(z.tuple([z.union([z.literal(FLOOD), f.mac]), f.ip]));
const byEndpoint = <T>(value: z.ZodType<T, unknown>) => z.record(f.ip as z.ZodType<string, string>, value);
const entries = z.record(z.string(), z.object({ ports: byEndpoint(pairs) })).nullable();
const moves = z.object({ chg_ip: z.record(z.string(), byEndpoint(z.object({ before: pairs, after: pairs }))) });

type Pairs = z.output<typeof pairs>;

function edited(table: ForwardingTable, endpoint: string, gone: Pairs, come: Pairs): ForwardingTable {
  const flooded = new Set(table.flooded);
  const stations = new Map(table.stations);
  for (const [mac, ip] of gone) {
    const station = stations.get(mac);
    if (mac === FLOOD) flooded.delete(endpoint);
    // After a migration, the old host's farewell may come last.
    if (station?.endpoint !== endpoint) continue;
    const ips = station.ips.filter((other) => other !== ip);
    if (ips.length > 0) stations.set(mac, { endpoint, ips });
    else stations.delete(mac);
  }
  for (const [mac, ip] of come) {
    if (mac === FLOOD) flooded.add(endpoint);
    else stations.set(mac, { endpoint, ips: unique([...(stations.get(mac)?.ips ?? []), ip]).sort() });
  }
  return { flooded, stations };
}

/**
 * The server sends a network's whole table only as a side effect of reporting a port, and sends nothing if it is empty.
 * So the table is built from the network's ports, which tells for certain when it is whole; messages then keep it fresh.
 */
export class L2Population {
  readonly tables: Catalog<ForwardingTable>;
  readonly endpoint: Endpoint;

  constructor(
    private readonly around: Surroundings,
    private readonly peers: Peers,
  ) {
    this.tables = new Catalog(around, "the places of remote ports", (ids) => this.fetch(ids));
    const onEntries = (edit: (network: string, endpoint: string, list: Pairs) => void) =>
      on({ fdb_entries: entries }, ({ fdb_entries }) => {
        for (const [network, { ports }] of Object.entries(fdb_entries ?? {}))
          for (const [endpoint, list] of Object.entries(ports)) edit(network, endpoint, list);
      });
    this.endpoint = {
      topic: "q-agent-notifier-l2population-update",
      host: around.host,
      methods: {
        add_fdb_entries: onEntries((network, endpoint, list) => this.edit(network, endpoint, [], list)),
        remove_fdb_entries: onEntries((network, endpoint, list) => this.edit(network, endpoint, list, [])),
        update_fdb_entries: on({ fdb_entries: moves }, ({ fdb_entries }) => {
          for (const [network, changes] of Object.entries(fdb_entries.chg_ip))
            for (const [endpoint, { before, after }] of Object.entries(changes))
              this.edit(network, endpoint, before, after);
        }),
      },
    };
  }

  private edit(network: string, endpoint: string, gone: Pairs, come: Pairs): void {
    if (endpoint !== this.around.config.get(opt.localIp))
      this.tables.edit(network, (table) => edited(table, endpoint, gone, come));
  }

  private async fetch(ids: string[]): Promise<Map<string, ForwardingTable>> {
    const { items } = await new Server(this.around).pull("Port", { network_id: ids }, portObject);
    const endpoints = await this.peers.endpointsOf(items.flatMap(({ activeOn }) => activeOn));
    const byNetwork = Map.groupBy(items, ({ port }) => port.network_id);
    const tableOf = (id: string): ForwardingTable => {
      const table = { flooded: new Set<string>(), stations: new Map() };
      for (const { port, activeOn } of byNetwork.get(id) ?? []) {
        for (const endpoint of activeOn.flatMap((host) => (host !== this.around.host && endpoints.get(host)) || [])) {
          table.flooded.add(endpoint);
          const ips = port.fixed_ips.map(({ ip_address }) => ip_address);
          if (ips.length > 0 && port.device_owner !== DeviceOwner.DISTRIBUTED_INTERFACE)
            table.stations.set(port.mac_address, { endpoint, ips });
        }
      }
      return table;
    };
    return new Map(ids.map((id) => [id, tableOf(id)]));
  }
}
