import {
  chmodSync,
  closeSync,
  constants,
  existsSync,
  linkSync,
  mkdirSync,
  openSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
} from "node:fs";
import { join, resolve } from "node:path";
import { errnoOf, invalidInput, messageOf, NucleonError } from "../errors.ts";
import { libc } from "../exec/libc.ts";
import { childrenLocking, endOverdueChildren } from "../exec/orphans.ts";
import { isRecord, same } from "../util/collections.ts";
import { readIfPresent, versionOf, writeAtomically } from "../util/files.ts";
import { listSome } from "../util/text.ts";
import { ModelJson, type Piece } from "./json-pieces.ts";
import { Ledger, LedgerJson, type SavedLedger, savedLedgerOf } from "./ledger.ts";
import { LockMark } from "./lock-mark.ts";
import { emptyModel, type Model } from "./model.ts";
import { isModel, MIGRATIONS, type Migration, withAllCollections } from "./state-format.ts";

export const DEFAULT_STATE_DIR = "/var/lib/nucleon";

const LOCK_WAIT_MS = 60_000;
const ORPHAN_CHECK_MS = 1000;
const Lock = { SHARED: 1, EXCLUSIVE: 2, NON_BLOCKING: 4, RELEASE: 8 };

const isLedger = (value: unknown): value is Record<string, Record<string, unknown>> =>
  isRecord(value) && Object.values(value).every(isRecord);

/** Holds a lock file until the returned function is called, or the process ends. Undefined if another process holds it. */
export function claimFile(path: string): (() => void) | undefined {
  // Opened for reading, one that is there can be locked on a read-only disk too.
  const fd = openSync(path, constants.O_RDONLY | constants.O_CREAT, 0o600);
  if (libc().flock(fd, Lock.EXCLUSIVE | Lock.NON_BLOCKING) === 0) return () => closeSync(fd);
  closeSync(fd);
  return undefined;
}

/** The state folder: versioned files, each replaced whole, under one lock. */
export class Store {
  readonly dir: string;
  /** The descriptor by which this process holds the lock for a change, while it does. */
  writeLock: number | undefined;
  /** Grows whenever the write lock is taken, and another may have held it since this store last did. */
  disturbances = 0;
  private readonly mark = new LockMark();
  /** What the large files held when they were last read or written, and their versions then. */
  private readonly known = new Map<string, { version: string; content: unknown }>();
  private readonly modelJson = new ModelJson();
  private readonly ledgerJson = new LedgerJson();
  private readonly format: number;

  constructor(
    dir: string,
    private readonly migrations: readonly Migration[] = MIGRATIONS,
  ) {
    this.format = migrations.length + 1;
    if (dir === "")
      throw invalidInput("--state-dir", "is empty", `Name a folder, or leave it out for ${DEFAULT_STATE_DIR}.`);
    this.dir = resolve(dir);
  }

  /** The folder will be closed to other users, which must not happen to one such as /tmp or /var/lib. */
  private make(): void {
    const others = this.guarded(() => {
      mkdirSync(this.dir, { recursive: true, mode: 0o700 });
      if (this.dir === DEFAULT_STATE_DIR || (statSync(this.dir).mode & 0o077) === 0) return [];
      if (this.hasModel()) return [];
      return readdirSync(this.dir, { withFileTypes: true })
        .filter((entry) => entry.isDirectory() && entry.name !== "lost+found")
        .map(({ name }) => name);
    });
    if (others.length > 0)
      throw invalidInput(
        "--state-dir",
        `${this.dir} holds other folders (${listSome(others, 3)}), and would be closed to other users`,
        `Give nucleon a folder of its own, such as ${join(this.dir, "nucleon")}.`,
      );
  }

  private unusable(error: unknown): NucleonError {
    if (errnoOf(error) === "EACCES") {
      return new NucleonError(
        "no-privilege",
        `no permission to use the state folder ${this.dir}`,
        "Run as root, or give a folder of your own with --state-dir and a helper with --set agent.root_helper=sudo.",
      );
    }
    return new NucleonError(
      "state-unusable",
      `cannot use the state folder ${this.dir}: ${messageOf(error)}`,
      "It must be a folder on a writable file system with free space.",
    );
  }

  private guarded<T>(work: () => T): T {
    try {
      return work();
    } catch (error) {
      throw this.unusable(error);
    }
  }

  /** Whether root keeps this folder, or will once it is made. */
  get isRoots(): boolean {
    return (this.guarded(() => statSync(this.dir, { throwIfNoEntry: false }))?.uid ?? process.geteuid?.()) === 0;
  }

  private busy(fd: number): NucleonError {
    const children = childrenLocking(fd).map(({ pid, program }) => `${program} (pid ${pid})`);
    return new NucleonError(
      "busy",
      `another nucleon command has held ${this.dir} for ${LOCK_WAIT_MS / 1000} s`,
      children.length > 0
        ? `It started ${listSome(children, 3)}, which has not ended. Kill that, or run \`nucleon apply\` once its deadline has passed.`
        : "Wait for it to end; `lslocks` shows its process.",
    );
  }

  /** The lock is on the folder itself, so that a reader creates nothing, and the kernel frees it when its holder dies. */
  async locked<T>(mode: "read" | "write", work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    if (mode === "write") this.make();
    else if (!existsSync(this.dir)) return work();
    const fd = this.guarded(() => openSync(this.dir, "r"));
    try {
      const end = performance.now() + LOCK_WAIT_MS;
      let nextCheck = performance.now() + ORPHAN_CHECK_MS;
      while (libc().flock(fd, (mode === "write" ? Lock.EXCLUSIVE : Lock.SHARED) | Lock.NON_BLOCKING) !== 0) {
        signal?.throwIfAborted();
        if (performance.now() > end) throw this.busy(fd);
        if (mode === "write" && performance.now() > nextCheck) {
          endOverdueChildren(fd);
          nextCheck = performance.now() + ORPHAN_CHECK_MS;
        }
        await Bun.sleep(10);
      }
      if (mode === "write") {
        this.writeLock = fd;
        if (!this.mark.enter(fd)) this.disturbances++;
      }
      return await work();
    } finally {
      if (this.writeLock === fd) {
        this.writeLock = undefined;
        this.mark.set(fd);
      }
      // Closing alone would leave the lock with a child that hangs.
      libc().flock(fd, Lock.RELEASE);
      closeSync(fd);
    }
  }

  /** Two daemons on one node would undo each other's work. Returns the way to give the claim up. */
  claimDaemon(): () => void {
    this.make();
    const release = this.guarded(() => claimFile(join(this.dir, "daemon.lock")));
    if (release) return release;
    throw new NucleonError(
      "busy",
      `another nucleon daemon already looks after ${this.dir}`,
      "Stop it first; `lslocks` shows its process.",
    );
  }

  private pathOf(name: string): string {
    return join(this.dir, `${name}.json`);
  }

  /** The content of `NAME.json` in today's format, or undefined if there is no such file. */
  read<T>(name: string, isValid: (value: unknown) => value is T): T | undefined {
    const path = this.pathOf(name);
    const text = this.guarded(() => readIfPresent(path));
    if (text === undefined) return undefined;
    const damaged = (): NucleonError =>
      new NucleonError(
        "state-unusable",
        `${path} is damaged; nothing was changed`,
        "Put it back from a backup, or move it away and apply your cloud file again.",
      );
    let file: unknown;
    try {
      file = JSON.parse(text);
    } catch {
      throw damaged();
    }
    if (isRecord(file) && typeof file.format === "number" && file.format > this.format) {
      throw new NucleonError(
        "state-unusable",
        `${path} has format ${file.format}, and this nucleon reads up to ${this.format}`,
        "Upgrade nucleon.",
      );
    }
    if (!isRecord(file) || !Number.isInteger(file.format) || Number(file.format) < 1) throw damaged();
    const due = this.migrations.slice(Number(file.format) - 1);
    const content = due.reduce((earlier, migrate) => migrate(name, earlier), file.content);
    if (!isValid(content)) throw damaged();
    return content;
  }

  /** What `read` gives, which is called again only once the file has changed. */
  remembered<T>(name: string, read: () => T): T {
    const version = versionOf(this.pathOf(name));
    if (this.known.get(name)?.version !== version) {
      this.known.delete(name);
      this.known.set(name, { version, content: read() });
    }
    return this.known.get(name)?.content as T;
  }

  /** Writes a file that is remembered, unless it holds this already. */
  private save(name: string, content: unknown, json: () => readonly Piece[] | undefined): void {
    const version = (): string => versionOf(this.pathOf(name));
    const known = this.known.get(name);
    if (known?.version !== version() || !same(known.content, content)) this.replace(name, json());
    this.known.set(name, { version: version(), content });
  }

  private framed(json: readonly Piece[]): Piece[] {
    return [`{"format":${this.format},"content":`, ...json, "}\n"];
  }

  /** No JSON removes the file. */
  private replace(name: string, json: readonly Piece[] | undefined): void {
    const path = this.pathOf(name);
    this.guarded(() => {
      if (!json) return existsSync(path) && rmSync(path, { force: true });
      chmodSync(this.dir, 0o700);
      writeAtomically(path, this.framed(json), { mode: 0o600, durable: true });
    });
    this.known.delete(name);
  }

  /** No content removes the file. One that has this content is left alone. */
  write(name: string, content: unknown): void {
    const json = content === undefined ? undefined : [JSON.stringify(content)];
    if (json && this.guarded(() => readIfPresent(this.pathOf(name))) === this.framed(json).join("")) return;
    this.replace(name, json);
  }

  private parseModel(name: string): Model | undefined {
    const model = this.read(name, isModel);
    return model && withAllCollections(model);
  }

  /** The model from before the last change, even if that was killed halfway. */
  previousModel(): Model | undefined {
    return this.parseModel("outgoing") ?? this.parseModel("previous");
  }

  hasModel(): boolean {
    return existsSync(join(this.dir, "model.json"));
  }

  /** Differs once the model has been replaced. */
  modelVersion(): string {
    return versionOf(join(this.dir, "model.json"));
  }

  /** The very object that was last read or written, while the file is unchanged. It must never be mutated. */
  readModel(): Model | undefined {
    return this.remembered("model", () => this.parseModel("model"));
  }

  /** The stored model, or that of a node with nothing on it. */
  model(): Model {
    return this.readModel() ?? emptyModel();
  }

  writeModel(model: Model): void {
    this.save("model", model, () => this.modelJson.of(model));
  }

  /** Keeps the stored model, which is about to be replaced. A run that is killed leaves it for the next to settle. */
  proposePrevious(): void {
    const path = join(this.dir, "model.json");
    if (existsSync(path)) this.guarded(() => linkSync(path, join(this.dir, "outgoing.json")));
    else this.write("outgoing", emptyModel());
  }

  /** The model that was kept becomes the one to roll back to, unless the change that replaced it did not stay. */
  settlePrevious(changeStays: boolean): void {
    const path = join(this.dir, "outgoing.json");
    if (!existsSync(path)) return;
    this.guarded(() => {
      if (changeStays) renameSync(path, join(this.dir, "previous.json"));
      // Renaming a file onto another name of itself leaves both.
      rmSync(path, { force: true });
    });
  }

  /** Each call gives a ledger of its own, so what a check or a failed run does to one is gone with it. */
  ledger(): Ledger {
    return new Ledger(this.remembered<SavedLedger>("ledger", () => savedLedgerOf(this.read("ledger", isLedger) ?? {})));
  }

  writeLedger(ledger: Ledger): void {
    const saved = ledger.snapshot();
    this.save("ledger", saved, () => (saved.size > 0 ? this.ledgerJson.of(saved) : undefined));
  }
}
