/** The rows of row sets. Code finds them in sets and lists by identity, so a copy must not pass for the original. */
const rows = new WeakSet<object>();

export const compareByIdentity = (row: object): void => void rows.add(row);

function equalLists(a: readonly unknown[], b: readonly unknown[]): boolean {
  if (a.length !== b.length) return false;
  for (let index = 0; index < a.length; index++) if (a[index] !== b[index] && !equal(a[index], b[index])) return false;
  return true;
}

/** Whether one result can stand for another. Order counts, in maps and sets too; rows and class instances must be identical. */
export function equal(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object" || !a || !b || a.constructor !== b.constructor) return false;
  if (Array.isArray(a)) return equalLists(a, b as unknown[]);
  if (a instanceof Map || a instanceof Set) return equalLists([...a], [...(b as Iterable<unknown>)]);
  if (a.constructor !== Object || rows.has(a) || rows.has(b)) return false;
  return equalLists(Object.keys(a), Object.keys(b)) && equalLists(Object.values(a), Object.values(b));
}

/** How many items two lists share at their starts, and of the rest at their ends. */
export function commonEnds<T>(
  a: readonly T[],
  b: readonly T[],
  isSame: (a: T, b: T) => boolean = Object.is,
): [start: number, end: number] {
  const shorter = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < shorter && isSame(a[start] as T, b[start] as T)) start++;
  while (start + end < shorter && isSame(a[a.length - 1 - end] as T, b[b.length - 1 - end] as T)) end++;
  return [start, end];
}

export interface Difference<T> {
  removed: T[];
  added: T[];
}

/** Two differences in a row, as one. */
export function chained<T>(first: Difference<T>, second: Difference<T>): Difference<T> {
  const [added, removed] = [new Set(first.added), new Set(second.removed)];
  return {
    removed: [...first.removed, ...removed.difference(added)],
    added: [...added.difference(removed), ...second.added],
  };
}

/** What turns one list into another, by identity. An item that has moved is removed and added. */
export function differenceOf<T>(before: readonly T[], after: readonly T[]): Difference<T> {
  if (before === after) return { removed: [], added: [] };
  const [start, end] = commonEnds(before, after);
  const left = new Map(before.slice(start, before.length - end).map((item, index) => [item, index]));
  const added: T[] = [];
  let reached = -1;
  for (const item of after.slice(start, after.length - end)) {
    const index = left.get(item) ?? -1;
    if (index <= reached) added.push(item);
    else if (left.delete(item)) reached = index;
  }
  return { removed: [...left.keys()], added };
}
