import { messageOf } from "../errors.ts";
import { mapLimited } from "../util/collections.ts";
import { type Count, type CounterObject, keptCount, keptCounts, readCounter, sumOf } from "./counters.ts";
import { type PlanContext, READS_AT_ONCE, type Step } from "./plan.ts";

/** Keeps the last count of each source that leaves. It is read first, and added once the source is gone, so nothing counts twice. */
export async function planCounters({ host, desired, ledger, warn }: PlanContext): Promise<Step[]> {
  const records = ledger.section<Required<CounterObject>>("counters");
  const kept = keptCounts(ledger);
  const totals = new Set(desired.all("counter").map(({ total }) => total));
  const wanted = new Set<string>();
  for (const { kind, total, source } of desired.all("counter")) {
    if (!source) continue;
    const key = [total, ...Object.values(source)].join("/");
    wanted.add(key);
    records[key] = { kind, total, source };
  }
  const leaving = Object.entries(records).filter(([key]) => !wanted.has(key));
  const ended = Object.keys(kept).filter((total) => !totals.has(total));
  if (leaving.length + ended.length === 0) return [];

  const last = new Map<string, Count | undefined>();
  const read = async (): Promise<void> => {
    await mapLimited(leaving, READS_AT_ONCE, async ([key, { total, source }]) => {
      try {
        if (totals.has(total)) last.set(key, await readCounter(host, source));
      } catch (error) {
        warn(`the last count of ${key} is lost: ${messageOf(error)}`);
      }
    });
  };
  const addToTotals = async (): Promise<void> => {
    for (const [key, { total }] of leaving) {
      const count = last.get(key);
      if (count) kept[total] = sumOf([keptCount(ledger, total), count]);
      delete records[key];
    }
    for (const total of ended) delete kept[total];
  };
  return [
    { phase: "stop", changes: [], run: read },
    { phase: "prune", changes: [], run: addToTotals },
  ];
}
