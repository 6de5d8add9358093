import { chownSync, globSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa, execaSync, type ResultPromise } from "execa";
import { afterAll, beforeAll, describe } from "vitest";
import { waitFor } from "../support/machine.ts";

/** Debian's PostgreSQL in a folder of its own. It listens on a socket there, which the lab's machines see too. */
export class Postgres {
  private readonly dir = mkdtempSync(join(tmpdir(), "nucleon-postgres-"));
  private daemon?: ResultPromise;
  private count = 0;

  private run(program: string, ...args: string[]) {
    const [path] = globSync(`/usr/lib/postgresql/*/bin/${program}`);
    if (!path) throw new Error("PostgreSQL is not installed: run bin/setup --tests");
    // It refuses to run as root, and must not outlive a test run that is killed.
    const user = process.geteuid?.() === 0 ? ["--reuid=postgres", "--regid=postgres", "--clear-groups"] : [];
    return execa("setpriv", [...user, "--pdeathsig=QUIT", path, ...args], {
      cwd: "/",
      env: { PGHOST: this.dir, PGUSER: "nucleon" },
    });
  }

  static async start(): Promise<Postgres> {
    const postgres = new Postgres();
    if (process.geteuid?.() === 0) chownSync(postgres.dir, Number(execaSync("id", ["-u", "postgres"]).stdout), 0);
    await postgres.run(
      "initdb",
      "--no-sync",
      "--username=nucleon",
      "--auth=trust",
      "--encoding=UTF8",
      "--locale=C.UTF-8",
      join(postgres.dir, "data"),
    );
    await postgres.resume();
    return postgres;
  }

  async resume(): Promise<void> {
    this.daemon = this.run("postgres", "-D", join(this.dir, "data"), "-k", this.dir, "-h", "", "-c", "fsync=off");
    this.daemon.catch(() => {});
    await waitFor(() => this.run("pg_isready", "--dbname=postgres"), "PostgreSQL");
  }

  /** With no clean shutdown, as in a crash. */
  async halt(): Promise<void> {
    this.daemon?.kill("SIGQUIT");
    await this.daemon?.catch(() => {});
  }

  /** The URL of a new, empty database. */
  async database(): Promise<string> {
    const name = `test${++this.count}`;
    await this.run("createdb", name);
    return `postgresql://nucleon@/${name}?host=${this.dir}`;
  }

  async stop(): Promise<void> {
    await this.halt();
    rmSync(this.dir, { recursive: true, force: true });
  }
}

/** Runs a suite on each database. `connection` gives the URL of an empty one, or nothing for the default. */
export function onEachDatabase(suite: (connection: () => Promise<string | undefined>) => void): void {
  describe("on SQLite", () => suite(async () => undefined));
  describe("on PostgreSQL", () => {
    const postgres = withPostgres();
    suite(() => postgres().database());
  });
}

/** Has PostgreSQL run for as long as the enclosing suite does. */
export function withPostgres(): () => Postgres {
  let postgres: Postgres;
  beforeAll(async () => {
    postgres = await Postgres.start();
  });
  afterAll(() => postgres?.stop());
  return () => postgres;
}
