import { chmodSync, existsSync, mkdirSync, rmdirSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { objectsInScope, objectsToCompare, recordIndex, releasedKeys } from "../engine/compared.ts";
import type { PlanContext, Step } from "../engine/plan.ts";
import { messageOf, NucleonError } from "../errors.ts";
import { type Change, change } from "../model/change.ts";
import { same, unique } from "../util/collections.ts";
import { readIfPresent, writeAtomically } from "../util/files.ts";
import { fingerprint } from "../util/text.ts";
import { needsFreshLeases, seedLeases } from "./leases.ts";
import type { DaemonObject } from "./objects.ts";
import type { ProcessTable } from "./process-table.ts";
import { isInNamespace, signal, terminate, withoutWorkers } from "./processes.ts";

interface DaemonRecord {
  program: string;
  folder: string;
  endsSilently?: boolean;
  /** The files that were written for it. One that is no longer described is removed. */
  files?: string[];
  /**
   * Fingerprints of the files that the process has loaded. The files on disk cannot tell, since a run may die between
   * writing and signalling.
   */
  loaded?: Record<"reload" | "restart", string>;
}

const loadedBy = ({ files }: DaemonObject): NonNullable<DaemonRecord["loaded"]> => ({
  reload: fingerprint(files.filter(({ onChange }) => onChange === "reload")),
  restart: fingerprint(files.filter(({ onChange }) => onChange === "restart")),
});

/** `mkdir -p` with mode 0755 at every new level, whatever the caller's umask. */
function makeFolder(path: string): void {
  if (existsSync(path)) return;
  makeFolder(dirname(path));
  mkdirSync(path, { recursive: true });
  chmodSync(path, 0o755);
}

function requireReachable({ folder, argv }: DaemonObject): void {
  for (let path = folder; path !== "/"; path = dirname(path)) {
    if (((statSync(path, { throwIfNoEntry: false })?.mode ?? 1) & 1) === 0) {
      throw new NucleonError(
        "host-failed",
        `${argv[0]} drops root, and could then not reach its files below ${path}`,
        `Run chmod o+x ${path}, or choose another folder with --set DEFAULT.state_path=DIR.`,
      );
    }
  }
}

function planDaemon(context: PlanContext, daemon: DaemonObject, table: ProcessTable): Step[] {
  const {
    host: { exec },
    ledger,
    notes,
  } = context;
  const { id, netns, folder, argv } = daemon;
  const records = ledger.section<DaemonRecord>("daemons");
  const record = { ...records[folder], program: argv[0], folder, endsSilently: daemon.endsSilently };
  records[folder] = record;

  const stale = daemon.files.flatMap((file) => {
    const before = readIfPresent(join(folder, file.name));
    return before === file.content ? [] : [{ file, before }];
  });
  const loaded = loadedBy(daemon);
  const needs = (kind: "reload" | "restart"): boolean =>
    record.loaded?.[kind] !== loaded[kind] || stale.some(({ file }) => file.onChange === kind);
  const processes = table.find(argv[0], folder);
  const [leader, ...duplicates] = withoutWorkers(processes);
  if (daemon.held && !leader) return [];
  const isHealthy =
    leader &&
    duplicates.length === 0 &&
    same(
      leader.argv.slice(1).filter((word) => !daemon.toleratedFlags?.includes(word)),
      argv.slice(1),
    ) &&
    !notes.newNamespaces.has(netns ?? "") &&
    isInNamespace(leader, netns);
  const leases = context.desired.inside(netns, "leases").find(({ file }) => dirname(file) === folder);
  // A process that another agent started with the same command line is adopted.
  const restart =
    !isHealthy ||
    (leases !== undefined && needsFreshLeases(leases)) ||
    (daemon.files.some(({ onChange }) => onChange === "restart") && needs("restart"));
  const reload = !restart && needs("reload");
  if (!restart && !reload && stale.length === 0) return [];
  if (daemon.dropsRoot) requireReachable(daemon);

  const changes: Change[] = [
    ...stale.map(({ file, before }) =>
      change(
        "file",
        join(folder, file.name),
        file.secret && before !== undefined ? "(hidden)" : before,
        file.secret ? "(hidden, new)" : file.content,
      ),
    ),
  ];
  if (restart || reload)
    changes.push(change("daemon", id, leader && `pid ${leader.pid}`, restart ? argv.join(" ") : "reloaded"));
  const run = async (): Promise<void> => {
    makeFolder(folder);
    if (daemon.logFolder) makeFolder(daemon.logFolder);
    for (const { file } of stale)
      writeAtomically(join(folder, file.name), file.content, { mode: file.secret ? 0o600 : 0o644 });
    if (reload && leader) await signal(exec, [leader], "HUP");
    if (restart) {
      await terminate(exec, processes, daemon.endsSilently);
      for (const file of daemon.leftovers ?? []) rmSync(file, { force: true });
      if (leases) seedLeases(leases);
      if (daemon.foreground) exec.detach(argv, { netns, logFile: join(folder, "log") });
      else await exec.run(argv, { netns, startsDaemon: true });
    }
    const names = daemon.files.map(({ name }) => name);
    for (const name of record.files ?? []) if (!names.includes(name)) rmSync(join(folder, name), { force: true });
    Object.assign(record, { loaded, files: names });
  };
  return [{ phase: "daemons", netns, changes, needs: restart ? [argv[0]] : [], run }];
}

function planReplacement({ host }: PlanContext, daemon: DaemonObject, table: ProcessTable): Step[] {
  const { argv, netns, succeeds, endsSilently } = daemon;
  const processes = succeeds ? table.naming(argv[0], succeeds[0]) : [];
  if (!succeeds || !processes[0]) return [];
  const run = async (): Promise<void> => {
    await terminate(host.exec, processes, endsSilently);
    for (const file of succeeds) rmSync(file, { force: true });
  };
  const changes = [change("daemon", `${argv[0]} ${succeeds[0]}`, `pid ${processes[0].pid}`)];
  return [{ phase: "notify", netns, changes, run }];
}

function planDisplacement({ host }: PlanContext, { id, netns, displaces }: DaemonObject, table: ProcessTable): Step[] {
  const processes = displaces ? table.mentioning(displaces) : [];
  if (!processes[0]) return [];
  const changes = [change("daemon", `Neutron's helper for ${id}`, `pid ${processes[0].pid}`)];
  return [{ phase: "notify", netns, changes, run: () => terminate(host.exec, processes, true) }];
}

/** A folder's device and inode, which are the same through any symlink or bind mount. */
function identityOf(folder: string): string {
  const found = statSync(folder, { bigint: true, throwIfNoEntry: false });
  return found ? `${found.dev} ${found.ino}` : folder;
}

function removeFolder(folder: string): void {
  try {
    rmSync(folder, { recursive: true, force: true });
  } catch (error) {
    throw new NucleonError("host-failed", `could not remove ${folder} (${messageOf(error)}); the next run tries again`);
  }
  try {
    rmdirSync(dirname(folder));
  } catch {
    // Not empty: it holds other daemons' folders.
  }
}

const BY_FOLDER = recordIndex("daemon", ({ folder }) => folder);

export async function planDaemons(context: PlanContext): Promise<Step[]> {
  const { host, ledger, scope } = context;
  const records = ledger.section<DaemonRecord>("daemons");
  const described = objectsToCompare(context, BY_FOLDER);
  const examined = unique([...described, ...objectsInScope(context, "daemon")]).filter(
    ({ netns }) => netns === undefined || scope.namespaces.has(netns),
  );
  const orphaned = releasedKeys(context, BY_FOLDER, records).map((folder) => records[folder] as DaemonRecord);
  if (examined.length + orphaned.length === 0) return [];

  const table = host.processes();
  const inUse = new Set(orphaned.length > 0 ? described.map(({ folder }) => identityOf(folder)) : []);
  const stopping = orphaned.flatMap(({ program, folder, endsSilently }): Step[] => {
    const processes = table.find(program, folder);
    const id = `${program} ${folder}`;
    const isLeftOver = existsSync(folder) && !inUse.has(identityOf(folder));
    // Remove the folder in the late `discard` phase, since it may hold leases.
    const discard: Step = {
      phase: "discard",
      changes: !processes[0] && isLeftOver ? [change("daemon", id, "files")] : [],
      run: async () => {
        if (isLeftOver) removeFolder(folder);
        delete records[folder];
      },
    };
    if (!processes[0]) return [discard];
    const changes = [change("daemon", id, `pid ${processes[0].pid}`)];
    return [{ phase: "stop", changes, run: () => terminate(host.exec, processes, endsSilently) }, discard];
  });
  return [
    ...stopping,
    ...examined.flatMap((daemon) => [
      ...planDaemon(context, daemon, table),
      ...planReplacement(context, daemon, table),
      ...planDisplacement(context, daemon, table),
    ]),
  ];
}
