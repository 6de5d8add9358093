import { memo } from "../util/collections.ts";
import type { Allocations } from "./model.ts";

export interface Pool {
  name: string;
  min: number;
  max: number;
  /** Numbers that others on the host use. */
  taken?: () => Iterable<number>;
}

/** Hands out numbers that stay with their holder from run to run. One that nobody asks for in a run is free in the next. */
export class Allocator {
  private readonly given: Allocations = {};
  private readonly held = new Map<string, Set<number>>();
  private readonly taken = new Map<string, Set<number>>();
  private readonly cursors = new Map<string, number>();

  constructor(private readonly stored: Allocations) {}

  get result(): Allocations {
    return this.given;
  }

  /** Undefined when the pool is spent. `found` is the number that the holder already has on the host. */
  number({ name, min, max, taken }: Pool, holder: string, found?: () => number | undefined): number | undefined {
    const given = this.given[name] ?? {};
    if (given[holder] !== undefined) return given[holder];

    const stored = this.stored[name] ?? {};
    const fits = (value: number | undefined): value is number => value !== undefined && value >= min && value <= max;
    // A number that is being given up stays out of use for this run, so that two tenants never share it for a moment.
    const held = (): Set<number> =>
      memo(this.held, name, () => new Set([...Object.values(stored), ...Object.values(given)]));
    let value = stored[holder];
    if (!fits(value)) {
      value = found?.();
      if (fits(value) && held().has(value)) value = undefined;
    }
    if (!fits(value)) {
      const [ours, others] = [held(), memo(this.taken, name, () => new Set(taken?.()))];
      value = this.cursors.get(`${name}/${min}`) ?? min;
      while (ours.has(value) || others.has(value)) value++;
      this.cursors.set(`${name}/${min}`, value);
      if (value > max) return undefined;
    }
    this.held.get(name)?.add(value);
    given[holder] = value;
    this.given[name] = given;
    return value;
  }
}
