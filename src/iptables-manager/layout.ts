import { memo } from "../util/collections.ts";
import { BUILT_IN_CHAINS, type ChainObject, isBuiltIn, type Table } from "./objects.ts";
import { wrapTarget } from "./rule-text.ts";

/** These two chains are shared: every wrap name adds a jump to its own chain. */
export const FILTER_TOP = "neutron-filter-top";
export const POSTROUTING_BOTTOM = "neutron-postrouting-bottom";
export const SHARED_TOP_CHAINS: readonly string[] = [FILTER_TOP, POSTROUTING_BOTTOM];

export interface WantedChain {
  /** Others may have rules in it too. */
  shared: boolean;
  rules: string[];
  policy?: string;
}

export type TableLayout = Map<string, WantedChain>;

/** The skeleton: the jumps from the built-in chains into a rule set's own. */
function skeleton(table: Table, wrap: string, withNatInput: boolean): TableLayout {
  const layout: TableLayout = new Map();
  const jump = (from: string, to: string): void => {
    const isOwn = (name: string): boolean => !SHARED_TOP_CHAINS.includes(name) && !isBuiltIn(table, name);
    memo(layout, from, () => ({ shared: !isOwn(from), rules: [] })).rules.push(`-j ${to}`);
    memo(layout, to, () => ({ shared: !isOwn(to), rules: [] }));
  };
  if (table === "filter") {
    jump("FORWARD", FILTER_TOP);
    jump("OUTPUT", FILTER_TOP);
    jump(FILTER_TOP, `${wrap}-local`);
  }
  for (const name of BUILT_IN_CHAINS[table])
    if (table !== "nat" || name !== "INPUT" || withNatInput) jump(name, `${wrap}-${name}`);
  if (table === "nat") {
    jump("POSTROUTING", POSTROUTING_BOTTOM);
    jump(POSTROUTING_BOTTOM, `${wrap}-snat`);
    jump(`${wrap}-snat`, `${wrap}-float-snat`);
  }
  return layout;
}

/** The chain that holds an object's rules. */
export const realNameOf = (
  wrap: string,
  { table, name, unwrapped }: Pick<ChainObject, "table" | "name" | "unwrapped">,
): string => (unwrapped && !isBuiltIn(table, name) ? name : `${wrap}-${name}`);

/** One table of one rule set, under the chains' real names. */
export function layOut(table: Table, wrap: string, objects: readonly ChainObject[]): TableLayout {
  const hasInput = objects.some((object) => realNameOf(wrap, object) === `${wrap}-INPUT` && object.rules.length > 0);
  const onlyPolicies = objects.every(({ policy, rules }) => policy && rules.length === 0);
  const layout: TableLayout = onlyPolicies ? new Map() : skeleton(table, wrap, hasInput);
  // Skip the skeleton's jumps in the input, since a dump of our own rules contains them.
  const skeletonRules = new Map([...layout].map(([name, { rules }]) => [name, [...rules]]));
  for (const { name, rules, unwrapped, policy } of objects) {
    const builtIn = isBuiltIn(table, name);
    if (policy) memo(layout, name, () => ({ shared: true, rules: [] })).policy = policy;
    if (builtIn && rules.length === 0) continue;
    const realName = realNameOf(wrap, { table, name, unwrapped });
    const chain = memo(layout, realName, () => ({
      shared: !realName.startsWith(`${wrap}-`) || SHARED_TOP_CHAINS.includes(realName),
      rules: [],
    }));
    const jumps = skeletonRules.get(builtIn ? name : realName);
    for (const rule of rules) {
      const text = wrapTarget(rule, wrap);
      if (!jumps?.includes(text)) chain.rules.push(text);
    }
  }
  return layout;
}
