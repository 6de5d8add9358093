// Kills orphaned children past their deadline. A child shares the node's lock, and keeps it if its parent is killed.
import { fstatSync, readdirSync, readFileSync, statSync } from "node:fs";
import { uptime } from "node:os";

const VARIABLE = "NUCLEON_CHILD_EXPIRES";
/** The first descriptor after stderr. */
const LOCK_FD = 3;
/** Extra time, so that a live parent kills its own child first and reports why. */
const GRACE_SECONDS = 3;

export interface LockingChild {
  pid: number;
  program: string;
  isOverdue: boolean;
}

/**
 * The environment variable that publishes a child's deadline. It counts from boot, so setting the clock moves nothing.
 */
export const expiringIn = (milliseconds: number): Record<string, string> => ({
  [VARIABLE]: String(uptime() + milliseconds / 1000),
});

/** The children of any run, and their own children, that share the lock on the folder which is open as `fd`. */
export function childrenLocking(fd: number): LockingChild[] {
  const folder = fstatSync(fd);
  return readdirSync("/proc")
    .map(Number)
    .filter((pid) => pid > 0 && pid !== process.pid)
    .flatMap((pid) => {
      try {
        const held = statSync(`/proc/${pid}/fd/${LOCK_FD}`);
        if (held.dev !== folder.dev || held.ino !== folder.ino) return [];
        const environment = readFileSync(`/proc/${pid}/environ`, "utf8").split("\0");
        const expires = environment.find((entry) => entry.startsWith(`${VARIABLE}=`))?.split("=")[1];
        if (expires === undefined) return [];
        const program = readFileSync(`/proc/${pid}/comm`, "utf8").trim();
        return [{ pid, program, isOverdue: uptime() > Number(expires) + GRACE_SECONDS }];
      } catch {
        // It has no such descriptor, has ended, or is another user's.
        return [];
      }
    });
}

export function endOverdueChildren(fd: number): void {
  for (const { pid, isOverdue } of childrenLocking(fd)) {
    try {
      if (isOverdue) process.kill(pid, "SIGKILL");
    } catch {
      // It has already exited, or the wait for the lock will report it.
    }
  }
}
