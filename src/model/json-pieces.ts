// A model's JSON, in pieces that are kept by the identity of what they hold. One changed resource then costs one piece.
import { isRecord } from "../util/collections.ts";

/** How many items of a list share a piece. */
const RUN = { least: 16, most: 64 };
/** A model, its cloud and its slots are taken apart. What lies deeper is a list, or one piece. */
const DEPTH = 2;

export type Piece = string | Buffer;

interface Run {
  items: readonly unknown[];
  bytes: Buffer;
}

/** Gives the bytes that `JSON.stringify` would, for values that are never mutated. It keeps only the last value's pieces. */
export class JsonPieces {
  /** By their first item. */
  private runs = new Map<unknown, Run>();
  private lastRuns = this.runs;

  of(value: object): Piece[] {
    [this.lastRuns, this.runs] = [this.runs, new Map()];
    const pieces: Piece[] = [];
    this.add(value, DEPTH, pieces);
    this.lastRuns = this.runs;
    return pieces;
  }

  private add(value: unknown, depth: number, pieces: Piece[]): void {
    if (Array.isArray(value)) this.addList(value, pieces);
    else if (isRecord(value) && depth > 0) this.addRecord(value, depth, pieces);
    else pieces.push(this.keep(this.runAt([value], 0, 1) ?? runOf([value])).bytes);
  }

  private addRecord(record: Record<string, unknown>, depth: number, pieces: Piece[]): void {
    pieces.push("{");
    const members = Object.entries(record).filter(([, member]) => member !== undefined);
    for (const [index, [key, member]] of members.entries()) {
      pieces.push(`${index > 0 ? "," : ""}${JSON.stringify(key)}:`);
      this.add(member, depth - 1, pieces);
    }
    pieces.push("}");
  }

  private addList(list: readonly unknown[], pieces: Piece[]): void {
    pieces.push("[");
    for (let start = 0; start < list.length; ) {
      const isTail = (run: Run): boolean => start + run.items.length === list.length;
      const known = this.runAt(list, start, list.length);
      // A short run is made anew once items follow it, or a list that grows one by one would fall into crumbs.
      const run = known && (known.items.length >= RUN.least || isTail(known)) ? known : this.newRun(list, start);
      if (start > 0) pieces.push(",");
      pieces.push(this.keep(run).bytes);
      start += run.items.length;
    }
    pieces.push("]");
  }

  private runAt(list: readonly unknown[], start: number, end: number): Run | undefined {
    const run = this.lastRuns.get(list[start]);
    if (!run || start + run.items.length > end) return undefined;
    return run.items.every((item, index) => item === list[start + index]) ? run : undefined;
  }

  /** It ends where a known run starts. */
  private newRun(list: readonly unknown[], start: number): Run {
    const last = Math.min(start + RUN.most, list.length);
    let end = Math.min(start + RUN.least, last);
    while (end < last && !this.lastRuns.has(list[end])) end++;
    // A few items more spare the next run.
    const next = list.slice(end, end + RUN.least).findIndex((item) => this.lastRuns.has(item));
    return runOf(list.slice(start, end + Math.max(next, 0)));
  }

  private keep(run: Run): Run {
    this.runs.set(run.items[0], run);
    return run;
  }
}

const runOf = (items: readonly unknown[]): Run => ({
  items,
  bytes: Buffer.from(JSON.stringify(items)).subarray(1, -1),
});
