import { plural } from "../util/text.ts";
import { paint } from "./output.ts";

/** A flow as it is shown: ports by name, tables by number. */
export interface ListedFlow {
  bridge: string;
  table: number;
  priority: number;
  match: string;
  actions: string;
  /** What it serves; null for another program's. */
  owner?: string | null;
  packets?: number;
  bytes?: number;
}

export type TableNamer = (bridge: string, table: number) => string | undefined;

/** Bridges stay in their order. Within one, flows stand as the switch tries them. */
const inOrder = (list: readonly ListedFlow[]): ListedFlow[] =>
  [...Map.groupBy(list, ({ bridge }) => bridge).values()].flatMap((ofBridge) =>
    ofBridge.sort((a, b) => a.table - b.table || b.priority - a.priority || (a.match < b.match ? -1 : 1)),
  );

export const flowsAsJson = (list: readonly ListedFlow[], nameOf: TableNamer): object[] =>
  inOrder(list).map(({ bridge, table, ...rest }) => ({
    bridge,
    table,
    table_name: nameOf(bridge, table) ?? null,
    ...rest,
  }));

export const withTableNames = (bridge: string, actions: string, nameOf: TableNamer): string =>
  actions.replace(
    /(resubmit\([^,()]*,|goto_table:|table=)(\d+)/g,
    (_, lead: string, table: string) => `${lead}${nameOf(bridge, Number(table)) ?? table}`,
  );

/** Flows under their bridges and tables. */
export function describeFlows(list: readonly ListedFlow[], nameOf: TableNamer): string {
  return inOrder(list)
    .flatMap(({ bridge, table, priority, match, actions, owner, packets }, at, all) => {
      const isNewBridge = all[at - 1]?.bridge !== bridge;
      const isNewTable = isNewBridge || all[at - 1]?.table !== table;
      const notes = [owner === null ? "not ours" : owner, packets && plural(packets, "packet")].filter(Boolean);
      const comment = notes.length > 0 ? paint("dim", `  # ${notes.join(", ")}`) : "";
      return [
        ...(isNewBridge ? [`${at > 0 ? "\n" : ""}${paint("bold", bridge)}`] : []),
        ...(isNewTable ? [paint("cyan", `  table ${table} ${nameOf(bridge, table) ?? ""}`.trimEnd())] : []),
        `    priority=${priority}${match && `,${match}`} actions=${withTableNames(bridge, actions, nameOf)}${comment}`,
      ];
    })
    .join("\n");
}
