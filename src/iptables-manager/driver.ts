import type { Family } from "../addresses/ip.ts";
import { blamed, type Offence } from "../engine/blame.ts";
import { waitingKeys } from "../engine/compared.ts";
import { type PlanContext, READS_AT_ONCE, type Step } from "../engine/plan.ts";
import { idIn } from "../ip-lib/plan-contents.ts";
import { type Change, changeOf } from "../model/change.ts";
import { mapLimited, once, same, unique } from "../util/collections.ts";
import { fingerprint } from "../util/text.ts";
import { namingDispensable } from "./dispensable.ts";
import { type Dump, type DumpedChain, type DumpedTable, hasSameRules, tableLines } from "./dump.ts";
import { type IptablesLib, programsOf, RuleError } from "./iptables-lib.ts";
import { AGENT_WRAPS, BUILT_IN_CHAINS, type ChainObject, TABLES, type Table } from "./objects.ts";
import { ruleSetRecords } from "./records.ts";
import { RuleSetEdit, type RuleSetRecord } from "./rule-set.ts";
import { wrapTarget } from "./rule-text.ts";
import { TableEdit } from "./table-edit.ts";

type Netns = string | undefined;

interface Job {
  key: string;
  record: RuleSetRecord;
  objects: ChainObject[];
  fingerprint: string;
}

interface FamilyEdit {
  family: Family;
  before: Dump;
  tables: TableEdit[];
}

/** Tables commit one by one. Filter is first, since its rules may drop packets that mangle's no longer mark. */
const COMMIT_ORDER = TABLES.toReversed();

/**
 * Whether a rule set is new under a Neutron agent's wrap name. That agent may have left chains in tables that we do not
 * use.
 */
const takesOver = ({ record, objects }: Job): boolean =>
  objects.length > 0 && AGENT_WRAPS.includes(record.wrap) && ["new", ""].includes(record.fingerprint);

const listing = ({ policy, rules }: DumpedChain): string =>
  [...(policy ? [`policy ${policy}`] : []), ...rules.map(({ text }) => text)].join("\n");

const isSameChain = (a: DumpedChain | undefined, b: DumpedChain | undefined): boolean =>
  a && b ? a.policy === b.policy && hasSameRules(a.rules, b.rules) : a === b;

function changesOf(netns: Netns, { family, tables }: FamilyEdit): Change[] {
  return tables.flatMap(({ table, before, chains }) =>
    unique([...before.keys(), ...chains.keys()]).flatMap((name) => {
      const [old, now] = [before.get(name), chains.get(name)];
      return isSameChain(old, now)
        ? []
        : changeOf("chain", idIn(netns, `ipv${family}/${table}/${name}`), old, now, listing);
    }),
  );
}

/** Records how `iptables-save` prints each added rule, by finding it at its known position in a new dump. */
async function learnSpelling(iptables: IptablesLib, netns: Netns, { family, tables }: FamilyEdit): Promise<void> {
  const dump = await iptables.read(netns, family);
  for (const { table, chains } of tables) {
    for (const [name, { rules }] of chains) {
      const live = dump.get(table)?.get(name)?.rules ?? [];
      if (live.length !== rules.length) continue;
      for (const [index, { added }] of rules.entries()) {
        const spelled = live[index]?.text;
        if (!added || spelled === undefined) continue;
        if (spelled === added.written) delete added.spelling[added.written];
        else added.spelling[added.written] = spelled;
      }
    }
  }
}

/** An empty table, for one that was never used and so is missing from the dump. */
const emptyTable = (table: Table): DumpedTable =>
  new Map(BUILT_IN_CHAINS[table].map((name) => [name, { policy: "ACCEPT", rules: [] }]));

/** Rolls back the tables that changed before a failure, since `iptables-restore` is atomic for one table only. */
async function rollBack(iptables: IptablesLib, netns: Netns, { family, before, tables }: FamilyEdit): Promise<void> {
  const now = await iptables.read(netns, family);
  const content = (dump: Dump, table: string): unknown =>
    [...(dump.get(table) ?? [])].map(([name, chain]) => [name, listing(chain)]);
  const changed = tables.filter(({ table }) => !same(content(now, table), content(before, table)));
  if (changed.length > 0)
    await iptables.restore(
      netns,
      family,
      changed.flatMap(({ table }) => tableLines(table, before.get(table) ?? emptyTable(table))),
      "replace",
    );
}

const objectsBehind = (netns: Netns, rules: () => readonly string[]): Offence => {
  const asked = once(() => new Set(rules()));
  return (object) =>
    object.kind === "chain" &&
    object.netns === netns &&
    object.rules.some((rule) => asked().has(wrapTarget(rule, object.wrap)));
};

const addedRules = ({ tables }: FamilyEdit): string[] =>
  tables.flatMap(({ chains }) =>
    [...chains.values()].flatMap(({ rules }) => rules.flatMap(({ added }) => added?.written ?? [])),
  );

async function commit(iptables: IptablesLib, netns: Netns, edits: readonly FamilyEdit[]): Promise<void> {
  for (const [index, { family, tables }] of edits.entries()) {
    try {
      await iptables.restore(
        netns,
        family,
        tables.flatMap(({ lines }) => lines),
        "edit",
      );
    } catch (error) {
      for (const edit of edits.slice(0, index + 1)) await rollBack(iptables, netns, edit);
      throw error instanceof RuleError
        ? blamed(
            error,
            objectsBehind(netns, () => [error.rule]),
          )
        : error;
    }
  }
  for (const edit of edits) await learnSpelling(iptables, netns, edit);
}

function forgetUnusedSpellings({ record }: Job, sets: readonly { job: Job; edit: RuleSetEdit }[]): void {
  for (const [family, spelling] of Object.entries(record.spelling)) {
    const used = new Set(
      sets
        .filter(({ job, edit }) => job.record === record && edit.key.startsWith(family))
        .flatMap(({ edit }) => edit.written),
    );
    for (const written of Object.keys(spelling)) if (!used.has(written)) delete spelling[written];
  }
}

/** All rule sets of one namespace share one `iptables-restore` for each family. */
async function planNamespace(
  context: PlanContext,
  netns: Netns,
  jobs: readonly Job[],
  namespaceRecords: readonly RuleSetRecord[],
): Promise<Step[]> {
  const {
    host: { iptables },
    desired,
    ledger,
    notes,
  } = context;
  const others = {
    records: namespaceRecords,
    policies: desired.inside(netns, "chain").filter(({ policy }) => policy),
  };
  const isNew = notes.newNamespaces.has(netns ?? "");
  const edits: FamilyEdit[] = [];
  const sets: { job: Job; edit: RuleSetEdit }[] = [];
  for (const family of [4, 6] as const) {
    const concerns = (job: Job, table: string): ChainObject[] | undefined => {
      const objects = job.objects.filter((object) => object.family === family && object.table === table);
      const isDue = objects.length > 0 || job.record.tables[`${family}/${table}`] || (!isNew && takesOver(job));
      return isDue ? objects : undefined;
    };
    const touched = COMMIT_ORDER.filter((table) => jobs.some((job) => concerns(job, table)));
    if (touched.length === 0) continue;
    const before: Dump = isNew ? new Map() : await iptables.read(netns, family);
    const tables = touched.map((table) => new TableEdit(table, before.get(table)));
    for (const table of tables) {
      for (const job of jobs) {
        const objects = concerns(job, table.table);
        if (!objects) continue;
        const edit = new RuleSetEdit(table, family, job.record, job.record.fingerprint === "", others);
        edit.apply(objects, job.objects.length > 0);
        sets.push({ job, edit });
      }
    }
    const changing = tables.filter(({ isChanged }) => isChanged);
    if (changing.length > 0) edits.push({ family, before, tables: changing });
  }

  // A spelling falls out of use only when a set that had some gets other rules.
  const mayHaveUnused = new Set(jobs.filter((job) => ![job.fingerprint, "new"].includes(job.record.fingerprint)));
  const updateRecords = (): void => {
    for (const { job, edit } of sets) {
      if (Object.keys(edit.after).length > 0) job.record.tables[edit.key] = edit.after;
      else delete job.record.tables[edit.key];
    }
    for (const job of jobs) {
      if (mayHaveUnused.has(job)) forgetUnusedSpellings(job, sets);
      job.record.fingerprint = job.fingerprint;
      if (job.objects.length === 0) delete ruleSetRecords(ledger)[job.key];
    }
  };
  if (edits.length === 0) {
    updateRecords();
    return [];
  }
  for (const { job, edit } of sets) job.record.tables[edit.key] = edit.interim;
  for (const job of jobs) job.record.fingerprint = "";

  // Validate users' rules with `--test` under --check, or when several tables change. A single table commits
  // atomically.
  if (context.scope.only && (context.checking || edits.flatMap(({ tables }) => tables).length > 1)) {
    for (const { family, tables } of edits)
      await iptables.restore(
        netns,
        family,
        tables.flatMap(({ lines }) => lines),
        "test",
      );
  }
  // Remove a host rule set late, so that it filters its ports until the flows that replace it are installed.
  const isLeavingHost = netns === undefined && jobs.every(({ objects }) => objects.length === 0);
  return [
    {
      phase: isLeavingHost ? "prune inside" : isNew ? "links" : "filters",
      netns,
      changes: edits.flatMap((edit) => changesOf(netns, edit)),
      askedBy: objectsBehind(netns, () => edits.flatMap(addedRules)),
      needs: edits.flatMap(({ family }) => programsOf(family)),
      run: async () => {
        await commit(iptables, netns, edits).catch((error: unknown) => {
          throw namingDispensable(error, desired, netns, edits.flatMap(addedRules));
        });
        updateRecords();
      },
    },
  ];
}

const keyOf = ({ netns, wrap }: ChainObject): string => idIn(netns, wrap);

/** The chains to compare, and the keys of the records that may have none. With a delta, those of the places that it concerns. */
function chainsToCompare(context: PlanContext): { chains: readonly ChainObject[]; recorded: string[] } {
  const { desired, delta, facts, ledger, scope } = context;
  const records = ruleSetRecords(ledger);
  if (!delta) return { chains: desired.all("chain"), recorded: Object.keys(records) };
  const places = new Set([
    ...delta.changed("chain").map(({ netns }) => netns),
    ...delta.namespaces,
    ...delta.hostChanges(facts).namespaces,
    ...scope.namespaces,
    ...waitingKeys(context, "chain"),
  ]);
  return {
    chains: [...places].flatMap((netns) => desired.inside(netns, "chain")),
    recorded: unique(delta.removed("chain").map(keyOf)).filter((key) => key in records),
  };
}

export async function planIptables(context: PlanContext): Promise<Step[]> {
  const { desired, ledger, scope, facts } = context;
  const records = ruleSetRecords(ledger);
  const { chains, recorded } = chainsToCompare(context);
  const wanted = Map.groupBy(chains, keyOf);
  const keys = unique([...wanted.keys(), ...recorded]);
  const awaited = waitingKeys(context, "chain");
  awaited.clear();
  const jobs: Job[] = [];
  for (const key of keys) {
    const objects = wanted.get(key) ?? [];
    const { netns, wrap, owner } = (objects[0] ?? records[key]) as RuleSetRecord;
    if ((scope.only && !scope.owners.has(owner)) || scope.failed.has(netns ?? "")) continue;
    const isOurs = netns !== undefined && desired.hasNamespace(netns);
    const isGoing = !scope.only && netns !== undefined && !isOurs && netns in ledger.section("namespaces");
    if (isGoing || (netns !== undefined && !isOurs && !facts.namespaces.get(netns))) {
      if (objects.length > 0) {
        context.warn(`${owner} waits for the namespace ${netns}, which does not exist`);
        awaited.add(netns);
      }
      delete records[key];
      continue;
    }
    const print = fingerprint(objects);
    if (
      !scope.everything &&
      !scope.owners.has(owner) &&
      !scope.namespaces.has(netns ?? "") &&
      records[key]?.fingerprint === print
    )
      continue;
    if (context.notes.newNamespaces.has(netns ?? "")) delete records[key];
    records[key] ??= { netns, wrap, owner, fingerprint: "new", tables: {}, spelling: {} };
    records[key].owner = owner;
    jobs.push({ key, record: records[key], objects, fingerprint: print });
  }
  const byNamespace = [...Map.groupBy(jobs, ({ record }) => record.netns)];
  const recordsAt = Map.groupBy(
    keys.flatMap((key) => records[key] ?? []),
    ({ netns }) => netns,
  );
  const plan = ([netns, list]: [Netns, Job[]]): Promise<Step[]> =>
    planNamespace(context, netns, list, recordsAt.get(netns) ?? []);
  return (await mapLimited(byNamespace, READS_AT_ONCE, plan)).flat();
}
