import { OvsdbSocket } from "./ovsdb-socket.ts";
import { DATABASE, type WireRow } from "./rows.ts";
import type { SwitchState } from "./switch-state.ts";
import { SWITCH_COLUMNS, type SwitchTable, SwitchTables } from "./switch-tables.ts";

/** Row updates by table and UUID, as in ovsdb-server(7)'s `update2`. A deleted row has none of these. */
type Updates = Partial<Record<SwitchTable, Record<string, Partial<Record<"initial" | "insert" | "modify", WireRow>>>>>;

export interface ReplicaListener {
  changed(): void;
  closed(): void;
}

/** A replica of the OVSDB tables, kept current by `monitor_cond`, so that a reread costs only what has changed. */
export class Replica {
  readonly socket: OvsdbSocket;
  private readonly tables: SwitchTables;
  private subscription: Promise<unknown> | undefined;

  /** What has not changed since `last` stays the same object. */
  constructor(
    readonly address: string,
    last: SwitchState,
    { changed, closed }: ReplicaListener,
  ) {
    this.tables = new SwitchTables(last);
    this.socket = new OvsdbSocket(address, {
      onNotification: (params) => {
        this.take((params as [unknown, Updates])[1]);
        changed();
      },
      onClose: closed,
    });
  }

  /** Whether every change comes as a notification. */
  get isMonitoring(): boolean {
    return this.subscription !== undefined && !this.socket.closed;
  }

  private take(updates: Updates): void {
    for (const table of Object.keys(updates) as SwitchTable[])
      for (const [uuid, { initial, insert = initial, modify }] of Object.entries(updates[table] ?? {})) {
        if (insert) this.tables.insert(table, uuid, insert);
        else if (modify) this.tables.modify(table, uuid, modify);
        else this.tables.delete(table, uuid);
      }
  }

  /** The state, with every change that was committed before the call. */
  async state(deadlineMs: number): Promise<SwitchState> {
    // Sync with an empty transaction: the server sends pending updates before any reply.
    if (this.subscription) await Promise.all([this.subscription, this.socket.call("transact", [DATABASE], deadlineMs)]);
    else {
      const requests = Object.entries(SWITCH_COLUMNS).map(([table, columns]) => [table, [{ columns }]]);
      const params = [DATABASE, null, Object.fromEntries(requests)];
      this.subscription = this.socket.call("monitor_cond", params, deadlineMs, (rows) => this.take(rows as Updates));
      await this.subscription;
    }
    return this.tables.state();
  }
}
