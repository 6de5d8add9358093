import type { Family } from "../addresses/ip.ts";
import { unique } from "../util/collections.ts";
import { layOut, SHARED_TOP_CHAINS, type WantedChain } from "./layout.ts";
import { AGENT_WRAPS, BUILT_IN_CHAINS, type ChainObject, isBuiltIn, type RuleSetId, type Table } from "./objects.ts";
import type { EditedRule, TableEdit } from "./table-edit.ts";

/** What a rule set did to one chain. */
interface ChainRecord {
  /** The chain is shared: these rules, as written, are the set's part of it. */
  rules?: string[];
  /** Those of them that existed before us. */
  found?: string[];
  /** The shared chain did not exist before. */
  made?: boolean;
  policyBefore?: string;
}

/** What the ledger keeps of a rule set. */
export interface RuleSetRecord extends RuleSetId {
  /** The fingerprint of the objects last applied in full; empty while an edit is unfinished. */
  fingerprint: string;
  /** By `family/table`, then by chain. */
  tables: Record<string, Record<string, ChainRecord>>;
  /** By family: how `iptables-save` spells each rule that it does not print as it was written. */
  spelling: Record<string, Record<string, string>>;
}

/** A multiset test: true once for each copy of a rule in the list. */
function multisetOf(rules: readonly string[]): (rule: string) => boolean {
  const copies = Map.groupBy(rules, (rule) => rule);
  return (rule) => copies.get(rule)?.pop() !== undefined;
}

/** The multiset difference of `all` and `taken`. */
function minus(all: readonly string[], taken: readonly string[]): string[] {
  const isTaken = multisetOf(taken);
  return all.filter((rule) => !isTaken(rule));
}

/** The rules that a set itself put into a shared chain. */
const addedBy = ({ rules = [], found = [] }: ChainRecord = {}): string[] => minus(rules, found);

const isTopChainJump = (chain: string, table: Table, rule: string): boolean =>
  isBuiltIn(table, chain) && SHARED_TOP_CHAINS.some((name) => rule === `-j ${name}`);

/** The other rule sets of the namespace, which may set the same policies. */
export interface OtherRuleSets {
  records: readonly RuleSetRecord[];
  policies: readonly ChainObject[];
}

/** Applies one table of one rule set to a `TableEdit`. */
export class RuleSetEdit {
  /** The records as they will be once the edit is made. */
  readonly after: Record<string, ChainRecord> = {};
  /** Every rule that the set wants in this table. */
  written: string[] = [];
  private readonly before: Record<string, ChainRecord>;
  private readonly spelling: Record<string, string>;

  constructor(
    private readonly edit: TableEdit,
    private readonly family: Family,
    private readonly record: RuleSetRecord,
    private readonly interrupted: boolean,
    private readonly others: OtherRuleSets,
  ) {
    this.before = record.tables[this.key] ?? {};
    record.spelling[family] ??= {};
    this.spelling = record.spelling[family];
  }

  get key(): string {
    return `${this.family}/${this.edit.table}`;
  }

  /** The records to store while the edit is under way: the union of those before and after. */
  get interim(): Record<string, ChainRecord> {
    const merged = { ...this.before };
    for (const [name, after] of Object.entries(this.after)) {
      const before = this.before[name];
      merged[name] = { ...after, policyBefore: before?.policyBefore ?? after.policyBefore };
      if (after.rules) merged[name].rules = [...after.rules, ...minus(addedBy(before), after.rules)];
    }
    return merged;
  }

  private spelled = (written: string): string =>
    Object.hasOwn(this.spelling, written) ? (this.spelling[written] as string) : written;

  private toRule = (written: string): EditedRule => ({
    text: this.spelled(written),
    added: { written, spelling: this.spelling },
  });

  /** `isWanted` says that the set has chains, if only in other tables. */
  apply(objects: readonly ChainObject[], isWanted: boolean): void {
    const { edit, record } = this;
    const layout = objects.length > 0 ? layOut(edit.table, record.wrap, objects) : new Map<string, WantedChain>();
    this.written = [...layout.values()].flatMap(({ rules }) => rules);
    const existing = new Set(edit.chains.keys());
    for (const [name, wanted] of layout) {
      if (wanted.shared) this.applyShared(name, wanted, existing.has(name) || isBuiltIn(edit.table, name));
      else {
        edit.replace(name, wanted.rules.map(this.toRule));
        this.after[name] = {};
      }
    }
    // Under one of Neutron's wrap names, also remove the chains that its agent left.
    const inherited =
      AGENT_WRAPS.includes(record.wrap) && isWanted
        ? [...existing].filter((name) => name.startsWith(`${record.wrap}-`))
        : [];
    const released = unique([...Object.keys(this.before), ...inherited]).filter((name) => !layout.has(name));
    for (const name of released) this.release(name);
    if (released.length > 0) this.dropUnusedTopChains(layout);
    for (const name of released) if (!this.before[name]?.rules || this.before[name].made) edit.deleteIfUnused(name);
  }

  /**
   * Whether a shared chain that we created holds only our rules. Assumed after an interruption, when their normalized
   * form is unknown.
   */
  private isAllOurs(name: string, made: boolean | undefined, ours: readonly string[]): boolean {
    if (!made || SHARED_TOP_CHAINS.includes(name)) return false;
    return (
      this.interrupted ||
      minus(
        this.edit.rulesOf(name).map(({ text }) => text),
        ours,
      ).length === 0
    );
  }

  private applyShared(name: string, { rules, policy }: WantedChain, existed: boolean): void {
    const { edit } = this;
    const before = this.before[name];
    const made = before?.made ?? !existed;
    const live = edit.rulesOf(name).map(({ text }) => text);
    const ours = addedBy(before).map(this.spelled);
    const isOwnJump = (rule: string): boolean => rule.startsWith(`-j ${this.record.wrap}-`);
    const [isOurs, isOthers] = [multisetOf(ours), multisetOf(minus(live, ours))];
    const found = rules.filter(
      (rule) => !isOwnJump(rule) && !isOurs(this.spelled(rule)) && isOthers(this.spelled(rule)),
    );

    const isAllOurs = this.isAllOurs(name, made, ours);
    if (isAllOurs) edit.replace(name, rules.map(this.toRule));
    else {
      edit.remove(
        name,
        minus(ours, rules.map(this.spelled)).filter((rule) => !isTopChainJump(name, edit.table, rule)),
      );
      edit.include(name, rules.map(this.toRule));
    }

    const policyBefore = policy && this.originalPolicy(name);
    if (policy) edit.setPolicy(name, policy);
    else this.restorePolicy(name);
    this.after[name] = { rules, found: isAllOurs ? [] : found, made, policyBefore };
  }

  /** The chain's policy before any rule set changed it. */
  private originalPolicy(name: string): string {
    const recorded = [this.record, ...this.others.records].map(({ tables }) => tables[this.key]?.[name]?.policyBefore);
    return recorded.find(Boolean) ?? this.edit.before.get(name)?.policy ?? "ACCEPT";
  }

  /** Restores the original policy, once no rule set sets one. */
  private restorePolicy(name: string): void {
    const { edit, family } = this;
    const policyBefore = this.before[name]?.policyBefore;
    const isHeld = this.others.policies.some(
      (one) => one.family === family && one.table === edit.table && one.name === name,
    );
    if (policyBefore && !isHeld) edit.setPolicy(name, policyBefore);
  }

  private release(name: string): void {
    const { edit } = this;
    const { rules, made } = this.before[name] ?? {};
    this.restorePolicy(name);
    if (!edit.chains.has(name)) return;
    const ours = addedBy(this.before[name])
      .filter((rule) => !isTopChainJump(name, edit.table, rule))
      .map(this.spelled);
    if (!rules || this.isAllOurs(name, made, ours)) edit.replace(name, []);
    else edit.remove(name, ours);
  }

  /** Removes a shared chain of Neutron's, and the jumps to it, once no wrap name uses it. */
  private dropUnusedTopChains(layout: ReadonlyMap<string, WantedChain>): void {
    const { edit } = this;
    for (const topChain of SHARED_TOP_CHAINS) {
      if (layout.has(topChain) || !this.before[topChain] || edit.chains.get(topChain)?.rules.length !== 0) continue;
      for (const name of BUILT_IN_CHAINS[edit.table]) edit.remove(name, [`-j ${topChain}`]);
      edit.deleteIfUnused(topChain);
    }
  }
}
