import { closeSync, type FSWatcher, openSync, statSync, watch } from "node:fs";
import { basename, dirname } from "node:path";
import { errnoOf } from "../errors.ts";
import { checked, libc } from "../exec/libc.ts";
import { versionOf } from "../util/files.ts";

const F_SETLEASE = 1024;
const F_RDLCK = 0;
const SETTLE_MS = 10;
const POLL_MS = 1000;

/** Tries a read lease, which the kernel refuses while the file is open for writing. Half a file is often valid YAML. */
function isBeingWritten(path: string): boolean {
  let fd: number | undefined;
  try {
    fd = openSync(path, "r");
    checked("fcntl", libc().fcntl(fd, F_SETLEASE, F_RDLCK));
    return false;
  } catch (error) {
    return errnoOf(error) === "EAGAIN";
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Whether the file was last written a while ago, as one that is renamed into place may be. */
function isSettled(path: string): boolean {
  try {
    return Date.now() - statSync(path).mtimeMs > 2 * SETTLE_MS;
  } catch {
    return false;
  }
}

/** Calls `edited` when one of the files has changed and its writer is done. Returns the way to stop. */
export function watchFiles(paths: readonly string[], edited: () => void): () => void {
  const versions = (): string => paths.map(versionOf).join();
  let seen = versions();
  let timer: Timer | undefined;
  const lookIn = (ms: number): void => {
    clearTimeout(timer);
    timer = setTimeout(look, ms);
  };
  const look = (): void => {
    const now = versions();
    const waits = now !== seen && paths.some(isBeingWritten);
    if (now !== seen && !waits) {
      seen = now;
      edited();
    }
    // Poll as well, for what inotify misses: a swapped symbolic link, or an edit on a network file system.
    lookIn(waits ? SETTLE_MS * 5 : POLL_MS);
  };
  // Wait for further writes, and for the other files of one edit.
  const noticed = (): void => (paths.length === 1 && paths.every(isSettled) ? look() : lookIn(SETTLE_MS));
  // Ignore SIGIO. It comes when a writer opens the file during the lease, and would end the process.
  process.on("SIGIO", () => {});
  const watchers = paths.flatMap((path): FSWatcher[] => {
    try {
      return [watch(dirname(path), (_, name) => name === basename(path) && noticed()).on("error", () => {})];
    } catch {
      return [];
    }
  });
  lookIn(POLL_MS);
  return () => {
    clearTimeout(timer);
    for (const watcher of watchers) watcher.close();
  };
}
