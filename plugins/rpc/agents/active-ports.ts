import { DeviceOwner, type Port, rangeOf, type Subnet, unique } from "nucleon/internal";
import * as z from "zod";
import { Topic } from "../messaging/topics.ts";
import type { Arguments } from "../messaging/transport.ts";
import { inBatches } from "../sync/resource-cache.ts";
import { label, listOf, or } from "../wire/fields.ts";
import { migratingTo, OBJECTS, type PulledPort, portObject } from "../wire/objects.ts";
import { portSchema } from "../wire/resources.ts";
import type { AgentContext } from "./context.ts";
import type { Migrations } from "./migrations.ts";
import type { Peers } from "./peers.ts";
import { ServerClient } from "./server-client.ts";

// Filters page the replies: RabbitMQ 4 drops a message above 16 MiB, a port takes 3 kB, and Neutron's calls have no
// paging.
const ADDRESSES_PER_CALL = 1024n;
const NETWORKS_PER_CALL = 8;
const HOSTS_PER_CALL = 32;
const ROUTERS_PER_CALL = 64;

const UP = ["ACTIVE", "BUILD"];

/** A port that is up, and the hosts that need its network's broadcasts for it. */
export interface ActivePort {
  port: Port;
  hosts: string[];
  /** Its MAC is on all of these hosts, or moves between them with no message. */
  isRoaming: boolean;
  /** The server has named these hosts as its HA router's, and tells when they change. */
  isAnnounced: boolean;
}

interface Found extends Pick<PulledPort, "port" | "activeOn"> {
  /** The hosts of its HA router, where the server names them, as ours does. */
  haHosts: string[];
}

const listedPort = z
  .preprocess(
    (body) => ({ body, extras: body }),
    z.object({
      body: portSchema,
      extras: z.object({
        _ha_hosts: listOf(label),
        "binding:profile": or(z.object({ migrating_to: label }), undefined),
      }),
    }),
  )
  .transform(({ body: { port, revision }, extras }): Found & Pick<PulledPort, "revision"> => ({
    port: migratingTo(port, extras["binding:profile"]?.migrating_to),
    revision,
    activeOn: [port["binding:host_id"]],
    haHosts: extras._ha_hosts,
  }));

const addressesIn = (subnets: readonly Subnet[]): bigint =>
  subnets.map(({ cidr }) => rangeOf(cidr)).reduce((sum, { first, last }) => sum + last - first + 1n, 0n);

/** Asks the server for networks' ports, in replies of a bounded size. */
export class ActivePorts {
  private readonly server: ServerClient;

  constructor(
    context: AgentContext,
    private readonly peers: Peers,
    private readonly migrations: Migrations,
    private readonly subnetsOf: (networkId: string) => readonly Subnet[],
  ) {
    this.server = new ServerClient(context);
  }

  /** Small networks share a call. One with room for more ports than a reply may hold is asked for by host. */
  async on(networkIds: readonly string[]): Promise<ActivePort[]> {
    const found: Found[][] = [];
    const batches: { ids: string[]; addresses: bigint }[] = [];
    for (const id of networkIds) {
      const addresses = addressesIn(this.subnetsOf(id));
      const last = batches.at(-1);
      if (addresses > ADDRESSES_PER_CALL) found.push(await this.byHost(id));
      else if (last && last.ids.length < NETWORKS_PER_CALL && last.addresses + addresses <= ADDRESSES_PER_CALL) {
        last.ids.push(id);
        last.addresses += addresses;
      } else batches.push({ ids: [id], addresses });
    }
    for (const { ids } of batches) found.push(await this.pull({ network_id: ids, status: UP }));
    return this.place(found.flat());
  }

  async withMacs(networkIds: readonly string[], macs: readonly string[]): Promise<ActivePort[]> {
    return this.place(await this.pull({ network_id: networkIds, mac_address: macs }));
  }

  private async pull(filter: Arguments): Promise<Found[]> {
    const { items } = await this.server.pull(OBJECTS.Port, filter, portObject);
    for (const known of items) this.migrations.note(known);
    return items.map(({ port, activeOn, carriers }) => ({ port, activeOn, haHosts: [...carriers.keys()] }));
  }

  private async byHost(id: string): Promise<Found[]> {
    // Pull distributed ports as objects, since only those list the hosts on which they are up.
    const found = await this.pull({ network_id: [id], device_owner: [DeviceOwner.DISTRIBUTED_INTERFACE] });
    // Include this host: an HA router that is active here stands by elsewhere.
    for (const hosts of inBatches(await this.peers.hostNames(), HOSTS_PER_CALL)) {
      const filters = { network_id: [id], "binding:host_id": hosts, status: UP };
      const bodies = await this.server.call(Topic.CORE, "1.0", "get_ports", { filters }, z.array(z.unknown()));
      for (const one of this.server.read("port", bodies, listedPort).items) {
        this.migrations.note(one);
        if (one.port.device_owner !== DeviceOwner.DISTRIBUTED_INTERFACE) found.push(one);
      }
    }
    return found;
  }

  /** The hosts of each HA router, active or standby, found by its VRRP ports under Neutron. */
  private async vrrpHosts(routerIds: readonly string[]): Promise<Map<string, string[]>> {
    const hosts = new Map<string, string[]>();
    for (const device_id of inBatches(routerIds, ROUTERS_PER_CALL))
      for (const { port } of await this.pull({ device_id, device_owner: [DeviceOwner.HA_VRRP] })) {
        const host = port["binding:host_id"];
        // Skip unbound ports, since any project can make one that names another's router.
        if (host !== "") hosts.set(port.device_id, [...(hosts.get(port.device_id) ?? []), host]);
      }
    return hosts;
  }

  private async place(found: readonly Found[]): Promise<ActivePort[]> {
    const active = found.filter(({ activeOn }) => activeOn.length > 0);
    const mayFailOver = ({ device_owner }: Port): boolean =>
      device_owner === DeviceOwner.HA_INTERFACE || device_owner === DeviceOwner.ROUTER_SNAT;
    const unnamed = active.filter(({ port, haHosts }) => haHosts.length === 0 && mayFailOver(port));
    const vrrpHosts = await this.vrrpHosts(unique(unnamed.map(({ port }) => port.device_id)));
    return active.map(({ port, activeOn, haHosts }) => {
      const standby = haHosts.length > 0 ? haHosts : mayFailOver(port) ? vrrpHosts.get(port.device_id) : undefined;
      const isRoaming =
        standby !== undefined ||
        port.device_owner === DeviceOwner.HA_INTERFACE ||
        port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE;
      return {
        port,
        hosts: unique([...activeOn, ...(standby ?? [])]).filter((host) => host !== ""),
        isRoaming,
        isAnnounced: haHosts.length > 0,
      };
    });
  }
}
