import { memo } from "../util/collections.ts";
import { objectPieces, type Piece, Runs } from "./json-pieces.ts";

/** A ledger as it is on disk: each record's text, `"key":{…}`, by section and then by key. It is never changed. */
export type SavedLedger = ReadonlyMap<string, SavedSection>;
type SavedSection = ReadonlyMap<string, string>;

const labelOf = (key: string): string => `${JSON.stringify(key)}:`;
const textOf = (key: string, record: unknown): string => labelOf(key) + JSON.stringify(record);

export const savedLedgerOf = (sections: Record<string, Record<string, unknown>>): SavedLedger =>
  new Map(
    Object.entries(sections).map(([name, records]) => [
      name,
      new Map(Object.entries(records).map(([key, record]) => [key, textOf(key, record)])),
    ]),
  );

/** Gives a ledger's JSON. */
export class LedgerJson {
  private readonly runs = new Runs<string>((texts) => Buffer.from(texts.join(",")));

  of(saved: SavedLedger): Piece[] {
    const pieces = objectPieces([...saved], (section) => ["{", ...this.runs.piecesOf([...section.values()]), "}"]);
    this.runs.settle();
    return pieces;
  }
}

const REMOVED = Symbol("removed");

/** One run's view of a section. A record is parsed when it is first asked for, and only those can have changed. */
class Section {
  private readonly touched = new Map<string, unknown>();

  readonly records = new Proxy<Record<string, unknown>>(
    {},
    {
      get: (_, key) => (typeof key === "string" ? this.get(key) : undefined),
      set: (_, key: string, record) => Boolean(this.touched.set(key, record)),
      deleteProperty: (_, key: string) => Boolean(this.touched.set(key, REMOVED)),
      has: (_, key: string) => this.has(key),
      ownKeys: () => this.keys(),
      // A getter, so that listing the keys parses nothing.
      getOwnPropertyDescriptor: (_, key: string) =>
        this.has(key) ? { get: () => this.get(key), enumerable: true, configurable: true } : undefined,
    },
  );

  constructor(private saved: SavedSection = new Map()) {}

  private keys(): string[] {
    const added = [...this.touched.keys()].filter((key) => !this.saved.has(key));
    return [...this.saved.keys(), ...added].filter((key) => this.touched.get(key) !== REMOVED);
  }

  private has(key: string): boolean {
    return this.touched.has(key) ? this.touched.get(key) !== REMOVED : this.saved.has(key);
  }

  private get(key: string): unknown {
    if (!this.has(key)) return undefined;
    if (!this.touched.has(key))
      this.touched.set(key, JSON.parse((this.saved.get(key) as string).slice(labelOf(key).length)));
    return this.touched.get(key);
  }

  /** A record stays touched, since a driver may hold it and change it later. */
  snapshot(): SavedSection {
    let changed: Map<string, string> | undefined;
    for (const [key, record] of this.touched) {
      const text = record === REMOVED || record === undefined ? undefined : textOf(key, record);
      if (text === this.saved.get(key)) continue;
      changed ??= new Map(this.saved);
      if (text === undefined) changed.delete(key);
      else changed.set(key, text);
    }
    this.saved = changed ?? this.saved;
    return this.saved;
  }
}

/**
 * What nucleon has made on the host that cannot carry a mark of its own, and what it must put back.
 * Each driver keeps its own section, and changes it in place. A ledger serves one run, and costs what that run reads of it.
 */
export class Ledger {
  private readonly sections = new Map<string, Section>();

  constructor(private saved: SavedLedger = new Map()) {}

  section<T>(name: string): Record<string, T> {
    return memo(this.sections, name, () => new Section(this.saved.get(name))).records as Record<string, T>;
  }

  /** The records as they are now. It is the same object for as long as none changes. */
  snapshot(): SavedLedger {
    for (const [name, section] of this.sections) {
      const records = section.snapshot();
      if (records.size > 0 ? records === this.saved.get(name) : !this.saved.has(name)) continue;
      const sections = new Map(this.saved);
      if (records.size > 0) sections.set(name, records);
      else sections.delete(name);
      this.saved = sections;
    }
    return this.saved;
  }
}
