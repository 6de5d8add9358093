import { messageOf } from "nucleon/internal";
import type { Transport } from "../../rpc/index.ts";
import type { Database } from "../storage/database.ts";
import type { Message } from "./notifications.ts";

const BATCH = 200;

/** Sends what commits have left in the outbox, in order. A message is deleted only once the broker has it. */
export class OutboxSender {
  private round: Promise<void> | undefined;
  private isDue = false;
  private problem: string | undefined;

  constructor(
    private readonly database: Database,
    private readonly transport: Transport,
    private readonly warn: (message: string) => void,
  ) {}

  /** Resolves when the outbox is empty, or sending has failed; the next call then tries again. */
  wake(): Promise<void> {
    this.isDue = true;
    this.round ??= this.run();
    return this.round;
  }

  private async run(): Promise<void> {
    try {
      while (this.isDue) {
        this.isDue = false;
        await this.database.backend.alone(() => this.sendBatch());
      }
      this.problem = undefined;
    } catch (error) {
      if (this.problem !== messageOf(error)) this.warn(`cannot tell the agents yet: ${messageOf(error)}`);
      this.problem = messageOf(error);
    } finally {
      this.round = undefined;
    }
  }

  private async sendBatch(): Promise<void> {
    const rows = await this.database.read(({ query }) =>
      query.selectFrom("outbox").selectAll().orderBy("id").limit(BATCH).execute(),
    );
    let sent: number | undefined;
    try {
      for (const { id, message } of rows) {
        const { address, method, args } = message as Message;
        await this.transport.cast(address, method, args);
        sent = id;
      }
    } finally {
      const last = sent;
      // Writers take turns, so no lower id can appear later.
      if (last !== undefined)
        await this.database.write(({ query }) => query.deleteFrom("outbox").where("id", "<=", last).execute());
    }
    this.isDue ||= rows.length === BATCH;
  }
}
