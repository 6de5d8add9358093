import {
  branch,
  type Cloud,
  CloudIndex,
  type Collection,
  type Difference,
  emptyCloud,
  type Index,
  type Memo,
  memo,
  opt,
  type ResourceOf,
  RowSet,
  type ServerKind,
  stretchesOf,
  TrackingMemo,
  Watched,
} from "nucleon/internal";
import type { AgentContext } from "../context.ts";
import { agentOpt } from "../options.ts";
import type { SharedState } from "../shared-state.ts";
import type { Row, RowKind, RowOf } from "./rows.ts";

/** What the assembly needs of the options and of the server. Both may change while the agents run. */
interface Settings {
  server: ServerKind;
  physnets: string[];
  tunnelTypes: readonly string[];
  enforceStateless: boolean;
}

const settingsOf = ({ config }: AgentContext, { serverKind }: SharedState): Settings => ({
  server: serverKind,
  physnets: [...config.get(opt.bridgeMappings).keys()],
  tunnelTypes: config.get(opt.tunnelTypes),
  enforceStateless: config.get(agentOpt.enforceStateless),
});

const tableNameOf = (row: Row): string => (row.kind === "resource" ? row.collection : row.kind);
const byId = ({ id }: { id: string }): string => id;
const together = (): number => 0;

/** The cloud in the making: the rows so far, by kind. A step reads only the kinds that earlier steps have made. */
export class Draft {
  readonly memo: Memo = new TrackingMemo(() => this);
  private readonly tables = new Map<string, RowSet<Row>>();
  private readonly watchedSettings: Watched<Settings>;
  private readonly watchedStored = new Watched(new CloudIndex(emptyCloud()), (a, b) => a.cloud === b.cloud);

  /** `rows` gives all that there are at the time. */
  constructor(
    readonly context: AgentContext,
    readonly shared: SharedState,
    private readonly rows: () => readonly Row[],
  ) {
    this.watchedSettings = new Watched(settingsOf(context, shared));
  }

  get settings(): Settings {
    return this.watchedSettings.get();
  }

  /** The stored cloud. What reads it runs again after every change, so read it only where it is needed. */
  get stored(): CloudIndex {
    return this.watchedStored.get();
  }

  begin(stored: Cloud): void {
    this.watchedSettings.set(settingsOf(this.context, this.shared));
    this.watchedStored.set(new CloudIndex(stored));
  }

  /** Takes in what a step has changed. */
  update({ removed, added }: Difference<Row>, order: (a: Row, b: Row) => number): void {
    const [gone, come] = [Map.groupBy(removed, tableNameOf), Map.groupBy(added, tableNameOf)];
    for (const [name, table] of this.tables)
      if (gone.has(name) || come.has(name))
        table.update({ removed: gone.get(name) ?? [], added: come.get(name) ?? [] }, order);
  }

  private table<R>(name: string): RowSet<R> {
    const rows = (): Row[] => this.rows().filter((row) => tableNameOf(row) === name);
    return (this.tables.get(name) ?? memo(this.tables, name, () => new RowSet(rows))) as unknown as RowSet<R>;
  }

  where<K extends RowKind>(kind: K, index: Index<RowOf<K>>, key: string): readonly RowOf<K>[] {
    return this.table<RowOf<K>>(kind).where(index, key);
  }

  about<K extends RowKind>(kind: K, id: string): readonly RowOf<K>[] {
    return this.where(kind, byId, id);
  }

  all<K extends RowKind>(kind: K): readonly RowOf<K>[] {
    return this.table<RowOf<K>>(kind).where(together, 0);
  }

  resourcesWhere(collection: Collection, index: Index<RowOf<"resource">>, key: string | undefined) {
    return this.table<RowOf<"resource">>(collection).where(index, key);
  }

  resource<C extends Collection>(collection: C, id: string): ResourceOf[C] | undefined {
    return this.resourcesWhere(collection, byId, id).at(-1)?.resource as ResourceOf[C] | undefined;
  }

  /** The highest revision of a port that any agent has. */
  latestPort(id: string): RowOf<"port">["known"] | undefined {
    const copies = this.about("port", id);
    const counted = this.isServicePort(id) ? copies : copies.filter(({ from }) => from !== "switch");
    return counted.reduce((best, one) => (best && best.known.revision >= one.known.revision ? best : one), counted[0])
      ?.known;
  }

  /** Whether the port is that of a router or a DHCP server here. */
  isServicePort(id: string): boolean {
    return this.about("port", id).some(isService);
  }

  isPreserved(id: string): boolean {
    return this.about("preserved", id).length > 0;
  }

  hasRouter(id: string): boolean {
    return this.about("router", id).length > 0 || (this.isPreserved(id) && Boolean(this.stored.lookup("routers", id)));
  }
}

export const isService = (copy: RowOf<"port">): boolean => "isService" in copy && copy.isService;

/** A step that makes rows for each id. It runs again only for the ids whose inputs have changed. */
export function forEach(
  ids: (draft: Draft) => Iterable<string>,
  rowsOf: (draft: Draft, id: string) => Iterable<Row>,
): (draft: Draft) => Iterable<Row> {
  const one = branch(rowsOf);
  const stretch = branch((draft: Draft, _first: string, some: string[]) => some.flatMap((id) => [...one(draft, id)]));
  return branch((draft: Draft) =>
    stretchesOf([...ids(draft)], (id) => id).flatMap(([first, some]) => [...stretch(draft, first, some)]),
  );
}
