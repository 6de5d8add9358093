export const unique = <T>(items: Iterable<T>): T[] => [...new Set(items)];

export const indexBy = <T, K>(items: Iterable<T>, key: (item: T) => K): Map<K, T> => {
  const index = new Map<K, T>();
  for (const item of items) index.set(key(item), item);
  return index;
};

/** The map's value for the key, made on first use. */
export function memo<K, V>(map: Map<K, V>, key: K, make: () => V): V {
  const known = map.get(key);
  if (known !== undefined || map.has(key)) return known as V;
  const value = make();
  map.set(key, value);
  return value;
}

/** Memoizes a function of one immutable object, for as long as that object lives. */
export function cachedBy<K extends object, V>(make: (key: K) => V): (key: K) => V {
  const values = new WeakMap<K, V>();
  return (key) => {
    if (!values.has(key)) values.set(key, make(key));
    return values.get(key) as V;
  };
}

/** A function that makes its value on the first call. */
export function once<T>(make: () => T): () => T {
  let value: T | undefined;
  return () => (value ??= make());
}

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Equality of JSON-like values; a key set to undefined counts as absent. */
export const same = (a: unknown, b: unknown): boolean => Bun.deepEquals(a, b);

/** `last` if it equals `fresh`, so that a value that has not changed stays the same object. */
export const retained = <T>(last: T | undefined, fresh: T): T => (same(last, fresh) ? (last as T) : fresh);

/** As `retained`, for a map and for each of its values. It takes `fresh` over. */
export function retainedMap<K, V, M extends ReadonlyMap<K, V>>(last: M, fresh: M & Map<K, V>): M {
  if (last === fresh) return last;
  let isSame = last.size === fresh.size;
  for (const [key, value] of fresh) {
    const old = last.get(key);
    if (old === value) continue;
    if (same(old, value)) fresh.set(key, old as V);
    else isSame = false;
  }
  return isSame ? last : fresh;
}

/** The keys that only one of two maps has, or whose values are not identical. */
export function changedKeys<K, V>(before: ReadonlyMap<K, V>, after: ReadonlyMap<K, V>): K[] {
  if (before === after) return [];
  const keys: K[] = [];
  let kept = 0;
  after.forEach((value, key) => {
    const old = before.get(key);
    if (old !== undefined) kept++;
    if (old !== value) keys.push(key);
  });
  if (kept < before.size) for (const key of before.keys()) if (!after.has(key)) keys.push(key);
  return keys;
}

/** `last` if `fresh` has the very same parts. */
export const unlessChanged = <T extends object>(last: T, fresh: T): T =>
  (Object.keys(fresh) as (keyof T)[]).every((key) => last[key] === fresh[key]) ? last : fresh;

export const withoutUndefined = <T extends object>(record: T): Partial<T> =>
  Object.fromEntries(Object.entries(record).filter(([, value]) => value !== undefined)) as Partial<T>;

/** Maps with at most `limit` calls in flight. After a failure it starts no more, and waits for those under way. */
export async function mapLimited<T, R>(
  items: readonly T[],
  limit: number,
  work: (item: T) => Promise<R>,
): Promise<R[]> {
  const results: R[] = [];
  const failures: unknown[] = [];
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < items.length && failures.length === 0) {
      const index = next++;
      try {
        results[index] = await work(items[index] as T);
      } catch (error) {
        failures.push(error);
      }
    }
  };
  await Promise.all(Array.from({ length: Math.min(limit, items.length) }, worker));
  if (failures.length > 0) throw failures[0];
  return results;
}
