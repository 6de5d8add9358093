// The JSON of the large files, in pieces that are kept by the identity of what they hold. One change then costs one piece.
import { isRecord } from "../util/collections.ts";

export type Piece = string | Buffer;

/** How many items of a list share a piece. */
const RUN = { least: 16, most: 128 };

const COMMA = Buffer.from(",");

interface Run<T> {
  items: readonly T[];
  bytes: Buffer;
}

/** Cuts lists into runs of items, and serializes only the runs that the last file did not have. Items must never be mutated. */
export class Runs<T> {
  /** By their first item. */
  private last = new Map<T, Run<T>>();
  private next = new Map<T, Run<T>>();

  /** `bytesOf` gives some items with commas between them. */
  constructor(private readonly bytesOf: (items: readonly T[]) => Buffer) {}

  piecesOf(list: readonly T[]): Piece[] {
    const pieces: Piece[] = [];
    for (let start = 0; start < list.length; ) {
      const run = this.knownAt(list, start) ?? this.newAt(list, start);
      this.next.set(list[start] as T, run);
      if (start > 0) pieces.push(COMMA);
      pieces.push(run.bytes);
      start += run.items.length;
    }
    return pieces;
  }

  /** Ends a file, and drops the runs that it did not use. */
  settle(): void {
    [this.last, this.next] = [this.next, new Map()];
  }

  private knownAt(list: readonly T[], start: number): Run<T> | undefined {
    const run = this.last.get(list[start] as T);
    if (!run?.items.every((item, index) => item === list[start + index])) return undefined;
    // A short run serves only at the end, or a list that grows one by one would fall into crumbs.
    return run.items.length >= RUN.least || start + run.items.length === list.length ? run : undefined;
  }

  /** It ends where a known run starts, if one is near. */
  private newAt(list: readonly T[], start: number): Run<T> {
    const ahead = list.slice(start, start + RUN.most + RUN.least);
    const known = ahead.findIndex((item, index) => index >= RUN.least && this.last.has(item));
    const items = ahead.slice(0, known < 0 ? RUN.most : known);
    return { items, bytes: this.bytesOf(items) };
  }
}

export const objectPieces = <T>(
  members: readonly (readonly [string, T])[],
  piecesOf: (member: T) => Piece[],
): Piece[] => [
  "{",
  ...members.flatMap(([key, member], index) => [`${index > 0 ? "," : ""}${JSON.stringify(key)}:`, ...piecesOf(member)]),
  "}",
];

/** A model, and its cloud, slots and allocations, are taken apart. What lies deeper is a list, or one piece. */
const DEPTH = 2;

/** Gives the bytes that `JSON.stringify` would for a model. */
export class ModelJson {
  private readonly runs = new Runs<unknown>((items) => Buffer.from(JSON.stringify(items)).subarray(1, -1));

  of(model: object): Piece[] {
    const pieces = this.piecesOf(model, DEPTH);
    this.runs.settle();
    return pieces;
  }

  private piecesOf(value: unknown, depth: number): Piece[] {
    if (Array.isArray(value)) return ["[", ...this.runs.piecesOf(value), "]"];
    if (!isRecord(value) || depth === 0) return this.runs.piecesOf([value]);
    const members = Object.entries(value).filter(([, member]) => member !== undefined);
    return objectPieces(members, (member) => this.piecesOf(member, depth - 1));
  }
}
