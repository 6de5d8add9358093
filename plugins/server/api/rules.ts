// Runs the pure rules of resource kinds against the database.
import { type CloudReader, type FieldRules, memo, type Resource } from "nucleon/internal";
import type { Rows, Table } from "../storage/tables.ts";
import { refuseFaults } from "./faults.ts";
import { typeOf } from "./plugins.ts";
import type { Context } from "./types.ts";

/** Rows as the resources of the model. */
export async function resourcesOf<T extends Table>(context: Context, table: T, rows: Rows[T][]): Promise<Resource[]> {
  const model = rows.length > 0 ? await typeOf(context, table)?.model?.(context, rows) : undefined;
  return rows.map((row) => ({ name: "", source: "server", ...row, ...model?.(row) }) as Resource);
}

async function fetchWhere(context: Context, collection: string, field: string, value?: string): Promise<Resource[]> {
  const table = typeOf(context, collection)?.table;
  return table ? resourcesOf(context, table, await context.db.where(table, field, value ?? null)) : [];
}

/**
 * A rule is synchronous and the database is not. So the rule runs with empty answers to what has not been fetched, that is
 * fetched, and the rule runs again, until a run asks for nothing new. It sees every project's rows, and asks by columns only.
 */
export async function evaluate<T>(context: Context, rule: (cloud: CloudReader) => T): Promise<T> {
  const answers = new Map<string, Resource[]>();
  for (;;) {
    const wanted = new Map<string, Parameters<CloudReader["where"]>>();
    const where = (...question: Parameters<CloudReader["where"]>): Resource[] => {
      const key = JSON.stringify(question);
      if (!answers.has(key)) memo(wanted, key, () => question);
      return answers.get(key) ?? [];
    };
    const lookup: (...question: Parameters<CloudReader["lookup"]>) => Resource | undefined = (collection, id) =>
      id ? where(collection, "id", id)[0] : undefined;
    try {
      const result = rule({ where, lookup } as CloudReader);
      if (wanted.size === 0) return result;
    } catch (error) {
      // A rule may rely on a referenced resource that this run did not have yet.
      if (wanted.size === 0) throw error;
    }
    for (const [key, question] of wanted) answers.set(key, await fetchWhere(context, ...question));
  }
}

/** Refuses a row that breaks one of the rules, unless it did so `before` the request. */
export async function checkRules<T extends Table>(
  context: Context,
  table: T,
  rules: readonly FieldRules[],
  row: Rows[T],
  before?: Rows[T],
): Promise<void> {
  if (!rules.some(({ check }) => check)) return;
  const faultsOf = async (version: Rows[T]) => {
    const [resource] = (await resourcesOf(context, table, [version])) as [Resource];
    return evaluate(context, (cloud) => rules.flatMap((one) => [...(one.check?.(resource, cloud) ?? [])]));
  };
  const faults = await faultsOf(row);
  if (faults.length > 0) refuseFaults(faults, before && (await faultsOf(before)));
}
