import { unique, WatchedMap } from "nucleon/internal";
import { Journal } from "./journal.ts";
import type { WorkQueue, WorkQueues } from "./work-queue.ts";

/** How long an unused entry stays cached, so that whoever fetched it can start using it. */
const GRACE_MS = 10 * 60_000;
const EVICTION_INTERVAL_MS = 60_000;

export const inBatches = <T>(items: readonly T[], size: number): T[][] =>
  Array.from({ length: Math.ceil(items.length / size) }, (_, index) => items.slice(index * size, (index + 1) * size));

/** Resources that ports refer to: fetched when first needed, and kept fresh while they are in use. */
export class ResourceCache<T> {
  private readonly entries = new WatchedMap<T>();
  private readonly wantedAt = new Map<string, number>();
  private readonly loading = new Map<string, Promise<void>>();
  private readonly asked = new Set<string[]>();
  private readonly journal: Journal;
  private readonly queue: WorkQueue;
  private evictedAt = performance.now();

  /** An entry that `fetch` leaves out keeps its last value, until it falls out of use. */
  constructor(
    { queues, changed }: { queues: WorkQueues; changed: () => void },
    noun: string,
    private readonly fetch: (ids: string[]) => Promise<Map<string, T>>,
    private readonly batch = 64,
  ) {
    this.journal = new Journal(changed);
    this.queue = queues.open(`fetch ${noun}`, (ids) => this.load(ids), { batch });
  }

  get(id: string | null): T | undefined {
    return this.entries.get(id ?? "");
  }

  get ids(): string[] {
    return [...this.wantedAt.keys()];
  }

  /** The ids of those that the server has described. */
  keys(): Iterable<string> {
    return this.entries.keys();
  }

  /** Not watched, so not for the assembly. */
  get all(): ReadonlyMap<string, T> {
    return this.entries.all;
  }

  /** The ids that are being fetched. */
  get busy(): string[] {
    return [...this.asked].flat();
  }

  private load(ids: string[]): Promise<void> {
    this.asked.add(ids);
    return this.journal.fetch(
      () => this.fetch(ids).finally(() => this.asked.delete(ids)),
      (found) => {
        for (const [id, entry] of found) if (this.wantedAt.has(id)) this.entries.set(id, entry);
      },
    );
  }

  /** Resolves once the server has been asked about each of them. */
  async ensure(wanted: Iterable<string | null>): Promise<void> {
    const ids = unique(wanted).filter((id) => id !== null);
    for (const id of ids) this.wantedAt.set(id, performance.now());
    const missing = ids.filter((id) => !this.entries.has(id) && !this.loading.has(id));
    for (const batch of inBatches(missing, this.batch)) {
      const load = this.load(batch).finally(() => {
        for (const id of batch) this.loading.delete(id);
      });
      for (const id of batch) this.loading.set(id, load);
    }
    await Promise.all(ids.map((id) => this.loading.get(id)));
  }

  async reload(ids: Iterable<string>): Promise<void> {
    for (const batch of inBatches(unique(ids), this.batch)) await this.load(batch);
  }

  /** Refetches those of them that are cached. */
  refresh(ids: Iterable<string>): void {
    this.queue.add([...ids].filter((id) => this.wantedAt.has(id)));
  }

  refreshAll(): void {
    this.queue.add(this.ids, "background");
  }

  /** Replaces an entry as a message says, without asking the server. */
  edit(id: string, next: (entry: T) => T): void {
    if (!this.wantedAt.has(id)) return;
    this.journal.apply(() => {
      const entry = this.entries.get(id);
      if (entry) this.entries.set(id, next(entry));
    });
  }

  /** Now and then, marks these entries as used, and evicts those that have been unused for a while. */
  keep(used: () => Iterable<{ id: string }>): void {
    const now = performance.now();
    if (now - this.evictedAt < EVICTION_INTERVAL_MS) return;
    this.evictedAt = now;
    for (const { id } of used()) if (this.wantedAt.has(id)) this.wantedAt.set(id, now);
    for (const [id, at] of this.wantedAt) {
      if (now - at < GRACE_MS) continue;
      this.wantedAt.delete(id);
      this.entries.delete(id);
    }
  }
}
