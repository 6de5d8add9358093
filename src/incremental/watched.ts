// Inputs that are changed in place, such as an agent's caches. A value that is stored again as it was changes nothing,
// so a full sync reruns no cell and keeps no second copy.
import { Source, Sources } from "./cell.ts";
import { equal } from "./equal.ts";

/** One value, which is replaced as a whole. */
export class Watched<T> {
  private readonly source = new Source();

  constructor(
    private value: T,
    private readonly isSame: (next: T, before: T) => boolean = equal,
  ) {}

  get(): T {
    this.source.read();
    return this.value;
  }

  set(value: T): void {
    if (this.isSame(value, this.value)) return;
    this.value = value;
    this.source.changed();
  }
}

/** Values by id. What reads an entry depends on that entry alone. A value is replaced, and never changed. */
export class WatchedMap<T> {
  private readonly entries = new Map<string, T>();
  private readonly sources = new Sources<string>();
  private readonly membership = new Source();

  get(id: string): T | undefined {
    this.sources.read(id);
    return this.entries.get(id);
  }

  has(id: string): boolean {
    return this.get(id) !== undefined;
  }

  keys(): MapIterator<string> {
    this.membership.read();
    return this.entries.keys();
  }

  /** Not watched, so not for a cell. */
  get all(): ReadonlyMap<string, T> {
    return this.entries;
  }

  set(id: string, value: T): void {
    const before = this.entries.get(id);
    if (equal(value, before)) return;
    this.entries.set(id, value);
    this.sources.changed(id);
    if (before === undefined) this.membership.changed();
  }

  /** Takes these entries in place of those with the ids `among`. */
  replace(entries: ReadonlyMap<string, T>, among: Iterable<string> = this.entries.keys()): void {
    for (const id of among) if (!entries.has(id)) this.delete(id);
    for (const [id, value] of entries) this.set(id, value);
  }

  delete(id: string): void {
    if (!this.entries.delete(id)) return;
    this.sources.changed(id);
    this.membership.changed();
  }
}
