// What `iptables -S` prints: -P, -N and -A lines that do not say which table they are from.
import { BUILT_IN_CHAINS, type Dump, type DumpedTable, isBuiltIn, memo, type Table } from "nucleon/internal";

type Refuse = (line: number, message: string) => void;

/** The order in which a table's policies are listed. */
const HOOKS: readonly string[] = BUILT_IN_CHAINS.mangle;

/** Counters, as `-v` adds them after the chain's name or before the target. Quoted text is passed over. */
const withoutCounters = (text: string): string =>
  text
    .replace(/"(?:\\.|[^"\\])*"|(^|\s)-c \d+ \d+(?=\s|$)/g, (match, space) => (space === undefined ? match : ""))
    .trim();

/** Listings of several tables may follow each other. Each starts with its policies. */
function sectionsOf(text: string, refuse: Refuse): DumpedTable[] {
  const sections: DumpedTable[] = [];
  let lastHook = HOOKS.length;
  for (const [index, raw] of text.split("\n").entries()) {
    const [row, line] = [raw.trim(), index + 1];
    if (row === "" || row.startsWith("#")) continue;
    const [, command, name, rest = ""] = /^(-[PNA])\s+(\S+)\s*(.*)$/.exec(row) ?? [];
    const tail = withoutCounters(rest);
    if (name === undefined || (command === "-P" && tail === "") || (command === "-N" && tail !== "")) {
      refuse(line, "is neither a policy (-P NAME POLICY), a chain (-N NAME) nor a rule (-A NAME)");
      continue;
    }
    const hook = command === "-P" ? HOOKS.indexOf(name) : HOOKS.length;
    if (sections.length === 0 || (command === "-P" && hook >= 0 && hook <= lastHook)) sections.push(new Map());
    lastHook = hook;
    const chain = memo(sections.at(-1) as DumpedTable, name, () => ({ rules: [] }));
    if (command === "-A") chain.rules.push({ text: tail, line });
    else Object.assign(chain, { line, policy: command === "-P" ? tail : undefined });
  }
  return sections;
}

/** By its built-in chains. `security` has those of `filter`, and is taken only when named. */
function tableOf(section: DumpedTable): Table | undefined {
  const hooks = HOOKS.filter((name) => section.has(name));
  if (hooks.every((name) => isBuiltIn("filter", name))) return "filter";
  const policies = hooks.filter((name) => section.get(name)?.policy).join();
  return (["nat", "mangle", "raw"] as const).find((table) => BUILT_IN_CHAINS[table].join() === policies);
}

export function parseListing(text: string, named: Table | undefined, refuse: Refuse): Dump {
  const dump: Dump = new Map();
  for (const section of sectionsOf(text, refuse)) {
    const [first] = section.values();
    const line = first?.line ?? first?.rules[0]?.line ?? 1;
    const table = named ?? tableOf(section);
    if (!table) refuse(line, "does not show which table it is from; give --table");
    else if (dump.has(table)) refuse(line, `starts a second listing of the ${table} table; apply each with --table`);
    else dump.set(table, section);
  }
  return dump;
}
