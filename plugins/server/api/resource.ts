import { sql } from "kysely";
import { quote } from "nucleon/internal";
import type { Rows, Standard, Table } from "../storage/tables.ts";
import { allOf, anyOf, type Condition, is, timestamp } from "../storage/transaction.ts";
import type { Attributes } from "./attributes.ts";
import { isAdmin, owns } from "./context.ts";
import { forbidden, notFound } from "./errors.ts";
import { attributesOf, hooksOf } from "./plugins.ts";
import type { Context, Lookup, ResourceType, View } from "./types.ts";

export const resource = <T extends Table, A extends Attributes>(type: ResourceType<T, A>): ResourceType<T, A> => type;

export const pluralOf = ({ path }: ResourceType): string => (path.split("/").at(-1) as string).replaceAll("-", "_");
export const nounOf = ({ singular }: Lookup): string =>
  singular.replace("floatingip", "floating IP").replaceAll("_", " ");

export function newStandard(
  project_id: string,
  description: string | null = "",
  id: string = crypto.randomUUID(),
): Standard {
  const now = timestamp();
  return { id, project_id, description, tags: [], created_at: now, updated_at: now, revision_number: 1 };
}

export const pick = <V extends object, K extends keyof V>(values: V, ...names: K[]): Pick<V, K> =>
  Object.fromEntries(names.map((name) => [name, values[name]])) as Pick<V, K>;

export function visible(context: Context, { alsoVisible }: Lookup): Condition {
  if (isAdmin(context)) return sql`true`;
  if (alsoVisible === "never") return sql`false`;
  return anyOf([is("project_id", context.caller.project_id), ...(alsoVisible ? [alsoVisible(context)] : [])]);
}

/** Finds a row by id. One that the caller may not see gets the same 404 as one that does not exist. */
export async function lookUp<T extends Table>(
  context: Context,
  lookup: Lookup<T>,
  id: string,
  ...conditions: Condition[]
): Promise<Rows[T]> {
  const row = await context.db.first(lookup.table, allOf([is("id", id), visible(context, lookup), ...conditions]));
  if (!row) throw notFound(lookup.missing, `There is no ${nounOf(lookup)} ${quote(id)}.`);
  return row;
}

export async function lookUpOwn<T extends Table>(
  context: Context,
  lookup: Lookup<T>,
  id: string,
  ...conditions: Condition[]
): Promise<Rows[T]> {
  const row = await lookUp(context, lookup, id, ...conditions);
  if (!owns(context, row)) throw forbidden(`The ${nounOf(lookup)} ${id} belongs to another project.`);
  return row;
}

/** The rows as this caller sees them. */
export async function present<T extends Table>(
  context: Context,
  type: Pick<ResourceType<T>, "table" | "attributes" | "compute">,
  rows: NoInfer<Rows[T]>[],
  fields: readonly string[] = [],
): Promise<View[]> {
  const shown = Object.entries(attributesOf(context, type)).filter(
    ([name, { hidden, admin }]) =>
      !hidden && (admin !== "see" || isAdmin(context)) && (fields.length === 0 || fields.includes(name)),
  );
  if (rows.length === 0) return [];
  const parts = [type, ...hooksOf(context.plugins, type.table)] as Pick<ResourceType<T>, "compute">[];
  const computations = await Array.fromAsync(parts, (part) => part.compute?.(context, rows));
  return rows.map((row) => {
    const all: View = { ...row, tenant_id: (row as Partial<Standard>).project_id };
    for (const compute of computations) Object.assign(all, compute?.(row));
    return Object.fromEntries(shown.map(([name, { constant }]) => [name, name in all ? all[name] : constant]));
  });
}

export const presentOne = async <T extends Table>(
  context: Context,
  type: Pick<ResourceType<T>, "table" | "attributes" | "compute">,
  row: NoInfer<Rows[T]>,
  fields?: readonly string[],
): Promise<View> => (await present(context, type, [row], fields))[0] as View;
