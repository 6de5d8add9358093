import { Kysely } from "kysely";
import { messageOf, NucleonError } from "nucleon/internal";
import type { Backend } from "./backend.ts";
import { decodersOf } from "./columns.ts";
import { migrate, type PluginStorage } from "./migrations.ts";
import { postgresBackend } from "./postgres.ts";
import { sqliteBackend } from "./sqlite.ts";
import type { Tables } from "./tables.ts";
import { Transaction } from "./transaction.ts";

export type DatabaseAddress = { sqlite: string } | { postgres: string };

export class Database {
  private readonly kysely: Kysely<Tables>;

  private constructor(readonly backend: Backend) {
    this.kysely = new Kysely({ dialect: backend.dialect });
  }

  /** Connects, and brings the tables up to this release's layout. */
  static async open(address: DatabaseAddress, plugins: readonly PluginStorage[]): Promise<Database> {
    const decoders = decodersOf(plugins.flatMap(({ columns }) => columns ?? []));
    let database: Database | undefined;
    try {
      database = new Database(
        "sqlite" in address ? sqliteBackend(address.sqlite, decoders) : postgresBackend(address.postgres, decoders),
      );
      const { types } = database.backend;
      await database.write(({ query }) => migrate(query, types, plugins));
      return database;
    } catch (error) {
      await database?.close();
      if (error instanceof NucleonError) throw error;
      const [code, name, hint] =
        "sqlite" in address
          ? ([
              "state-unusable",
              address.sqlite,
              "It must be nucleon's own file, in a writable folder: see --state-dir.",
            ] as const)
          : ([
              "peer-failed",
              database?.backend.label,
              "Check [database] connection. The database must exist and be nucleon's alone.",
            ] as const);
      throw new NucleonError(code, `cannot use the database ${name ?? "connection"}: ${messageOf(error)}`, hint);
    }
  }

  /** A read-only transaction on one snapshot. */
  read<T>(work: (db: Transaction) => Promise<T>): Promise<T> {
    return this.kysely
      .transaction()
      .setAccessMode("read only")
      .execute((query) => work(new Transaction(query, this.backend)));
  }

  /** All or nothing. Writers take turns, across processes too, so what one has read stays true until it commits. */
  write<T>(work: (db: Transaction) => Promise<T>): Promise<T> {
    return this.kysely.transaction().execute((query) => work(new Transaction(query, this.backend)));
  }

  close(): Promise<void> {
    return this.kysely.destroy();
  }
}
