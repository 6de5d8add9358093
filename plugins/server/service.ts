import type { Config, Log } from "nucleon/internal";
import { announcements } from "./agents/announcements.ts";
import { describeMove, type Move, movesIn } from "./agents/moves.ts";
import type { Caller, Context } from "./api/context.ts";
import { countUsage } from "./resources/quotas.ts";
import type { Database } from "./storage/database.ts";
import { timestamp } from "./storage/transaction.ts";

/** Ends a trial run, and so undoes it. */
class Undo<T> {
  constructor(readonly result: T) {}
}

/** The one way in to the cloud's state, for clients and agents alike. */
export class Service {
  /** Runs after a commit that has left something in the outbox. */
  onNews: () => void = () => {};
  /** Hears of agents' deaths, and of work that has moved. */
  log?: Pick<Log, "info" | "warn">;

  constructor(
    readonly database: Database,
    readonly config: Config,
  ) {}

  read<T>(caller: Caller, work: (context: Context) => Promise<T>): Promise<T> {
    return this.database.read((db) => work({ db, caller, config: this.config }));
  }

  /** What agents must hear is committed together with the change: never before it, and never lost. */
  async write<T>(caller: Caller, work: (context: Context) => Promise<T>): Promise<T> {
    let hasNews = false;
    let moves: Move[] = [];
    const result = await this.database.write(async (db) => {
      const result = await work({ db, caller, config: this.config });
      await countUsage(db);
      moves = await movesIn(db);
      for (const message of await announcements(db, this.config)) {
        await db.query.insertInto("outbox").values({ message, created_at: timestamp() }).execute();
        hasNews = true;
      }
      if (hasNews) await this.database.backend.bell?.ring.execute(db.query);
      return result;
    });
    if (hasNews) this.onNews();
    for (const move of moves) this.log?.info(describeMove(move), { event: "moved", ...move });
    return result;
  }

  /** As `write`, but nothing is kept. */
  async rehearse<T>(caller: Caller, work: (context: Context) => Promise<T>): Promise<T> {
    try {
      return await this.write<T>(caller, async (context) => Promise.reject(new Undo(await work(context))));
    } catch (error) {
      if (error instanceof Undo) return error.result;
      throw error;
    }
  }
}
