import { unsupported } from "./refusal.ts";

/** A row in OVSDB's own notation (RFC 7047): a column is an atom, `["set", […]]` or `["map", […]]`. */
export type Row = Record<string, unknown> & { _uuid: ["uuid", string]; name?: string };

/** The column by which each table holds the rows of another. A row that nothing holds is deleted. */
const HOLDERS = [
  ["Open_vSwitch", "bridges", "Bridge"],
  ["Bridge", "controller", "Controller"],
  ["Bridge", "ports", "Port"],
  ["Port", "interfaces", "Interface"],
];

export function itemsOf(value): unknown[] {
  if (value === undefined) return [];
  return Array.isArray(value) && ["set", "map"].includes(value[0]) ? value[1] : [value];
}

function mutated(value, mutator: string, operand) {
  if (mutator === "+=") return value + operand;
  const isMap = value?.[0] === "map" || operand[0] === "map";
  const keyOf = (item): string => String(isMap && Array.isArray(item) ? item[0] : item);
  const [present, given] = [itemsOf(value), itemsOf(operand)];
  const lacking = (list: unknown[]) => (item) => !list.some((one) => keyOf(one) === keyOf(item));
  const items = mutator === "delete" ? present.filter(lacking(given)) : [...present, ...given.filter(lacking(present))];
  return [isMap ? "map" : "set", items];
}

/** The switch's database. A transaction commits whole or not at all. */
export class FakeOvsdb {
  tables: Record<string, Row[]> = {
    Open_vSwitch: [{ _uuid: ["uuid", "root"], next_cfg: 0 }],
    Bridge: [],
    Controller: [],
    Port: [],
    Interface: [],
    QoS: [],
    Queue: [],
  };
  private lastRow = 0;

  /** The rows of `table` that a column refers to. */
  follow(table: string, column: unknown, tables = this.tables): Row[] {
    const uuids = new Set(itemsOf(column).map(String));
    return tables[table].filter(({ _uuid }) => uuids.has(String(_uuid)));
  }

  transact(sent: readonly object[]): object[] {
    const prefix = ++this.lastRow;
    const operations = JSON.parse(JSON.stringify(sent).replaceAll('["named-uuid","', `["uuid","${prefix}-`));
    const writes = operations.some(({ op }) => op !== "select" && op !== "wait");
    const tables = writes ? structuredClone(this.tables) : this.tables;
    const results = operations.map(({ op, table, where = [], row, mutations, ...rest }) => {
      if (op === "wait") return {};
      const rows = tables[table].filter((one) => where.every(([column, , value]) => `${one[column]}` === `${value}`));
      if (op === "select") return { rows };
      if (op === "insert") tables[table].push({ ...row, _uuid: ["uuid", `${prefix}-${rest["uuid-name"]}`] });
      else if (op === "update") for (const one of rows) Object.assign(one, row);
      else if (op === "delete") tables[table] = tables[table].filter((one) => !rows.includes(one));
      else if (op === "mutate")
        for (const one of rows)
          for (const [column, mutator, operand] of mutations) one[column] = mutated(one[column], mutator, operand);
      else unsupported(`the OVSDB operation ${op}`);
      return {};
    });
    if (!writes) return results;
    for (const [holder, column, held] of HOLDERS) {
      tables[held] = this.follow(held, ["set", tables[holder].flatMap((row) => itemsOf(row[column]))], tables);
      const names = tables[held].flatMap(({ name }) => name ?? []);
      if (new Set(names).size < names.length)
        return [...results, { error: "constraint violation", details: `two rows of ${held} have one name` }];
    }
    this.tables = tables;
    return results;
  }
}
