import { WatchedMap } from "nucleon/internal";
import { SUBPORT_OWNER } from "../../trunk/index.ts";
import type { Endpoint } from "../messaging/transport.ts";
import { Journal } from "../sync/journal.ts";
import type { PulledPort } from "../wire/objects.ts";
import { type KnownTrunk, SUBPORT, subPortPush, TRUNK, trunkObject, trunkPush } from "../wire/trunks.ts";
import { forEach } from "./cloud/draft.ts";
import type { AgentContext } from "./context.ts";
import { pushEndpoints } from "./pushes.ts";
import { ServerClient } from "./server-client.ts";

/** What trunks need of the OVS agent's cache of ports. */
export interface PortCache {
  get(id: string): PulledPort | undefined;
  /** Fetches the ports, and the trunks of those that are parents. */
  fetch(ids: readonly string[]): Promise<void>;
  /** The same, in the background. */
  refresh(ids: readonly string[]): void;
}

const portIdsOf = (known: KnownTrunk | undefined): string[] => known?.subPorts.map(({ port_id }) => port_id) ?? [];

/** A subport, bound as its parent is. So it is wired while the server still binds it, and no step of that costs a pass. */
export const asSubPort = (known: PulledPort, { port }: PulledPort): PulledPort => ({
  ...known,
  port: {
    ...known.port,
    device_owner: SUBPORT_OWNER,
    "binding:host_id": port["binding:host_id"],
    "binding:profile": port["binding:profile"],
  },
});

/** Whether the server has tried to bind the port to this host, and failed. */
export const failedToBind = ({ port, isBound, segments }: PulledPort, host: string): boolean =>
  isBound && segments.size === 0 && port["binding:host_id"] === host;

/** Caches the trunks of the ports that are wired here. Each is known by its parent, and is fetched whenever that is. */
export class Trunks {
  readonly endpoints: Endpoint[];
  private readonly byParent = new WatchedMap<KnownTrunk>();
  /** Each subport's parent. Of two trunks that name a port, the one that was fetched last has it. */
  private readonly parents = new WatchedMap<string>();
  /** By parent, the status that the server has, as far as is known. */
  private readonly statuses = new Map<string, string>();
  /** The parents whose trunk or subports are being fetched, once for each fetch. */
  private readonly fetching = new Set<readonly string[]>();
  /** The parents whose last fetch is under way, or has failed. */
  private readonly partial = new WatchedMap<true>();
  private readonly journal: Journal;

  constructor(
    private readonly context: AgentContext,
    private readonly ports: PortCache,
  ) {
    this.journal = new Journal(context.changed);
    this.endpoints = [
      ...pushEndpoints(context, TRUNK, trunkPush, ({ port_id }) => ports.refresh([port_id])),
      ...pushEndpoints(context, SUBPORT, subPortPush, ({ trunk_id, port_id }, isDeleted) => {
        const parent = [...this.all].find(({ trunk }) => trunk.id === trunk_id)?.trunk.port_id;
        if (parent && isDeleted) this.journal.apply(() => this.release(parent, port_id));
        // An unknown trunk may be one that is being fetched, and the reply may be older than this push.
        ports.refresh(parent ? [parent] : [...this.fetching].flat());
      }),
    ];
  }

  get all(): Iterable<KnownTrunk> {
    return this.byParent.all.values();
  }

  on(parent: string): KnownTrunk | undefined {
    return this.byParent.get(parent);
  }

  parentOf(portId: string): string | undefined {
    return this.parents.get(portId);
  }

  /** Whether the server has been asked about all of the trunk's ports. */
  isWhole(parent: string): boolean {
    return !this.partial.has(parent);
  }

  statusOf(parent: string): string | undefined {
    return this.statuses.get(parent);
  }

  noteStatus(parent: string, status: string): void {
    this.journal.apply(() => this.byParent.has(parent) && this.statuses.set(parent, status));
  }

  private release(parent: string, portId: string): void {
    const known = this.on(parent);
    if (!known || this.parentOf(portId) !== parent) return;
    this.parents.delete(portId);
    this.byParent.set(parent, { ...known, subPorts: known.subPorts.filter(({ port_id }) => port_id !== portId) });
  }

  private put(known: KnownTrunk, status: string): void {
    const parent = known.trunk.port_id;
    const carried = new Set(portIdsOf(known));
    for (const id of portIdsOf(this.on(parent))) if (!carried.has(id)) this.parents.delete(id);
    for (const id of carried) {
      const former = this.parentOf(id);
      if (former && former !== parent) {
        this.release(former, id);
        this.ports.refresh([former]);
      }
      this.parents.set(id, parent);
    }
    this.byParent.set(parent, known);
    this.statuses.set(parent, status);
  }

  private drop(parent: string): void {
    for (const id of portIdsOf(this.on(parent))) this.parents.delete(id);
    for (const record of [this.byParent, this.statuses]) record.delete(parent);
  }

  /** Forgets the trunks of the parents that are no longer wired here. */
  keep(isHere: (parent: string) => boolean): void {
    for (const id of [...this.partial.all.keys()]) if (!isHere(id)) this.partial.delete(id);
    const gone = [...this.byParent.all.keys()].filter((id) => !isHere(id));
    for (const id of gone) this.drop(id);
    if (gone.length > 0) this.context.changed();
  }

  /** Fetches the trunks of these ports, and their new subports. A trunk that cannot be read stays as it was. */
  async fetch(parents: readonly string[]): Promise<void> {
    if (parents.length === 0) return;
    const carried = (): string[] => parents.flatMap((id) => portIdsOf(this.on(id)));
    const known = new Set(parents.flatMap((id) => (this.isWhole(id) ? portIdsOf(this.on(id)) : [])));
    this.fetching.add(parents);
    for (const id of parents) this.partial.set(id, true);
    try {
      await this.journal.fetch(
        () => new ServerClient(this.context).pull(TRUNK, { port_id: parents }, trunkObject),
        ({ items, unreadable }) => {
          for (const { known, status } of items) this.put(known, status);
          const found = new Set(items.map(({ known }) => known.trunk.port_id));
          for (const id of parents)
            if (!found.has(id) && !unreadable.includes(this.on(id)?.trunk.id ?? "")) this.drop(id);
        },
      );
      await this.ports.fetch(carried().filter((id) => !known.has(id) || !this.ports.get(id)));
      const others = [...this.fetching].filter((ids) => ids !== parents).flat();
      for (const id of parents) if (!others.includes(id)) this.partial.delete(id);
    } finally {
      this.fetching.delete(parents);
      this.context.changed();
    }
  }

  readonly describe = forEach(
    () => this.byParent.keys(),
    (_, parent) => {
      const known = this.on(parent) as KnownTrunk;
      return [{ kind: "trunk", id: known.trunk.id, known, isWhole: this.isWhole(parent) }];
    },
  );
}
