import { sql } from "kysely";
import { quote } from "nucleon/internal";
import type { Limited } from "../options.ts";
import type { Rows, Standard, Table } from "../storage/tables.ts";
import { allOf, anyOf, type Condition, is, timestamp } from "../storage/transaction.ts";
import { type Attributes, enabled, type Values } from "./attributes.ts";
import { type Context, isAdmin, owns } from "./context.ts";
import { forbidden, notFound } from "./errors.ts";

export type View = Record<string, unknown>;

/** What it takes to look a resource up on a caller's behalf. */
export interface Kind<T extends Table = Table> {
  table: T;
  singular: string;
  /** The `NeutronError` type of its 404. */
  missing: string;
  /** Which rows a member sees beside the project's own. `never`: not even those. */
  alsoVisible?: "never" | ((context: Context) => Condition);
}

/** Written as a method, so that one list can hold every kind of resource. */
type Computation<Row> = { of(row: Row): View }["of"];

/** A resource's declaration. Its routes, validation, filters and access rules follow from it. */
export interface ResourceType<T extends Table = Table, A extends Attributes = Attributes> extends Kind<T> {
  /** Below /v2.0. Its last part names the list, and a parameter in it is a column that ties a row to its `parent`. */
  path: string;
  parent?: Kind;
  attributes: A;
  quota?: Limited;
  /** Members can at most read it. */
  adminWrites?: true;
  /** Filters beyond the plain columns. */
  filters?: Record<string, (context: Context, values: string[]) => Condition>;
  /** Runs before each listing, and may write. */
  beforeList?(context: Context): Promise<unknown>;
  /** Fetches what the computed attributes of these rows need. */
  compute?(context: Context, rows: Rows[T][]): Promise<Computation<Rows[T]>>;
  create?(context: Context, values: Values<A>, standard: Standard): Promise<Rows[T]>;
  update?(context: Context, row: Rows[T], values: Partial<Values<A>>): Promise<unknown>;
  /** Who may delete it, if not its project alone. */
  mayRemove?(context: Context, row: Rows[T]): Promise<boolean>;
  remove(context: Context, row: Rows[T]): Promise<void>;
}

export const resource = <T extends Table, A extends Attributes>(type: ResourceType<T, A>): ResourceType<T, A> => type;

export const pluralOf = ({ path }: ResourceType): string => (path.split("/").at(-1) as string).replaceAll("-", "_");
export const nounOf = ({ singular }: Kind): string =>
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

export function visible(context: Context, { alsoVisible }: Kind): Condition {
  if (isAdmin(context)) return sql`true`;
  if (alsoVisible === "never") return sql`false`;
  return anyOf([is("project_id", context.caller.project_id), ...(alsoVisible ? [alsoVisible(context)] : [])]);
}

/** What the caller may not see is as absent as what does not exist. */
export async function lookUp<T extends Table>(
  context: Context,
  kind: Kind<T>,
  id: string,
  ...conditions: Condition[]
): Promise<Rows[T]> {
  const row = await context.db.first(kind.table, allOf([is("id", id), visible(context, kind), ...conditions]));
  if (!row) throw notFound(kind.missing, `There is no ${nounOf(kind)} ${quote(id)}.`);
  return row;
}

export async function lookUpOwn<T extends Table>(
  context: Context,
  kind: Kind<T>,
  id: string,
  ...conditions: Condition[]
): Promise<Rows[T]> {
  const row = await lookUp(context, kind, id, ...conditions);
  if (!owns(context, row)) throw forbidden(`The ${nounOf(kind)} ${id} belongs to another project.`);
  return row;
}

/** The rows as this caller sees them. */
export async function present<T extends Table>(
  context: Context,
  type: Pick<ResourceType<T>, "table" | "attributes" | "compute">,
  rows: NoInfer<Rows[T]>[],
  fields: readonly string[] = [],
): Promise<View[]> {
  const shown = Object.entries(enabled(context.config, type.attributes)).filter(
    ([name, { hidden, admin }]) =>
      !hidden && (admin !== "see" || isAdmin(context)) && (fields.length === 0 || fields.includes(name)),
  );
  const compute = rows.length > 0 ? await type.compute?.(context, rows) : undefined;
  return rows.map((row) => {
    const all: View = { ...row, tenant_id: (row as Partial<Standard>).project_id, ...compute?.(row) };
    return Object.fromEntries(shown.map(([name, { constant }]) => [name, name in all ? all[name] : constant]));
  });
}

export const presentOne = async <T extends Table>(
  context: Context,
  type: Pick<ResourceType<T>, "table" | "attributes" | "compute">,
  row: NoInfer<Rows[T]>,
  fields?: readonly string[],
): Promise<View> => (await present(context, type, [row], fields))[0] as View;
