import { same } from "../util/collections.ts";

// A row is seen as flat fields: `fail_mode` for a column, and `external_ids:iface-id` for one key of a map.

export const DATABASE = "Open_vSwitch";

export type FieldValue = string | number | boolean | string[] | number[];
export type Fields = Record<string, FieldValue | undefined>;
export type Operation = Record<string, unknown>;

/** Columns in the notation of RFC 7047. */
export type WireRow = Record<string, unknown>;

export interface Row {
  uuid: string;
  fields: Fields;
}

/** The ownership mark: whether we created a row or adopted it. */
export const MARK = "external_ids:nucleon";
/** Lists the fields that we set, each with the value that it had before. */
const BEFORE = "external_ids:nucleon-before";

export type Ownership = "created" | "adopted";

export const ownershipOf = (row: Row | undefined): Ownership | undefined => row?.fields[MARK] as Ownership | undefined;

const LIST_COLUMNS = new Set(["protocols", "ports", "interfaces", "controller", "trunks", "flood_vlans"]);

/** Columns that cannot be empty, with the value that stands for unset. */
const BLANKS: Fields = {
  type: "",
  datapath_type: "",
  mcast_snooping_enable: false,
  ingress_policing_rate: 0,
  ingress_policing_burst: 0,
};

const atom = (value: unknown): string | number | boolean =>
  (Array.isArray(value) ? value[1] : value) as string | number | boolean;

/**
 * The row after a difference of `update2`: it toggles the members of a set and the pairs of a map, and replaces any other
 * value. A whole row is its own difference from an empty one.
 */
export function modifiedRow(row: Row, difference: WireRow): Row {
  const fields = { ...row.fields };
  const put = (field: string, value: FieldValue | undefined): void => {
    if (value !== undefined && value !== BLANKS[field]) fields[field] = value;
    else if (field in fields) delete fields[field];
  };
  for (const [column, value] of Object.entries(difference)) {
    const [form, content] = Array.isArray(value) ? value : [];
    if (form === "map") {
      for (const [key, item] of content as [string, string][])
        put(`${column}:${key}`, fields[`${column}:${key}`] === item ? undefined : item);
    } else if (column !== "_uuid") {
      const items = form === "set" ? (content as unknown[]).map(atom) : [atom(value)];
      put(column, LIST_COLUMNS.has(column) ? toggled(fields[column], items) : items[0]);
    }
  }
  return { uuid: row.uuid, fields };
}

function toggled(list: FieldValue | undefined, items: unknown[]): FieldValue | undefined {
  const members = list ? [...new Set(list as unknown[]).symmetricDifference(new Set(items))] : items;
  return members.length > 0 ? (members.sort() as FieldValue) : undefined;
}

export const uuidOf = (raw: WireRow): string => String(atom(raw._uuid));

export const decodeRow = (raw: WireRow): Row => modifiedRow({ uuid: uuidOf(raw), fields: {} }, raw);

export const prefixed = (column: string, map: Record<string, string> = {}): Fields =>
  Object.fromEntries(Object.entries(map).map(([key, value]) => [`${column}:${key}`, value]));

function recordOf(row: Row | undefined): Record<string, FieldValue | null> {
  try {
    return JSON.parse(String(row?.fields[BEFORE] ?? "{}"));
  } catch {
    return {};
  }
}

/** Those of `fields` that the row has, or had before we cleared them, each as a field to leave unset. */
export const cleared = (row: Row | undefined, fields: readonly string[]): Fields =>
  Object.fromEntries(
    fields
      .filter((field) => row?.fields[field] !== undefined || field in recordOf(row))
      .map((field) => [field, undefined]),
  );

/**
 * The fields to write so that a row has the `wanted` ones. A field that was ours and no longer is gets its old value
 * back; with no `wanted` at all, the row is released. The record lives in the row, so it changes in the same transaction.
 */
export function editsFor(row: Row | undefined, wanted: Fields | undefined, ownership?: Ownership): Fields {
  const recorded = recordOf(row);
  const mark = ownership ?? ownershipOf(row) ?? (row ? "adopted" : "created");
  const before = (field: string): FieldValue | null =>
    (field in recorded ? recorded[field] : mark === "adopted" ? row?.fields[field] : null) ?? null;
  const target: Fields = {
    ...Object.fromEntries(Object.entries(recorded).map(([field, value]) => [field, value ?? undefined])),
    ...wanted,
    [MARK]: wanted && mark,
    [BEFORE]:
      wanted &&
      JSON.stringify(
        Object.fromEntries(
          Object.keys(wanted)
            .sort()
            .map((field) => [field, before(field)]),
        ),
      ),
  };
  return Object.fromEntries(Object.entries(target).filter(([field, value]) => !same(value, row?.fields[field])));
}

/** For a diff: the edited fields with their values in `source`. */
export const describeFields = (edits: Fields, source: Fields): string =>
  Object.keys(edits)
    .filter((field) => field !== BEFORE && source[field] !== undefined)
    .map((field) => `${field}=${source[field]}`)
    .join(" ");

const encode = (column: string, value: FieldValue | undefined): unknown =>
  Array.isArray(value) ? ["set", value] : (value ?? BLANKS[column] ?? ["set", []]);

function split(edits: Fields): {
  columns: Record<string, unknown>;
  maps: Map<string, [string, FieldValue | undefined][]>;
} {
  const columns: Record<string, unknown> = {};
  const maps = new Map<string, [string, FieldValue | undefined][]>();
  for (const [field, value] of Object.entries(edits)) {
    const colon = field.indexOf(":");
    if (colon < 0) columns[field] = encode(field, value);
    else maps.set(field.slice(0, colon), [...(maps.get(field.slice(0, colon)) ?? []), [field.slice(colon + 1), value]]);
  }
  return { columns, maps };
}

export const byUuid = (uuid: string): unknown[] => [["_uuid", "==", ["uuid", uuid]]];

export const onBridge = (bridge: string, mutation: "insert" | "delete", port: unknown): Operation => ({
  op: "mutate",
  table: "Bridge",
  where: [["name", "==", bridge]],
  mutations: [["ports", mutation, port]],
});

export function insertRow(
  table: string,
  uuidName: string,
  edits: Fields,
  raw: Record<string, unknown> = {},
): Operation {
  const { columns, maps } = split(edits);
  const row = {
    ...columns,
    ...Object.fromEntries([...maps].map(([column, pairs]) => [column, ["map", pairs]])),
    ...raw,
  };
  return { op: "insert", table, "uuid-name": uuidName, row };
}

/** Maps are changed key by key, so that other programs' keys stay. */
export function updateRow(table: string, { uuid }: Row, edits: Fields, raw: Record<string, unknown> = {}): Operation[] {
  const { columns, maps } = split(edits);
  const row = { ...columns, ...raw };
  const mutations = [...maps].flatMap(([column, pairs]) => [
    [column, "delete", ["set", pairs.map(([key]) => key)]],
    [column, "insert", ["map", pairs.filter(([, value]) => value !== undefined)]],
  ]);
  return [
    ...(Object.keys(row).length > 0 ? [{ op: "update", table, where: byUuid(uuid), row }] : []),
    ...(mutations.length > 0 ? [{ op: "mutate", table, where: byUuid(uuid), mutations }] : []),
  ];
}
