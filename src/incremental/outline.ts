// A list that is made by a tree of cells. A change reruns only the branches that it concerns, and the outline tells
// which items came and went. Their order is always that of running the whole tree.
import { memo } from "../util/collections.ts";
import { Cell, runningCell } from "./cell.ts";
import { commonEnds, type Difference, differenceOf, equal } from "./equal.ts";

type Describe<C, T> = (context: C, ...args: never) => Iterable<T>;

interface Place {
  parent?: Place;
  index: number;
}

const pathOf = (place: Place): number[] => (place.parent ? [...pathOf(place.parent), place.index] : [place.index]);

class Branch<C, T extends object> extends Cell implements Place {
  parent: Branch<C, T> | undefined;
  index = 0;
  /** Its items are in the outline. */
  isAttached = false;
  private items: (T | Branch<C, T>)[] = [];
  private children: Map<Describe<C, T>, Map<unknown, Branch<C, T>>> | undefined;
  private runs = 0;
  /** The parent's run that last asked for it. */
  private askedIn = 0;

  constructor(
    private readonly outline: Outline<C, T>,
    private readonly describe: Describe<C, T>,
    private args: readonly unknown[] = [],
    onUnread?: () => void,
  ) {
    super(onUnread);
  }

  /** The branch of this function and first argument, up to date. It stands for its items among this one's. */
  child(describe: Describe<C, T>, args: readonly unknown[]): Branch<C, T> {
    this.children ??= new Map();
    const siblings = this.children.get(describe) ?? memo(this.children, describe, () => new Map());
    const [key] = args;
    let child: Branch<C, T> | undefined = siblings.get(key);
    if (!child || child.askedIn === this.runs) {
      const made: Branch<C, T> = new Branch(this.outline, describe, args, () => {
        if (siblings.get(key) === made) siblings.delete(key);
      });
      if (!child) siblings.set(key, made);
      child = made;
    } else if (args.length + child.args.length > 2 && !equal(args, child.args)) {
      child.args = args;
      child.mark();
    }
    child.askedIn = this.runs;
    child.read();
    child.refresh();
    return child;
  }

  protected compute(): void {
    this.runs++;
    const { outline, items: before } = this;
    const items: (T | Branch<C, T>)[] = [...this.describe(outline.context(), ...(this.args as never))];
    // An item that comes out the same stays the same object.
    const [start, end] = commonEnds(before, items, equal);
    for (let index = 0; index < start; index++) items[index] = before[index] as T;
    for (let index = 1; index <= end; index++) items[items.length - index] = before[before.length - index] as T;
    // An item has one place, and a function may give one object to many branches.
    for (let index = start; index < items.length - end; index++)
      if (!(items[index] instanceof Branch)) items[index] = { ...(items[index] as T) };
    this.items = items;
    if (!this.isAttached) return;
    const { removed, added } = differenceOf(before, items);
    for (const item of removed) this.detach(item);
    for (const item of added) this.attach(item);
    this.number(start);
  }

  private number(from: number): void {
    for (let index = from; index < this.items.length; index++) {
      const item = this.items[index] as T;
      (item instanceof Branch ? item : this.outline.placeOf(item)).index = index;
    }
  }

  private attach(item: T | Branch<C, T>): void {
    if (!(item instanceof Branch)) {
      this.outline.add(item, this);
      return;
    }
    [item.parent, item.isAttached] = [this, true];
    for (const inner of item.items) item.attach(inner);
    item.number(0);
  }

  private detach(item: T | Branch<C, T>): void {
    if (!(item instanceof Branch)) {
      this.outline.remove(item);
      return;
    }
    item.isAttached = false;
    for (const inner of item.items) item.detach(inner);
  }

  collect(into: T[]): void {
    for (const item of this.items) {
      if (item instanceof Branch) item.collect(into);
      else into.push(item);
    }
  }
}

/** The items of some root functions, one after the other. */
export class Outline<C, T extends object> {
  private readonly roots: Branch<C, T>[];
  private readonly places = new Map<T, Place>();
  private removed = new Set<T>();
  private added = new Set<T>();

  /** `context` gives the one of the moment. */
  constructor(
    readonly context: () => C,
    roots: readonly ((context: C) => Iterable<T>)[],
  ) {
    this.roots = roots.map((describe, index) => Object.assign(new Branch(this, describe), { index, isAttached: true }));
  }

  /** Runs a root again, and of its branches those that are stale. */
  update(root: number): Difference<T> {
    this.roots[root]?.mark();
    this.roots[root]?.refresh();
    const difference = { removed: [...this.removed], added: [...this.added] };
    [this.removed, this.added] = [new Set(), new Set()];
    return difference;
  }

  /** The items of the first so many roots. */
  items(roots = this.roots.length): T[] {
    const items: T[] = [];
    for (const root of this.roots.slice(0, roots)) root.collect(items);
    return items;
  }

  /** Compares two of its items by their places. */
  readonly order = (a: T, b: T): number => {
    const [first, second] = [pathOf(this.placeOf(a)), pathOf(this.placeOf(b))];
    const depth = first.findIndex((index, at) => index !== second[at]);
    return (first[depth] ?? 0) - (second[depth] ?? 0);
  };

  placeOf(item: T): Place {
    return this.places.get(item) as Place;
  }

  add(item: T, parent: Place): void {
    this.places.set(item, { parent, index: 0 });
    this.added.add(item);
  }

  remove(item: T): void {
    this.places.delete(item);
    if (!this.added.delete(item)) this.removed.add(item);
  }
}

/** Whether the running function is an outline's root, which runs in every update whatever it reads. */
export function isInRoot(): boolean {
  const cell = runningCell();
  return cell instanceof Branch && cell.isAttached && !cell.parent;
}

/**
 * Makes a function a branch of whichever branch calls it, known there by its first argument. It runs again when
 * something that it read has changed, or a further argument has. The caller must pass its result on, unread.
 */
export function branch<C, T extends object, Args extends unknown[]>(
  describe: (context: C, ...args: Args) => Iterable<T>,
): (context: C, ...args: Args) => Iterable<T> {
  return (context, ...args) => {
    const parent = runningCell();
    return parent instanceof Branch ? [parent.child(describe as never, args) as T] : [...describe(context, ...args)];
  };
}
