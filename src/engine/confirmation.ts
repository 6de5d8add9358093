import { join } from "node:path";
import { ProcessTable } from "../daemons/process-table.ts";
import { type Argv, type Exec, selfCommand } from "../exec/exec.ts";
import type { Model } from "../model/model.ts";
import { isModel, withAllCollections } from "../model/state-format.ts";
import type { Store } from "../model/store.ts";
import { isRecord } from "../util/collections.ts";

/** A change that will be undone unless someone confirms it. */
export interface Unconfirmed {
  /** The state to return to. */
  model: Model;
  /** Milliseconds since 1970. */
  deadline: number;
}

const isUnconfirmed = (value: unknown): value is Unconfirmed =>
  isRecord(value) && isModel(value.model) && typeof value.deadline === "number";

/** The record and the timer of `--confirm-timeout`. One is a file and the other a process, so both outlive a lost SSH session. */
export class Confirmation {
  constructor(
    private readonly store: Store,
    private readonly exec: Exec,
  ) {}

  read(): Unconfirmed | undefined {
    const waiting = this.store.remembered("unconfirmed", () => {
      const record = this.store.read("unconfirmed", isUnconfirmed);
      return record && { ...record, model: withAllCollections(record.model) };
    });
    return waiting && { ...waiting };
  }

  /** No record means that nothing waits. */
  write(record: Unconfirmed | undefined): void {
    this.store.write("unconfirmed", record);
    this.store.write("undone", undefined);
    if (record) this.startTimer();
  }

  /** Notes until the next change that the time ran out, so that a late `confirm` is told so. */
  markUndone(): void {
    this.store.write("undone", true);
    this.store.write("unconfirmed", undefined);
  }

  wasUndone(): boolean {
    return this.store.read("undone", (value) => value === true) !== undefined;
  }

  /** Starts `rollback --when-due` unless it is running. A reboot ends it, and the first run after that starts another. */
  startTimer(): void {
    const { dir } = this.store;
    const [program, ...script] = selfCommand();
    if (new ProcessTable().find(program, dir).some(({ argv }) => argv.includes("--when-due"))) return;
    const argv: Argv = [program, ...script, "rollback", "--when-due", `--state-dir=${dir}/`];
    try {
      this.exec.detach(argv, { logFile: join(dir, "rollback.log") });
    } catch {
      // On a full or read-only disk, the timer matters more than its log.
      this.exec.detach(argv);
    }
  }
}
