import { memo } from "../util/collections.ts";
import { Sources } from "./cell.ts";
import { commonEnds, compareByIdentity, type Difference, differenceOf } from "./equal.ts";

export type Key = string | number | undefined;

/** Gives a row's key, or a list of its keys. A row set knows an index by this function, so define it once. */
export type Index<T> = (row: T) => Key | readonly Key[];

const fieldIndexes = new Map<string, Index<never>>();

/** The index by one field's value. */
export const byField = <T>(field: keyof T & string): Index<T> =>
  (fieldIndexes.get(field) ?? memo(fieldIndexes, field, () => (row: T) => row[field]?.toString())) as Index<T>;

type Order<T> = (a: T, b: T) => number;

const NO_ROWS: readonly never[] = [];

/** A larger change is quicker to group anew than to insert row by row. */
const MOST_INSERTED = 256;

const distinct = (keys: readonly Key[]): Iterable<Key> => (keys.length > 1 ? new Set(keys) : keys);

const keysOf = <T>(index: Index<T>, row: T): Iterable<Key> => {
  const key = index(row);
  return typeof key === "object" ? distinct(key) : [key];
};

function groupBy<T>(rows: Iterable<T>, index: Index<T>): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  const put = (key: Key, row: T): void => {
    const group = groups.get(key);
    if (!group) groups.set(key, [row]);
    else group.push(row);
  };
  for (const row of rows) {
    const key = index(row);
    if (typeof key !== "object") put(key, row);
    else if (key.length > 0) for (const one of distinct(key)) put(one, row);
  }
  return groups;
}

function insertInOrder<T>(rows: T[], row: T, order: Order<T>): void {
  let [low, high] = [0, rows.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (order(rows[middle] as T, row) < 0) low = middle + 1;
    else high = middle;
  }
  rows.splice(low, 0, row);
}

/** The rows under one index. A group is replaced when it changes, and is otherwise the same array. */
class Groups<T> {
  private readonly byKey: Map<Key, readonly T[]>;
  private readonly sources = new Sources<Key>();

  constructor(
    private readonly index: Index<T>,
    rows: Iterable<T>,
  ) {
    this.byKey = groupBy(rows, index);
  }

  get(key: Key): readonly T[] {
    this.sources.read(key);
    return this.peek(key);
  }

  /** As `get`, but no cell comes to depend on it. */
  peek(key: Key): readonly T[] {
    return this.byKey.get(key) ?? NO_ROWS;
  }

  private set(key: Key, rows: readonly T[]): void {
    const old = this.byKey.get(key) ?? NO_ROWS;
    if (old.length === rows.length && commonEnds(old, rows)[0] === rows.length) return;
    if (rows.length > 0) this.byKey.set(key, rows);
    else this.byKey.delete(key);
    this.sources.changed(key);
  }

  regroup(rows: Iterable<T>): void {
    const groups = groupBy(rows, this.index);
    for (const key of new Set([...this.byKey.keys(), ...groups.keys()])) this.set(key, groups.get(key) ?? NO_ROWS);
  }

  edit({ removed, added }: Difference<T>, order: Order<T>): void {
    const edited = new Map<Key, T[]>();
    const copyOf = (key: Key): T[] => memo(edited, key, () => this.byKey.get(key)?.slice() ?? []);
    for (const row of removed)
      for (const key of keysOf(this.index, row)) copyOf(key).splice(copyOf(key).indexOf(row), 1);
    for (const row of added) for (const key of keysOf(this.index, row)) insertInOrder(copyOf(key), row, order);
    for (const [key, rows] of edited) this.set(key, rows);
  }
}

/** Rows in an order, with indexes that are built on first use. A cell that reads a group depends on that group alone. */
export class RowSet<T> {
  private readonly indexes = new Map<Index<T>, Groups<T>>();

  /** `rows` gives all that it holds at the time. */
  constructor(readonly rows: () => Iterable<T>) {}

  /** Where all of an index's rows are in one group of another, `within` names that, and spares it a look at the rest. */
  where(index: Index<T>, key: Key, within?: readonly [Index<T>, Key]): readonly T[] {
    return (this.indexes.get(index) ?? this.build(index, within)).get(key);
  }

  private build(index: Index<T>, within?: readonly [Index<T>, Key]): Groups<T> {
    return memo(
      this.indexes,
      index,
      () => new Groups(index, within ? this.build(within[0]).peek(within[1]) : this.rows()),
    );
  }

  /** Follows a change of its rows. `order` compares two that it holds now. */
  update(difference: Difference<T>, order: Order<T>): void {
    const isLarge = difference.removed.length + difference.added.length > MOST_INSERTED;
    const rows = isLarge && this.indexes.size > 0 ? [...this.rows()] : undefined;
    for (const groups of this.indexes.values()) {
      if (rows) groups.regroup(rows);
      else groups.edit(difference, order);
    }
  }
}

/** A row set that follows an array, from one immutable version of it to the next. */
export class RowList<T extends object> extends RowSet<T> {
  constructor(private list: readonly T[] = NO_ROWS) {
    super(() => this.list);
  }

  follow(list: readonly T[]): void {
    if (list === this.list) return;
    const difference = differenceOf(this.list, list);
    this.list = list;
    for (const row of difference.added) compareByIdentity(row);
    const positions = new Map<T, number>();
    const positionOf = (row: T): number => memo(positions, row, () => list.indexOf(row));
    this.update(difference, (a, b) => positionOf(a) - positionOf(b));
  }
}
