import type { Family } from "../addresses/ip.ts";
import { messageOf } from "../errors.ts";
import type { Ledger } from "../model/ledger.ts";
import { mapLimited } from "../util/collections.ts";
import type { HostAccess } from "./host.ts";
import { type PlanContext, READS_AT_ONCE, type Step } from "./plan.ts";

export interface Count {
  packets: number;
  bytes: number;
}

/** What counts: the rules of a chain in the filter table, or the flows that a filter of `ovs-ofctl` selects. */
export type CounterSource = { netns: string; family: Family; chain: string } | { bridge: string; filter: string };

/** One part of a total. When it is no longer described, and the total still is, what it had counted is kept. */
export interface CounterObject {
  kind: "counter";
  total: string;
  /** Absent, the object only keeps its total alive. */
  source?: CounterSource;
}

export const sumOf = (counts: readonly Count[]): Count => ({
  packets: counts.reduce((sum, { packets }) => sum + packets, 0),
  bytes: counts.reduce((sum, { bytes }) => sum + bytes, 0),
});

/** Flows count whole frames, and chains count IP packets. */
const ETHERNET_HEADER = 14;

/** Undefined when the chain or the flow is not there. It throws when its namespace or its bridge is not. */
export async function readCounter(host: HostAccess, source: CounterSource): Promise<Count | undefined> {
  if ("bridge" in source) {
    const found = await host.ovs.dumpFlows(source.bridge, { counters: true, filter: source.filter });
    const counts = found.map(({ packets = 0, bytes = 0 }) => ({ packets, bytes: bytes - packets * ETHERNET_HEADER }));
    return counts.length > 0 ? sumOf(counts) : undefined;
  }
  const dump = await host.iptables.read(source.netns, source.family);
  const counts = (dump.get("filter")?.get(source.chain)?.rules ?? []).map(({ counters = "" }) => {
    const [packets = 0, bytes = 0] = counters.match(/\d+/g)?.map(Number) ?? [];
    return { packets, bytes };
  });
  return counts.length > 0 ? sumOf(counts) : undefined;
}

const keptCounts = (ledger: Ledger): Record<string, Count> => ledger.section<Count>("kept-counts");

/** What the sources that have left a total had counted. */
export const keptCount = (ledger: Ledger, total: string): Count => keptCounts(ledger)[total] ?? sumOf([]);

/** A source is read before anything is removed, and booked once it is gone, so that nothing ever counts twice. */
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
  const book = async (): Promise<void> => {
    for (const [key, { total }] of leaving) {
      const count = last.get(key);
      if (count) kept[total] = sumOf([keptCount(ledger, total), count]);
      delete records[key];
    }
    for (const total of ended) delete kept[total];
  };
  return [
    { phase: "stop", changes: [], run: read },
    { phase: "prune", changes: [], run: book },
  ];
}
