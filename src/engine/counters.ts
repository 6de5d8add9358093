import type { Family } from "../addresses/ip.ts";
import type { Ledger } from "../model/ledger.ts";
import type { HostView } from "./host-view.ts";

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
export async function readCounter(host: HostView, source: CounterSource): Promise<Count | undefined> {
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

export const keptCounts = (ledger: Ledger): Record<string, Count> => ledger.section<Count>("kept-counts");

/** What the sources that have left a total had counted. */
export const keptCount = (ledger: Ledger, total: string): Count => keptCounts(ledger)[total] ?? sumOf([]);
