import { memo } from "../util/collections.ts";
import { Cell } from "./cell.ts";
import { equal } from "./equal.ts";

type Compute = (context: unknown, key: unknown) => unknown;

/** Keeps the results of `derived` functions. */
export interface Memo {
  get(compute: Compute, key: unknown): unknown;
}

/** For a context that never changes: each result is worked out once. */
export class PlainMemo implements Memo {
  private readonly results = new Map<Compute, Map<unknown, unknown>>();

  constructor(private readonly context: unknown) {}

  get(compute: Compute, key: unknown): unknown {
    const results = this.results.get(compute) ?? memo(this.results, compute, () => new Map());
    return results.get(key) ?? memo(results, key, () => compute(this.context, key));
  }
}

class ValueCell extends Cell {
  value: unknown;

  constructor(
    private readonly evaluate: () => unknown,
    onUnread: () => void,
  ) {
    super(onUnread);
  }

  protected compute(): void {
    const value = this.evaluate();
    if (equal(value, this.value)) return;
    this.value = value;
    this.changed();
  }
}

/** For use inside cells: each result is kept until something that it read changes, or nothing reads it. */
export class TrackingMemo implements Memo {
  private readonly cells = new Map<Compute, Map<unknown, ValueCell>>();

  /** `context` gives the one of the moment. */
  constructor(private readonly context: () => unknown) {}

  get(compute: Compute, key: unknown): unknown {
    const cells = this.cells.get(compute) ?? memo(this.cells, compute, () => new Map());
    const cell = cells.get(key) ?? this.add(cells, compute, key);
    cell.read();
    cell.refresh();
    return cell.value;
  }

  private add(cells: Map<unknown, ValueCell>, compute: Compute, key: unknown): ValueCell {
    const cell = new ValueCell(
      () => compute(this.context(), key),
      () => cells.delete(key),
    );
    cells.set(key, cell);
    return cell;
  }
}

/**
 * Memoizes a pure function of a node and at most one key: a resource, a device, a string or a number. The result is
 * shared, so nobody may change it. It must be plain data that does not hold the node.
 */
export function derived<C extends { memo: Memo }, V, Key extends [key?: unknown] = []>(
  compute: (context: C, ...key: Key) => V,
): (context: C, ...key: Key) => V {
  const memoized = (context: C, key?: unknown): unknown => context.memo.get(compute as unknown as Compute, key);
  return memoized as never;
}
