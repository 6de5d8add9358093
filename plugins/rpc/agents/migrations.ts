import { destinationOf, unique, WatchedMap } from "nucleon/internal";
import type { WorkQueue } from "../sync/work-queue.ts";
import { OBJECTS, type PortPush, type PulledPort, portObject } from "../wire/objects.ts";
import type { AgentContext } from "./context.ts";
import type { Peers } from "./peers.ts";
import { ServerClient } from "./server-client.ts";

/** How long a port is followed after its migration. Nova's last steps rebind it, and l2population withdraws it meanwhile. */
const AFTERWARDS_MS = 60_000;

/** A port that is migrating, or just has. */
export interface MigratingPort {
  id: string;
  networkId: string;
  mac: string;
  ips: readonly string[];
  /** Its host, and then its destination while it has one. */
  hosts: readonly string[];
}

/**
 * Follows the cloud's live migrations by the pushes of their ports. l2population knows only one host of a port, and
 * none between the source's "down" and the destination's "up".
 */
export class Migrations {
  private readonly ports = new Map<string, MigratingPort>();
  private readonly byNetwork = new WatchedMap<readonly MigratingPort[]>();
  private readonly revisions = new Map<string, number>();
  private readonly endings = new Map<string, ReturnType<typeof setTimeout>>();
  private readonly fetches: WorkQueue;
  private readonly namings: WorkQueue;

  constructor(
    private readonly context: AgentContext,
    peers: Peers,
  ) {
    this.fetches = context.queues.open("fetch migrating ports", (ids) => this.fetch(ids));
    this.namings = context.queues.open("find the hosts of migrations", async (hosts) => {
      await peers.endpointsOf(hosts);
    });
  }

  on(networkId: string): readonly MigratingPort[] {
    return this.byNetwork.get(networkId) ?? [];
  }

  /** Every node gets every port's push, so only those that matter here are parsed in full. */
  pushed({ id, isMigrating, whole }: PortPush): void {
    const known = isMigrating || this.ports.has(id) ? portObject.safeParse(whole).data : undefined;
    if (known) this.note(known);
  }

  note({ port, revision }: Pick<PulledPort, "port" | "revision">): void {
    const { id, network_id: networkId, mac_address: mac, "binding:host_id": host } = port;
    const destination = destinationOf(port);
    if ((!destination && !this.ports.has(id)) || revision < (this.revisions.get(id) ?? 0)) return;
    const hosts = [host, destination ?? ""].filter(Boolean);
    this.revisions.set(id, revision);
    this.ports.set(id, { id, networkId, mac, ips: port.fixed_ips.map(({ ip_address }) => ip_address), hosts });
    if (destination) this.cancelEnding(id);
    else if (!this.endings.has(id)) this.endings.set(id, setTimeout(() => this.forget(id), AFTERWARDS_MS).unref());
    this.namings.add(hosts);
    this.publish(networkId);
  }

  forget(id: string): void {
    const known = this.ports.get(id);
    if (!known) return;
    this.cancelEnding(id);
    this.ports.delete(id);
    this.revisions.delete(id);
    this.publish(known.networkId);
  }

  /** Fetches those of the ports that it follows; by default all. */
  refresh(ids: readonly string[] = [...this.ports.keys()]): void {
    this.fetches.add(ids.filter((id) => this.ports.has(id)));
  }

  private async fetch(ids: string[]): Promise<void> {
    const { items } = await new ServerClient(this.context).pull(OBJECTS.Port, { id: ids }, portObject);
    for (const id of ids) {
      const known = items.find(({ port }) => port.id === id);
      if (!known) this.forget(id);
      else if (this.ports.has(id)) this.note(known);
    }
  }

  private cancelEnding(id: string): void {
    clearTimeout(this.endings.get(id));
    this.endings.delete(id);
  }

  private publish(networkId: string): void {
    const ports = [...this.ports.values()].filter((one) => one.networkId === networkId);
    if (ports.length > 0) this.byNetwork.set(networkId, ports);
    else this.byNetwork.delete(networkId);
    this.context.changed();
  }
}

/** The hosts other than this one where these ports may be. */
export const otherHostsOf = (ports: readonly MigratingPort[], self: string): string[] =>
  unique(ports.flatMap(({ hosts }) => hosts)).filter((host) => host !== self);
