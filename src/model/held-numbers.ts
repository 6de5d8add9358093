import { runningCell, Source, Sources } from "../incremental/cell.ts";
import { memo, same } from "../util/collections.ts";
import { Allocator, type Pool } from "./allocator.ts";
import type { Allocations } from "./model.ts";

/** A daemon's allocations. A number is held for as long as a renderer that asked for it stands, run again or not. */
export class HeldNumbers {
  held: Allocations = {};
  private readonly holders = new Map<string, Sources<string>>();
  /** The pools that have changed in this pass. */
  private edited = new Map<string, Record<string, number>>();
  /** Read by those that found a pool spent. They ask again in every pass. */
  private readonly vacancy = new Source();

  /** Starts a pass. */
  allocatorFor(stored: Allocations): Allocator {
    this.vacancy.changed();
    return new HoldingAllocator(stored, this);
  }

  private edit(pool: string): Record<string, number> {
    return memo(this.edited, pool, () => ({ ...this.held[pool] }));
  }

  hold(pool: string, holder: string, value: number | undefined): void {
    if (value === undefined) {
      this.vacancy.read();
      return;
    }
    const release = (left: string): void => void delete this.edit(pool)[left];
    memo(this.holders, pool, () => new Sources(release)).read(holder);
    if ((this.edited.get(pool) ?? this.held[pool])?.[holder] !== value) this.edit(pool)[holder] = value;
  }

  /** Ends a pass, once the renderers that are gone have been released. What is as `stored` stays that object. */
  settle(stored: Allocations): void {
    const held = this.edited.size > 0 ? { ...this.held } : this.held;
    for (const [pool, numbers] of this.edited) {
      if (Object.keys(numbers).length > 0) held[pool] = numbers;
      else if (delete held[pool]) this.holders.delete(pool);
    }
    this.edited = new Map();
    this.held = same(held, stored) ? stored : held;
  }
}

class HoldingAllocator extends Allocator {
  constructor(
    stored: Allocations,
    private readonly numbers: HeldNumbers,
  ) {
    super(stored);
  }

  override get result(): Allocations {
    return this.numbers.held;
  }

  override number(pool: Pool, holder: string, found?: () => number | undefined): number | undefined {
    const value = super.number(pool, holder, found);
    if (runningCell()) this.numbers.hold(pool.name, holder, value);
    return value;
  }
}
