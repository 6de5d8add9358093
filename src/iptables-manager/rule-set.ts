import type { Family } from "../addresses/ip.ts";
import { unique } from "../util/collections.ts";
import { JUNCTIONS, layOut, type WantedChain } from "./layout.ts";
import { AGENT_WRAPS, BUILT_IN_CHAINS, type ChainObject, isBuiltIn, type RuleSetId, type Table } from "./objects.ts";
import type { EditedRule, TableEdit } from "./table-edit.ts";

/** What a rule set did to one chain. */
interface ChainRecord {
  /** The chain is shared: these rules, as written, are the set's part of it. */
  rules?: string[];
  /** Those of them that were there before. */
  found?: string[];
  /** The shared chain did not exist before. */
  made?: boolean;
  policyBefore?: string;
}

/** What the ledger keeps of a rule set. */
export interface RuleSetRecord extends RuleSetId {
  /** Of the description that was last applied whole; empty while that is in doubt. */
  fingerprint: string;
  /** By `family/table`, then by chain. */
  tables: Record<string, Record<string, ChainRecord>>;
  /** By family: how `iptables-save` spells each rule that it does not print as it was written. */
  spelling: Record<string, Record<string, string>>;
}

/** Says yes once for each time that a rule is in the list. */
function taker(rules: readonly string[]): (rule: string) => boolean {
  const copies = Map.groupBy(rules, (rule) => rule);
  return (rule) => copies.get(rule)?.pop() !== undefined;
}

/** The rules of `all` that remain after taking one away for each of `taken`. */
function minus(all: readonly string[], taken: readonly string[]): string[] {
  const isTaken = taker(taken);
  return all.filter((rule) => !isTaken(rule));
}

/** The rules that a set itself put into a shared chain. */
const addedBy = ({ rules = [], found = [] }: ChainRecord = {}): string[] => minus(rules, found);

const isJunctionJump = (chain: string, table: Table, rule: string): boolean =>
  isBuiltIn(table, chain) && JUNCTIONS.some((name) => rule === `-j ${name}`);

/** The other rule sets of the namespace, which may set the same policies. */
export interface Neighbours {
  records: readonly RuleSetRecord[];
  policies: readonly ChainObject[];
}

/** Works one table of one rule set into an edit. */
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
    private readonly neighbours: Neighbours,
  ) {
    this.before = record.tables[this.key] ?? {};
    record.spelling[family] ??= {};
    this.spelling = record.spelling[family];
  }

  get key(): string {
    return `${this.family}/${this.edit.table}`;
  }

  /** The records to hold while the edit is under way: all that was ours, and all that will be. */
  get meanwhile(): Record<string, ChainRecord> {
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
    // Under one of Neutron's wrap names, what its agents left is ours to clear away.
    const inherited =
      AGENT_WRAPS.includes(record.wrap) && isWanted
        ? [...existing].filter((name) => name.startsWith(`${record.wrap}-`))
        : [];
    const released = unique([...Object.keys(this.before), ...inherited]).filter((name) => !layout.has(name));
    for (const name of released) this.release(name);
    if (released.length > 0) this.dropIdleJunctions(layout);
    for (const name of released) if (!this.before[name]?.rules || this.before[name].made) edit.deleteIfUnused(name);
  }

  /** After an interruption, the spelling of what went in is unknown. In a chain that we made, all of it counts as ours. */
  private isAllOurs(name: string, made: boolean | undefined, ours: readonly string[]): boolean {
    if (!made || JUNCTIONS.includes(name)) return false;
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
    const [isOurs, isOthers] = [taker(ours), taker(minus(live, ours))];
    const found = rules.filter(
      (rule) => !isOwnJump(rule) && !isOurs(this.spelled(rule)) && isOthers(this.spelled(rule)),
    );

    const isAllOurs = this.isAllOurs(name, made, ours);
    if (isAllOurs) edit.replace(name, rules.map(this.toRule));
    else {
      edit.remove(
        name,
        minus(ours, rules.map(this.spelled)).filter((rule) => !isJunctionJump(name, edit.table, rule)),
      );
      edit.include(name, rules.map(this.toRule));
    }

    const policyBefore = policy && this.originalPolicy(name);
    if (policy) edit.setPolicy(name, policy);
    else this.restorePolicy(name);
    this.after[name] = { rules, found: isAllOurs ? [] : found, made, policyBefore };
  }

  /** The policy from before any rule set gave one. */
  private originalPolicy(name: string): string {
    const recorded = [this.record, ...this.neighbours.records].map(
      ({ tables }) => tables[this.key]?.[name]?.policyBefore,
    );
    return recorded.find(Boolean) ?? this.edit.before.get(name)?.policy ?? "ACCEPT";
  }

  /** It goes back with the last rule set that gave one. */
  private restorePolicy(name: string): void {
    const { edit, family } = this;
    const policyBefore = this.before[name]?.policyBefore;
    const isHeld = this.neighbours.policies.some(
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
      .filter((rule) => !isJunctionJump(name, edit.table, rule))
      .map(this.spelled);
    if (!rules || this.isAllOurs(name, made, ours)) edit.replace(name, []);
    else edit.remove(name, ours);
  }

  /** The jumps to a junction serve every wrap name, so they go only with its last user. */
  private dropIdleJunctions(layout: ReadonlyMap<string, WantedChain>): void {
    const { edit } = this;
    for (const junction of JUNCTIONS) {
      if (layout.has(junction) || !this.before[junction] || edit.chains.get(junction)?.rules.length !== 0) continue;
      for (const name of BUILT_IN_CHAINS[edit.table]) edit.remove(name, [`-j ${junction}`]);
      edit.deleteIfUnused(junction);
    }
  }
}
