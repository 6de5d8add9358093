import { commonEnds } from "../incremental/equal.ts";
import { memo } from "../util/collections.ts";
import { appendLine, type DumpedChain, type DumpedRule, type DumpedTable, hasSameRules } from "./dump.ts";
import { isBuiltIn, type Table } from "./objects.ts";
import { targetOf } from "./rule-text.ts";

export interface EditedRule extends DumpedRule {
  /** For a rule that this edit adds: its text as written, and the map that records how `iptables-save` prints it. */
  added?: { written: string; spelling: Record<string, string> };
}

/** Above this many single edits, flushing and rewriting the chain is faster. */
const MAX_EDITS = 200;

/** How many rules at the start and at the end of a chain are as they should be. */
interface Ends {
  head: number;
  tail: number;
}

/** Edits a copy of one live table, and keeps the `iptables-restore` lines that do the same to the real one. */
export class TableEdit {
  readonly chains = new Map<string, Omit<DumpedChain, "rules"> & { rules: EditedRule[] }>();
  private readonly declarations: string[] = [];
  private readonly edits: string[] = [];
  private readonly deletions: string[] = [];

  constructor(
    readonly table: Table,
    readonly before: DumpedTable = new Map(),
  ) {
    for (const [name, chain] of before) this.chains.set(name, { ...chain, rules: [...chain.rules] });
  }

  get isChanged(): boolean {
    return this.declarations.length + this.edits.length + this.deletions.length > 0;
  }

  get lines(): string[] {
    return this.isChanged ? [`*${this.table}`].concat(this.declarations, this.edits, this.deletions, "COMMIT") : [];
  }

  rulesOf(name: string): EditedRule[] {
    return memo(this.chains, name, () => {
      if (isBuiltIn(this.table, name)) return { policy: "ACCEPT", rules: [] };
      this.declarations.push(`:${name} - [0:0]`);
      return { rules: [] };
    }).rules;
  }

  policyOf(name: string): string {
    return this.chains.get(name)?.policy ?? "ACCEPT";
  }

  setPolicy(name: string, policy: string): void {
    if (this.policyOf(name) === policy) return;
    this.chains.set(name, { rules: this.rulesOf(name), policy });
    this.edits.push(`-P ${name} ${policy}`);
  }

  /** Deletes a rule by position, or by text in a shared chain, where others may shift the positions. */
  private delete(name: string, index: number, byText: boolean): EditedRule {
    const [rule] = this.rulesOf(name).splice(index, 1) as [EditedRule];
    this.edits.push(`-D ${name} ${byText ? rule.text : index + 1}`);
    return rule;
  }

  private insert(name: string, index: number, rule: EditedRule): void {
    const rules = this.rulesOf(name);
    this.edits.push(
      index === rules.length
        ? appendLine(name, rule)
        : `${rule.counters ?? ""} -I ${name} ${index + 1} ${rule.text}`.trimStart(),
    );
    rules.splice(index, 0, rule);
  }

  /** Deletes one rule for each of the texts. */
  remove(name: string, texts: readonly string[]): void {
    for (const text of texts) {
      const index = this.chains.get(name)?.rules.findIndex((rule) => rule.text === text) ?? -1;
      if (index >= 0) this.delete(name, index, true);
    }
  }

  /** Ensures that the chain has the rules in this order. A missing one is inserted after its predecessor, or on top. */
  include(name: string, wanted: readonly EditedRule[]): void {
    this.includeBetween(name, wanted, { head: 0, tail: 0 }, true);
  }

  private includeBetween(name: string, wanted: readonly EditedRule[], { head, tail }: Ends, byText: boolean): void {
    const rules = this.rulesOf(name);
    const end = (): number => rules.length - tail;
    const unclaimed = Map.groupBy(rules.slice(head, end()), ({ text }) => text);
    let cursor = head;
    for (const rule of wanted) {
      const copies = unclaimed.get(rule.text) ?? [];
      if (copies.length === 0) {
        this.insert(name, cursor++, rule);
        continue;
      }
      let ahead = cursor;
      while (ahead < end() && rules[ahead]?.text !== rule.text) ahead++;
      const present = (ahead < end() ? rules[ahead] : copies[0]) as EditedRule;
      copies.splice(copies.indexOf(present), 1);
      if (ahead < end()) cursor = ahead + 1;
      else {
        // Delete by text only the first copy of a rule, since that is the one that iptables matches.
        const isFirst = byText && rules.find(({ text }) => text === rule.text) === present;
        this.insert(name, cursor - 1, this.delete(name, rules.indexOf(present), isFirst));
      }
    }
  }

  /** Makes the chain hold exactly these rules. Those that stay keep their counters. */
  replace(name: string, wanted: readonly EditedRule[]): void {
    const rules = this.rulesOf(name);
    if (hasSameRules(rules, wanted)) return;
    const [head, tail] = commonEnds(rules, wanted, (a, b) => a.text === b.text);
    const middleOf = (list: readonly EditedRule[]): EditedRule[] => list.slice(head, list.length - tail);
    const [had, wants] = [middleOf(rules), middleOf(wanted)];
    const present = Map.groupBy(had, ({ text }) => text);
    const middle = had.length > 0 ? wants.map((rule) => present.get(rule.text)?.shift() ?? rule) : wants;
    const result = rules.slice(0, head).concat(middle, rules.slice(rules.length - tail));
    const start = this.edits.length;
    if (Math.abs(wants.length - had.length) <= MAX_EDITS) {
      const staying = new Set(middle);
      const surplus = had.flatMap((rule, index) => (staying.has(rule) ? [] : head + index));
      if (surplus.length <= MAX_EDITS) {
        for (const index of surplus.reverse()) this.delete(name, index, false);
        this.includeBetween(name, wants, { head, tail }, false);
        if (this.edits.length - start <= MAX_EDITS) return;
      }
    }
    this.edits.length = start;
    this.edits.push(`-F ${name}`);
    rules.length = 0;
    for (const rule of result) {
      this.edits.push(appendLine(name, rule));
      rules.push(rule);
    }
  }

  isReferenced(name: string): boolean {
    return [...this.chains.values()].some(({ rules }) =>
      rules.some(({ text }) => text.includes(name) && targetOf(text) === name),
    );
  }

  /** Deletes a chain that is empty and that nothing jumps to. */
  deleteIfUnused(name: string): void {
    if (this.chains.get(name)?.rules.length !== 0 || isBuiltIn(this.table, name) || this.isReferenced(name)) return;
    this.chains.delete(name);
    this.deletions.push(`-X ${name}`);
  }
}
