import { memo } from "../util/collections.ts";

export interface DumpedRule {
  /** As after `-A CHAIN`. */
  text: string;
  /** `[packets:bytes]` */
  counters?: string;
  line?: number;
}

export interface DumpedChain {
  /** Only a built-in chain has one. */
  policy?: string;
  counters?: string;
  /** Where it is declared. */
  line?: number;
  rules: DumpedRule[];
}

export type DumpedTable = Map<string, DumpedChain>;
export type Dump = Map<string, DumpedTable>;

export const hasSameRules = (a: readonly DumpedRule[], b: readonly DumpedRule[]): boolean =>
  a.length === b.length && a.every(({ text }, index) => text === b[index]?.text);

const RULE_HEAD = /^(?:(\[\d+:\d+\])\s*)?(?:-A|--append)\s+(\S+)\s*/;

/** Parses the `iptables-save` format. `refuse` is called for each invalid line. */
export function parseDump(text: string, refuse: (line: number, message: string) => void = () => {}): Dump {
  const dump: Dump = new Map();
  let table: DumpedTable | undefined;
  const rows = text.split("\n");
  for (let line = 1; line <= rows.length; line++) {
    const row = (rows[line - 1] as string).trim();
    if (row === "" || row.startsWith("#")) continue;
    if (row.startsWith("*")) {
      if (table) refuse(line, "a table starts before the last one's COMMIT");
      table = dump.get(row.slice(1)) ?? new Map();
      dump.set(row.slice(1), table);
    } else if (!table) refuse(line, "stands outside any table");
    else if (row === "COMMIT") table = undefined;
    else if (row.startsWith(":")) {
      const [name = "", policy, counters] = row.slice(1).split(/\s+/);
      table.set(name, {
        policy: policy === "-" ? undefined : policy,
        counters,
        line,
        rules: table.get(name)?.rules ?? [],
      });
    } else {
      const head = RULE_HEAD.exec(row);
      if (!head) refuse(line, "is neither a chain (:NAME) nor a rule (-A NAME)");
      else {
        const chain = memo(table, head[2] as string, (): DumpedChain => ({ rules: [] }));
        chain.rules.push({ text: row.slice(head[0].length), counters: head[1], line });
      }
    }
  }
  if (table)
    refuse(rows.findLastIndex((row) => row !== "") + 1, "the last table has no COMMIT, so the file may be cut off");
  return dump;
}

export const appendLine = (chain: string, { text, counters }: DumpedRule): string =>
  `${counters ? `${counters} ` : ""}-A ${chain} ${text}`;

/** A whole table, as `iptables-restore --counters` takes it. */
export const tableLines = (name: string, table: DumpedTable): string[] => [
  `*${name}`,
  ...[...table].map(([chain, { policy = "-", counters = "[0:0]" }]) => `:${chain} ${policy} ${counters}`),
  ...[...table].flatMap(([chain, { rules }]) => rules.map((rule) => appendLine(chain, rule))),
  "COMMIT",
];
