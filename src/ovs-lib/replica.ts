import { OvsdbSocket } from "./ovsdb-socket.ts";
import { DATABASE, decodeRow } from "./rows.ts";
import { emptyTables, SWITCH_COLUMNS, type SwitchState, type SwitchTable, switchStateOf } from "./switch-state.ts";

/** Row updates by table and UUID. A deleted row has no `new`. */
type Updates = Partial<Record<SwitchTable, Record<string, { new?: Record<string, unknown> }>>>;

interface Listener {
  changed?(): void;
  closed?(): void;
}

/** A replica of the OVSDB tables, kept current by `monitor`, so that a reread costs only what has changed. */
export class Replica {
  readonly socket: OvsdbSocket;
  private readonly tables = emptyTables();
  private subscription: Promise<unknown> | undefined;

  constructor(
    readonly address: string,
    { changed, closed }: Listener = {},
  ) {
    this.socket = new OvsdbSocket(address, {
      onNotification: (params) => {
        this.take((params as [unknown, Updates])[1]);
        changed?.();
      },
      onClose: closed,
    });
  }

  private take(updates: Updates): void {
    for (const [name, rows] of Object.entries(updates)) {
      const table = this.tables[name as SwitchTable];
      for (const [uuid, row] of Object.entries(rows)) {
        if (row.new) table.set(uuid, decodeRow({ ...row.new, _uuid: uuid }));
        else table.delete(uuid);
      }
    }
  }

  /** The state, with every change that was committed before the call. */
  async state(deadlineMs: number): Promise<SwitchState> {
    const requests = Object.entries(SWITCH_COLUMNS).map(([table, columns]) => [table, { columns }]);
    // Sync with an empty transaction: the server sends pending updates before any reply.
    if (this.subscription) await Promise.all([this.subscription, this.socket.call("transact", [DATABASE], deadlineMs)]);
    else {
      const params = [DATABASE, null, Object.fromEntries(requests)];
      this.subscription = this.socket.call("monitor", params, deadlineMs, (initial) => this.take(initial as Updates));
      await this.subscription;
    }
    return switchStateOf(this.tables);
  }
}
