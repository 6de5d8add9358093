import { memo } from "../util/collections.ts";
import { BUILT_IN_CHAINS, type ChainObject, isBuiltIn, type Table } from "./objects.ts";
import { wrapTarget } from "./rule-text.ts";

/** Every wrap name hangs its own chain into these two. */
export const FILTER_TOP = "neutron-filter-top";
export const POSTROUTING_BOTTOM = "neutron-postrouting-bottom";

export interface WantedChain {
  /** Others may have rules in it too. */
  shared: boolean;
  rules: string[];
  policy?: string;
}

export type TableLayout = Map<string, WantedChain>;

/** The chains that lead from the built-in ones into a rule set's own. */
function frame(table: Table, wrap: string, withNatInput: boolean): TableLayout {
  const layout: TableLayout = new Map();
  const jump = (from: string, to: string): void => {
    const isOwn = (name: string): boolean =>
      ![FILTER_TOP, POSTROUTING_BOTTOM].includes(name) && !isBuiltIn(table, name);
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

/** One table of one rule set, under the chains' real names. */
export function layOut(table: Table, wrap: string, objects: readonly ChainObject[]): TableLayout {
  const layout = frame(
    table,
    wrap,
    objects.some(({ name, rules }) => name === "INPUT" && rules.length > 0),
  );
  // A dump of our own work holds the frame's jumps again.
  const framing = new Set([...layout].flatMap(([name, { rules }]) => rules.map((rule) => `${name} ${rule}`)));
  for (const { name, rules, unwrapped, policy } of objects) {
    const builtIn = isBuiltIn(table, name);
    if (policy) memo(layout, name, () => ({ shared: true, rules: [] })).policy = policy;
    if (builtIn && rules.length === 0) continue;
    const realName = unwrapped && !builtIn ? name : `${wrap}-${name}`;
    const chain = memo(layout, realName, () => ({ shared: realName === name, rules: [] }));
    for (const rule of rules) {
      const text = wrapTarget(rule, wrap);
      if (!framing.has(`${builtIn ? name : realName} ${text}`)) chain.rules.push(text);
    }
  }
  return layout;
}
