import { messageOf } from "../errors.ts";
import { mapLimited } from "../util/collections.ts";
import { objectsToCompare, recordIndex, releasedKeys } from "./compared.ts";
import {
  type Count,
  type CounterObject,
  type CounterSource,
  keptCount,
  keptCounts,
  readCounter,
  sumOf,
} from "./counters.ts";
import { objectIndex } from "./objects.ts";
import { type PlanContext, READS_AT_ONCE, type Step } from "./plan.ts";

const keyOf = (total: string, source: CounterSource): string => [total, ...Object.values(source)].join("/");

const BY_SOURCE = recordIndex("counter", ({ total, source }) => source && keyOf(total, source));
const BY_TOTAL = objectIndex("counter", ({ total }) => total);

/** Keeps the last count of each source that leaves. It is read first, and added once the source is gone, so nothing counts twice. */
export async function planCounters(context: PlanContext): Promise<Step[]> {
  const { host, desired, delta, ledger, warn } = context;
  if (delta && !delta.touches("counter")) return [];
  const records = ledger.section<Required<CounterObject>>("counters");
  const kept = keptCounts(ledger);
  const isDescribed = (total: string): boolean => desired.where(BY_TOTAL, total).length > 0;
  for (const { kind, total, source } of objectsToCompare(context, BY_SOURCE))
    if (source) records[keyOf(total, source)] = { kind, total, source };
  const leaving = releasedKeys(context, BY_SOURCE, records).map(
    (key) => [key, records[key] as Required<CounterObject>] as const,
  );
  const ended = Object.keys(kept).filter((total) => !isDescribed(total));
  if (leaving.length + ended.length === 0) return [];

  const last = new Map<string, Count | undefined>();
  const read = async (): Promise<void> => {
    await mapLimited(leaving, READS_AT_ONCE, async ([key, { total, source }]) => {
      try {
        if (isDescribed(total)) last.set(key, await readCounter(host, source));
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
