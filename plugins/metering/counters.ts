import {
  type Count,
  type CounterSource,
  type HostObject,
  type HostView,
  keptCount,
  type Ledger,
  mapLimited,
  messageOf,
  type Node,
  nameOf,
  part,
  partForEach,
  READS_AT_ONCE,
  type Router,
  readCounter,
  sumOf,
} from "nucleon/internal";
import { flowRouters, inEachNamespace, type NamespaceInstance } from "../l3/index.ts";
import { chainsAt, checkChainNames, countingChain } from "./chains.ts";
import { flowCounter, meterFlows } from "./flows.ts";
import {
  foreignPoints,
  foreignRouterIds,
  labelsOf,
  type MeteringPoint,
  meteringPoints,
  ownNamespaces,
  ownPoint,
} from "./points.ts";
import type { MeteringLabel } from "./resources.ts";

export interface Counter {
  label: MeteringLabel;
  router: MeteringPoint["router"];
  source: CounterSource;
}

const countersAt = ({ router, labels, netns, families }: MeteringPoint): Counter[] =>
  labels.flatMap((label) =>
    families.map((family) => ({ label, router, source: { netns, family, chain: countingChain(label) } })),
  );

const flowCountersOf = (node: Node, router: Router): Counter[] =>
  labelsOf(node, router).map((label) => ({
    label,
    router: { id: router.id, name: nameOf(router) },
    source: flowCounter(node, router, label),
  }));

const countersOf = (node: Node): Counter[] => [
  ...meteringPoints(node).flatMap(countersAt),
  ...flowRouters(node).flatMap((router) => flowCountersOf(node, router)),
];

const objectOf = ({ label, source }: Counter): HostObject => ({ kind: "counter", total: label.id, source });

const meteringAt = (node: Node, point: MeteringPoint): HostObject[] => [
  ...point.families.flatMap((family) => [...chainsAt(node, point, family)]),
  ...countersAt(point).map(objectOf),
];

const inOwnNamespaces = inEachNamespace((node: Node, instance: NamespaceInstance) =>
  meteringAt(node, ownPoint(node, instance)),
);
const inForeignRouters = partForEach(
  (id) => id,
  (node: Node, id: string) => foreignPoints(node, id).flatMap((point) => meteringAt(node, point)),
);
const inFlows = partForEach(
  ({ id }) => id,
  (node: Node, router: Router) => [...meterFlows(node, router), ...flowCountersOf(node, router).map(objectOf)],
);

export const renderMetering = part(function* (node: Node) {
  if (node.cloud.metering_labels.length === 0) return;
  checkChainNames(node);
  for (const { id } of node.cloud.metering_labels) yield { kind: "counter", total: id };
  yield* inOwnNamespaces(node, ownNamespaces(node));
  yield* inForeignRouters(node, foreignRouterIds(node));
  yield* inFlows(node, flowRouters(node));
});

export interface RouterReading extends Count {
  id: string;
  name: string;
}

/** A label's total on this node. It includes what was counted by routers that have since left. */
export interface LabelReading extends Count {
  label: MeteringLabel;
  routers: RouterReading[];
  /** A sentence for each counter that could not be read. The total lacks these. */
  missing: string[];
}

const placeOf = (source: CounterSource): string =>
  "bridge" in source ? `its flow on ${source.bridge}` : `its IPv${source.family} chain in ${source.netns}`;

/** Reads every counter of these labels, and resets none. One that is missing hides no other. */
export async function readMeters(
  node: Node,
  host: HostView,
  ledger: Ledger,
  labels: readonly MeteringLabel[] = node.cloud.metering_labels,
): Promise<LabelReading[]> {
  const wanted = new Set(labels);
  const counters = countersOf(node).filter(({ label }) => wanted.has(label));
  if (counters.length > 0) host.exec.requirePrivilege();
  const results = await mapLimited(counters, READS_AT_ONCE, async (counter) => {
    try {
      const count = await readCounter(host, counter.source);
      return { ...counter, count, fault: count ? undefined : "is missing" };
    } catch (error) {
      return { ...counter, count: undefined, fault: `cannot be read (${messageOf(error)})` };
    }
  });
  const byLabel = Map.groupBy(results, ({ label }) => label);
  return labels.map((label) => {
    const own = byLabel.get(label) ?? [];
    const routers = [...Map.groupBy(own, ({ router }) => router.id)].map(([id, parts]) => ({
      id,
      name: parts[0]?.router.name ?? id,
      ...sumOf(parts.flatMap(({ count }) => count ?? [])),
    }));
    const missing = own.flatMap(({ source, fault }) => (fault ? `${placeOf(source)} ${fault}` : []));
    return { label, ...sumOf([...routers, keptCount(ledger, label.id)]), routers, missing };
  });
}
