// Memoization with dependency tracking, as in a spreadsheet or a build system. A cell runs a pure function, and notes
// the inputs and other cells that it reads. A change marks its readers as stale, and theirs as suspect. Nothing runs
// until it is asked for, and a cell whose result comes out the same spares its readers.
import { SmallSet } from "./small-set.ts";

const FRESH = 0;
/** Something that it reads indirectly has changed. */
const SUSPECT = 1;
const STALE = 2;

let running: Cell | undefined;
let stamps = 0;
/** Sources that have lost a reader since the last sweep, or never had one. */
const orphans: Source[] = [];

export const runningCell = (): Cell | undefined => running;

/** What a cell can depend on. */
export class Source {
  readonly readers = new SmallSet<Cell>();
  stamp = 0;

  /** `onUnread` runs once no cell reads it any more. */
  constructor(private readonly onUnread?: () => void) {}

  /** Makes the running cell depend on it. */
  read(): void {
    running?.dependOn(this);
  }

  changed(): void {
    for (const reader of this.readers) reader.mark(STALE);
  }

  refresh(): void {}

  release(): void {
    this.onUnread?.();
  }
}

export abstract class Cell extends Source {
  private state: number = STALE;
  /** In the order in which they were first read, so that a check goes the way that a run would. */
  private sources: Source[] = [];
  private runStamp = 0;

  protected abstract compute(): void;

  dependOn(source: Source): void {
    if (source.stamp !== this.runStamp) this.sources.push(source);
    source.stamp = this.runStamp;
  }

  mark(state: number = STALE): void {
    if (this.state === FRESH) for (const reader of this.readers) reader.mark(SUSPECT);
    if (state > this.state) this.state = state;
  }

  /** Brings it up to date. */
  override refresh(): void {
    if (this.state === FRESH) return;
    for (const source of this.sources) {
      if (this.state === STALE) break;
      source.refresh();
    }
    if (this.state === STALE) this.run();
    this.state = FRESH;
  }

  private run(): void {
    const [outer, before] = [running, this.sources];
    this.sources = [];
    this.runStamp = ++stamps;
    running = this;
    try {
      this.compute();
    } finally {
      running = outer;
      this.relink(before);
    }
  }

  /** Stamps tell the old sources from the new, since most are both, and a set operation on each would cost more. */
  private relink(before: readonly Source[]): void {
    const [old, kept] = [++stamps, ++stamps];
    for (const source of before) source.stamp = old;
    for (const source of this.sources) {
      if (source.stamp < old) source.readers.add(this);
      source.stamp = kept;
    }
    for (const source of before) if (source.stamp === old && source.readers.delete(this)) orphans.push(source);
  }

  override release(): void {
    const before = this.sources;
    [this.sources, this.state] = [[], STALE];
    this.relink(before);
    super.release();
  }
}

/** Releases every source that has no reader left, and then those that only such cells read. */
export function sweep(): void {
  const released = ++stamps;
  for (let source = orphans.pop(); source; source = orphans.pop()) {
    if (source.readers.size > 0 || source.stamp === released) continue;
    source.release();
    source.stamp = released;
  }
}

/** One source for each key, for as long as a cell reads it. */
export class Sources<K> {
  private readonly byKey = new Map<K, Source>();

  constructor(private readonly onUnread?: (key: K) => void) {}

  read(key: K): void {
    if (!running) return;
    let source = this.byKey.get(key);
    if (!source) {
      source = new Source(() => this.byKey.delete(key) && this.onUnread?.(key));
      this.byKey.set(key, source);
    }
    source.read();
  }

  changed(key: K): void {
    this.byKey.get(key)?.changed();
  }

  keys(): MapIterator<K> {
    return this.byKey.keys();
  }
}
