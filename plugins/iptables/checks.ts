import {
  AGENT_WRAPS,
  BUILT_IN_CHAINS,
  didYouMean,
  invalidInput,
  isBuiltIn,
  layOut,
  MAX_CHAIN_NAME,
  type Problems,
  quote,
  type RuleError,
  realNameOf,
  SHARED_TOP_CHAINS,
  type TableLayout,
  targetOf,
  wrapTarget,
} from "nucleon/internal";
import type { WrittenChain } from "./rule-file.ts";
import { type Chain, objectsOf, ownerOf, type RuleSet } from "./rule-sets.ts";

export interface WrittenSet extends RuleSet {
  chains: WrittenChain[];
}

const tableKey = ({ family, table }: Chain): string => `ipv${family}/${table}`;

/** Each table of the set, with its chains under their real names. */
export const layoutsOf = (set: RuleSet): Map<string, TableLayout> =>
  new Map(
    [...Map.groupBy(objectsOf(set), (object) => tableKey(object))].map(([key, objects]) => [
      key,
      layOut((objects[0] as Chain).table, set.wrap, objects),
    ]),
  );

/** The chains alone say who holds which name. */
const withoutRules = (set: RuleSet): RuleSet => ({
  ...set,
  chains: set.chains.map((chain) => ({ ...chain, rules: chain.rules.slice(0, 1) })),
});

function checkName({ name, table, unwrapped, where }: WrittenChain, realName: string, problems: Problems): void {
  if (!/^[\w][\w.:@+=/-]*$/.test(name))
    problems.add(where, `${quote(name)} cannot be a chain's name`, "Use letters, digits, dashes and underscores.");
  else if (realName.length > MAX_CHAIN_NAME)
    problems.add(
      where,
      `${realName} is longer than ${MAX_CHAIN_NAME} characters`,
      "Shorten the chain's name or the wrap name.",
    );
  else if (!unwrapped && !isBuiltIn(table, name) && isBuiltIn("mangle", name))
    problems.add(
      where,
      `the ${table} table has no ${name}`,
      `Its built-in chains are: ${BUILT_IN_CHAINS[table].join(", ")}.`,
    );
}

function checkJumps(set: WrittenSet, chains: WrittenChain[], frame: TableLayout, problems: Problems): void {
  const known = [...frame.keys()].flatMap((name) =>
    name.startsWith(`${set.wrap}-`) ? `$${name.slice(set.wrap.length + 1)}` : [],
  );
  const reached = new Set([...frame.values()].flatMap(({ rules }) => rules.map(targetOf)));
  for (const { rules, whereRule } of chains)
    for (const [index, rule] of rules.entries()) {
      const target = rule.includes("$") ? targetOf(rule) : undefined;
      if (!target?.startsWith("$")) continue;
      reached.add(`${set.wrap}-${target.slice(1)}`);
      if (!known.includes(target))
        problems.add(
          () => whereRule(index),
          `this table of the rule set has no chain ${quote(target.slice(1))}`,
          didYouMean(target, known) ?? "Add the chain, or leave out the $ to jump to another program's.",
        );
    }
  for (const chain of chains)
    if (!chain.unwrapped && chain.rules.length > 0 && !reached.has(realNameOf(set.wrap, chain)))
      problems.warn(`${chain.where()}: no rule jumps to $${chain.name}, so its rules have no effect`);
}

/** Checks a rule set by itself. */
export function checkRuleSet(set: WrittenSet, problems: Problems): void {
  const frames = layoutsOf(withoutRules(set));
  for (const chain of set.chains) checkName(chain, realNameOf(set.wrap, chain), problems);
  for (const [key, chains] of Map.groupBy(set.chains, tableKey))
    checkJumps(set, chains, frames.get(key) as TableLayout, problems);
}

/** Refuses what two rule sets of one namespace would keep undoing for each other. */
export function checkNeighbours(set: WrittenSet, others: readonly RuleSet[], problems: Problems): void {
  const ours = layoutsOf(withoutRules(set));
  for (const other of others) {
    for (const [key, layout] of layoutsOf(withoutRules(other))) {
      const chains = set.chains.filter((chain) => tableKey(chain) === key);
      for (const [name, theirs] of layout) {
        const mine = ours.get(key)?.get(name);
        if (!mine) continue;
        const chain = (chains.find((one) => one.name === name || realNameOf(set.wrap, one) === name) ??
          chains[0]) as WrittenChain;
        if (mine.policy && theirs.policy && mine.policy !== theirs.policy)
          problems.add(
            chain.where,
            `${ownerOf(other)} gives ${name} the policy ${theirs.policy}, not ${mine.policy}`,
            `Write ":${name} - [0:0]" in one of them, to leave the policy to the other.`,
          );
        else if (!isBuiltIn(chain.table, name) && !SHARED_TOP_CHAINS.includes(name))
          problems.add(
            chain.where,
            `the chain ${name} belongs to ${ownerOf(other)}`,
            "Rename it, or remove that rule set.",
          );
      }
    }
  }
}

/** Refuses a chain under an agent's wrap name, which the node's own features would clear away. */
export function checkAgentChains(set: WrittenSet, problems: Problems): void {
  if (set.netns !== undefined && !/^(qrouter|qdhcp|snat|fip)-/.test(set.netns)) return;
  for (const chain of set.chains) {
    const name = realNameOf(set.wrap, chain);
    if (AGENT_WRAPS.some((wrap) => name.startsWith(`${wrap}-`)))
      problems.add(chain.where, `the chain ${name} belongs to the node's own features`, "Leave it out, or rename it.");
  }
}

/** Points iptables' complaint at the line that caused it. */
export function blame(error: RuleError, set: WrittenSet): Error {
  const inTable = set.chains.filter(({ family, table }) => family === error.family && table === error.table);
  const chain = inTable.find((one) => realNameOf(set.wrap, one) === error.chain);
  const index = chain?.rules.findIndex((rule) => wrapTarget(rule, set.wrap) === error.rule) ?? -1;
  if (!chain || index < 0) return error;
  const target = targetOf(error.rule);
  const hint = inTable.some(({ name, unwrapped }) => name === target && !unwrapped)
    ? `To jump to a chain of this rule set, write $${target}.`
    : "Correct the rule; `man iptables-extensions` says where each match and target may stand. Nothing was changed.";
  return invalidInput(chain.whereRule(index), `iptables refuses this rule: ${error.reason}`, hint);
}
