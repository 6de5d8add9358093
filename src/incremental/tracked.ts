// Views of plain data that note what a cell reads of it. Values are compared by identity.
import { Source, Sources } from "./cell.ts";

/** Stands for a value, from one immutable version of it to the next. */
export interface Tracked<T> {
  readonly view: T;
  follow(value: T): void;
}

/** A cell that looks up a key depends on that key. One that goes through the map depends on all of it. */
export function trackedMap<M extends ReadonlyMap<string, unknown>>(): Tracked<M> {
  let map: ReadonlyMap<string, unknown> = new Map();
  const [entries, whole] = [new Sources<string>(), new Source()];
  const byKey: Pick<M, "get" | "has"> = {
    get(key) {
      entries.read(key);
      return map.get(key);
    },
    has(key) {
      entries.read(key);
      return map.has(key);
    },
  };
  const get = (_: object, member: keyof M & string): unknown => {
    if (member === "get" || member === "has") return byKey[member as "get"];
    whole.read();
    const value = (map as M)[member];
    return typeof value === "function" ? value.bind(map) : value;
  };
  return {
    view: new Proxy<M>({} as M, { get }),
    follow(next) {
      if (next === map) return;
      for (const key of entries.keys()) if (map.get(key) !== next.get(key)) entries.changed(key);
      map = next;
      whole.changed();
    },
  };
}

/**
 * A cell depends on the fields that it reads. Those of `nested` are tracked in more detail. Those of `fixed` are not
 * tracked, since all cells are dropped when one of them changes.
 */
export function trackedRecord<T extends object>(
  nested: { [K in keyof T]?: Tracked<T[K]> } = {},
  fixed: readonly (keyof T)[] = [],
): Tracked<T> {
  let record = {} as T;
  const [fields, whole] = [new Sources<keyof T>(), new Source()];
  const get = (_: object, name: string | symbol): unknown => {
    const field = name as keyof T;
    const inner = nested[field];
    if (inner) return inner.view;
    if (!fixed.includes(field)) fields.read(field);
    return record[field];
  };
  const keys = (): string[] => {
    whole.read();
    return Object.keys(record);
  };
  return {
    view: new Proxy<T>({} as T, {
      get,
      ownKeys: keys,
      has: (_, name) => keys().includes(name as string),
      getOwnPropertyDescriptor: (target, name) =>
        keys().includes(name as string)
          ? { value: get(target, name), enumerable: true, configurable: true }
          : undefined,
    }),
    follow(next) {
      if (next === record) return;
      for (const field of Object.keys(nested) as (keyof T)[]) nested[field]?.follow(next[field]);
      for (const field of fields.keys()) if (record[field] !== next[field]) fields.changed(field);
      record = next;
      whole.changed();
    },
  };
}
