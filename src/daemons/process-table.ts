import { existsSync, readdirSync } from "node:fs";
import { basename } from "node:path";
import { memo, same } from "../util/collections.ts";
import { readIfPresent } from "../util/files.ts";
import { argvOf, isAlive, type Process, statusField } from "./processes.ts";

/** For this long a new process is read again, since it may not yet run the program that it was forked for. */
const YOUNG_MS = 2000;
/** How many of the latest pids count as new when all of /proc is read. */
const LATEST_PIDS = 32;

/**
 * A program's name, with nucleon's variants folded: `nucleon-linux-x64` in a release, `AnsiballZ_nucleon` under
 * Ansible.
 */
const programOf = (path: string): string => basename(path).replace(/.*nucleon.*/, "nucleon");

const isInOurPidNamespace = ({ pid }: Process): boolean => !/\s/.test(statusField(pid, "NSpid"));

/** /proc also answers for the id of a thread, though it does not list it. */
const isProcess = (pid: number): boolean => existsSync(`/proc/${pid}`) && statusField(pid, "Tgid") === String(pid);

/** NaN on a kernel that does not tell. */
const latestPid = (): number => Number(readIfPresent("/proc/sys/kernel/ns_last_pid"));

const keyOf = (program: string, path: string): string => `${program} ${path.slice(0, path.lastIndexOf("/") + 1)}`;

/** The program with each folder of each path that it names, as an argument or after a `=`. */
function keysOf({ argv }: Process): Set<string> {
  const program = programOf(argv[0] ?? "");
  const keys = new Set<string>();
  for (const word of argv)
    for (const { index } of word.matchAll(/(?<=^|=)\//g))
      for (let end = index; end >= 0; end = word.indexOf("/", end + 1))
        keys.add(`${program} ${word.slice(index, end + 1)}`);
  return keys;
}

/** Running processes, found by command line. Pid files are never trusted: they go stale, and pids are reused. */
export class ProcessTable {
  private readonly byPid = new Map<number, Process>();
  private readonly byFolder = new Map<string, Set<Process>>();
  /** When each new pid was first seen. */
  private readonly young = new Map<number, number>();
  private latest = 0;

  constructor() {
    this.readAll();
  }

  private readAll(): void {
    for (const known of [this.byPid, this.byFolder, this.young]) known.clear();
    this.latest = latestPid();
    for (const pid of readdirSync("/proc").map(Number)) if (pid > 0) this.put(pid, argvOf(pid));
    for (let pid = this.latest; pid > this.latest - LATEST_PIDS; pid--) this.young.set(pid, performance.now());
  }

  /** Reads the processes that have started since the last time. The kernel hands out pids in order, until it wraps. */
  refresh(): void {
    const [latest, now] = [latestPid(), performance.now()];
    const started = latest - this.latest;
    if (!(started >= 0 && started < this.byPid.size)) {
      this.readAll();
      return;
    }
    while (this.latest < latest) this.young.set(++this.latest, now);
    for (const [pid, since] of this.young) {
      const exists = isProcess(pid);
      this.put(pid, exists ? argvOf(pid) : []);
      // The latest pid may belong to a fork that is still under way.
      if (now - since > YOUNG_MS || (!exists && pid !== latest)) this.young.delete(pid);
    }
  }

  private put(pid: number, argv: string[]): void {
    const old = this.byPid.get(pid);
    if (pid === process.pid || same(old?.argv, argv)) return;
    if (old) this.remove(old);
    if (argv.length === 0) return;
    const found = { pid, argv };
    this.byPid.set(pid, found);
    for (const key of keysOf(found)) memo(this.byFolder, key, () => new Set()).add(found);
  }

  private remove(ended: Process): void {
    this.byPid.delete(ended.pid);
    for (const key of keysOf(ended)) {
      const others = this.byFolder.get(key);
      others?.delete(ended);
      if (others?.size === 0) this.byFolder.delete(key);
    }
  }

  /** Those that still run, and match. Those in other PID namespaces are ignored. */
  private select(candidates: Iterable<Process>, matches: (word: string) => boolean): Process[] {
    const found = [...candidates].filter(({ argv }) => argv.some(matches));
    for (const one of found) if (!isAlive(one)) this.remove(one);
    return found.filter((one) => this.byPid.has(one.pid) && isInOurPidNamespace(one));
  }

  /** The processes of a program whose arguments name a path in the folder. */
  find(program: string, folder: string): Process[] {
    return this.naming(program, `${folder}/`);
  }

  /** As `find`, for any absolute path that starts like this. */
  naming(program: string, path: string): Process[] {
    const candidates = this.byFolder.get(keyOf(programOf(program), path)) ?? [];
    return this.select(candidates, (word) => word.startsWith(path) || word.includes(`=${path}`));
  }

  /** The processes of any program with this text in an argument, for one that rewrites its command line. */
  mentioning(text: string): Process[] {
    return this.select(this.byPid.values(), (word) => word.includes(text));
  }
}
