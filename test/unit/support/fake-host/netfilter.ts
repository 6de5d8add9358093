import { BUILT_IN_CHAINS, lines, type Table } from "nucleon/internal";
import { refuse, sortedRecord, unsupported } from "./refusal.ts";

type Chains = Map<string, { policy: string; rules: string[] }>;

const emptyTable = (name: string): Chains =>
  new Map(BUILT_IN_CHAINS[name as Table].map((chain) => [chain, { policy: "ACCEPT", rules: [] }]));

function edit(chains: Chains, line: string): void {
  const [verb, name, ...words] = line.replace(/^\[\d+:\d+\] /, "").split(" ");
  if (verb.startsWith(":")) return void chains.set(verb.slice(1), { policy: name, rules: [] });
  const chain = chains.get(name) ?? refuse("No chain/target/match by that name.");
  const text = words.join(" ");
  if (verb === "-A") chain.rules.push(text);
  else if (verb === "-I") chain.rules.splice(Number(words[0]) - 1, 0, words.slice(1).join(" "));
  else if (verb === "-F") chain.rules = [];
  else if (verb === "-P") chain.policy = text;
  else if (verb === "-D") {
    const index = /^\d+$/.test(text) ? Number(text) - 1 : chain.rules.indexOf(text);
    if (chain.rules[index] === undefined) refuse("Bad rule (does a matching rule exist in that chain?).");
    chain.rules.splice(index, 1);
  } else if (verb === "-X") {
    const isUsed = [...chains.values()].some(({ rules }) => rules.some((rule) => rule.endsWith(`-j ${name}`)));
    if (isUsed || chain.rules.length > 0) refuse("Device or resource busy");
    chains.delete(name);
  } else unsupported(`iptables ${line}`);
}

/** The iptables of one namespace and IP version. As in the kernel, each table commits whole or not at all. */
export class FakeTables {
  private readonly tables = new Map<string, Chains>();

  save(): string {
    const dump = [...this.tables].flatMap(([table, chains]) => [
      `*${table}`,
      ...[...chains].map(([name, { policy }]) => `:${name} ${policy} [0:0]`),
      ...[...chains].flatMap(([name, { rules }]) => rules.map((rule) => `[0:0] -A ${name} ${rule}`)),
      "COMMIT",
    ]);
    return dump.join("\n");
  }

  restore(flags: readonly string[], input: string, check: (line: string) => void): void {
    let [table, chains]: [string, Chains] = ["", new Map()];
    for (const [index, line] of lines(input).entries()) {
      try {
        check(line);
        if (line.startsWith("*")) {
          table = line.slice(1);
          chains = structuredClone((flags.includes("--noflush") && this.tables.get(table)) || emptyTable(table));
        } else if (line !== "COMMIT") edit(chains, line);
        else if (!flags.includes("--test")) this.tables.set(table, chains);
      } catch (error) {
        error.message += `\nError occurred at line: ${index + 1}`;
        throw error;
      }
    }
  }

  /** Each chain's policy and rules, but for the built-in chains that are as new. */
  snapshot(): Record<string, string[]> {
    return sortedRecord(
      [...this.tables].flatMap(([table, chains]) =>
        [...chains]
          .filter(([, { policy, rules }]) => policy !== "ACCEPT" || rules.length > 0)
          .map(([name, { policy, rules }]) => [`${table} ${name}`, [policy, ...rules]] as const),
      ),
    );
  }
}
