import { closeSync, type FSWatcher, openSync, watch } from "node:fs";
import { basename, dirname } from "node:path";
import { errnoOf } from "../errors.ts";
import { checked, libc } from "../exec/libc.ts";
import { versionOf } from "../util/files.ts";

const F_SETLEASE = 1024;
const F_RDLCK = 0;
const SETTLE_MS = 10;
const POLL_MS = 1000;

/** Half a file is often valid YAML. The kernel refuses a read lease while anyone has the file open for writing. */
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
    // Polling finds what no event tells: a swapped symbolic link, or an edit on a network file system.
    lookIn(waits ? SETTLE_MS * 5 : POLL_MS);
  };
  // A writer who opens the file during the lease sends this signal, which would end the process.
  process.on("SIGIO", () => {});
  const watchers = paths.flatMap((path): FSWatcher[] => {
    try {
      return [watch(dirname(path), (_, name) => name === basename(path) && lookIn(SETTLE_MS)).on("error", () => {})];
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
