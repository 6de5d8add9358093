import type { Config } from "../config/config.ts";
import { opt } from "../config/core-options.ts";
import type { Option } from "../config/option.ts";
import { branch } from "../incremental/outline.ts";
import { stretchesOf } from "../incremental/stretches.ts";
import type { HookHandler } from "../model/hook.ts";
import type { Node } from "../model/node.ts";
import type { FactNeeds } from "./facts.ts";
import { Desired, type HostObject } from "./objects.ts";

/** A bridge's tables, by the names under which they are shown. */
export type TableNames = readonly [bridge: string, tables: Readonly<Record<string, number>>];

/** A plugin's part in describing the node. Its functions are pure: they read the node, and report through it. */
export interface Feature {
  name: string;
  options?: readonly Option[];
  /** Its answers to the hooks of the core and of other plugins. */
  hooks?: readonly HookHandler[];
  /** It needs no switch, and so runs on a node that has none. */
  standalone?: boolean;
  /** The agent of Neutron's whose work it is, such as `ovs`. It rests while `rpc listen` leaves that agent out. */
  agent?: string;
  /** Asks for the facts that are read only on demand. */
  needs?(config: Config): FactNeeds;
  /** Refuses options that contradict each other. It runs before the host is looked at, even when resources are unsound. */
  check?(node: Node): void;
  render(node: Node): Iterable<HostObject>;
  /** Describes what follows from all features' objects, such as the ports that hear a network's broadcasts. */
  renderLast?(node: Node, described: Desired): Iterable<HostObject>;
  /** Where two features name one table, the later one wins. */
  tables?(node: Node): Iterable<TableNames>;
}

/** Finds the name of a table of a bridge. */
export function tableNamer(
  features: readonly Feature[],
  node: Node,
): (bridge: string, table: number) => string | undefined {
  const names = new Map<string, string>();
  for (const [bridge, tables] of features.flatMap((feature) => [...(feature.tables?.(node) ?? [])]))
    for (const [name, table] of Object.entries(tables)) names.set(`${bridge}/${table}`, name);
  return (bridge, table) => names.get(`${bridge}/${table}`);
}

/** The core's options, and those of the features. */
export const optionsOf = (features: readonly Feature[]): Option[] => [
  ...Object.values(opt),
  ...features.flatMap(({ options = [] }) => options),
];

export const activeFeatures = (features: readonly Feature[], node: Node): Feature[] =>
  features.filter(({ standalone, agent }) => (standalone || node.model.switching) && (!agent || node.runs(agent)));

/**
 * Makes a renderer a part of the node that a daemon renders again only when something that it has read changes. It is
 * known by its first argument after the node, and further ones are compared. Yield what it returns, and do not read it.
 */
export const part: <Args extends unknown[]>(
  render: (node: Node, ...args: Args) => Iterable<HostObject>,
) => (node: Node, ...args: Args) => Iterable<HostObject> = branch;

/**
 * As `part`, for each item of a list that grows with the node. The parts are grouped in stretches, by the items' unique
 * names, so that a daemon goes through one stretch when an item changes, comes or goes.
 */
export function partForEach<T, More extends unknown[]>(
  nameOf: (item: T) => string,
  render: (node: Node, item: T, ...more: More) => Iterable<HostObject>,
): (node: Node, items: readonly T[], ...more: More) => Iterable<HostObject> {
  const one = part(render);
  const stretch = part(function* (node: Node, _first: string, items: readonly T[], ...more: More) {
    for (const item of items) yield* one(node, item, ...more);
  });
  return (node, items, ...more) =>
    stretchesOf(items, nameOf).flatMap(([first, some]) => [...stretch(node, first, some, ...more)]);
}

export const renderFirst = (features: readonly Feature[], node: Node): HostObject[] =>
  activeFeatures(features, node).flatMap((feature) => [...feature.render(node)]);

export const renderLast = (features: readonly Feature[], node: Node, described: Desired): HostObject[] =>
  activeFeatures(features, node).flatMap((feature) => [...(feature.renderLast?.(node, described) ?? [])]);

/** Renders the whole node, and remembers nothing. */
export function render(features: readonly Feature[], node: Node): Desired {
  const first = renderFirst(features, node);
  return new Desired(first.concat(renderLast(features, node, new Desired(first))));
}
