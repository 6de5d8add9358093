const MOST_LISTED = 8;
const NONE: readonly never[] = [];

/** A set that is a list while it is small. Most sources have a reader or two, and a `Set` of one takes 400 bytes. */
export class SmallSet<T> {
  private items: readonly T[] | Set<T> = NONE;

  get size(): number {
    return this.items instanceof Set ? this.items.size : this.items.length;
  }

  add(item: T): void {
    const { items } = this;
    if (items instanceof Set) items.add(item);
    else if (!items.includes(item))
      this.items = items.length < MOST_LISTED ? items.concat([item]) : new Set(items).add(item);
  }

  /** Returns whether it was there. */
  delete(item: T): boolean {
    const { items } = this;
    if (items instanceof Set) return items.delete(item);
    const at = items.indexOf(item);
    if (at >= 0) this.items = items.toSpliced(at, 1);
    return at >= 0;
  }

  [Symbol.iterator](): Iterator<T> {
    return this.items[Symbol.iterator]();
  }
}
