import { fstatSync, futimesSync } from "node:fs";

/** Two marks differ by this much, which a file system must be able to tell. */
const STEP_MS = 0.01;

/**
 * Tells a holder of the write lock whether another has held it since. Each one sets the folder's mtime to a later value
 * than it found: on taking the lock, in case it is killed, and again on leaving, after its own files have moved the mtime.
 */
export class LockMark {
  private left: string | undefined;
  private latestMs = 0;

  /** False also where a mark cannot be set, as on a read-only disk. */
  enter(fd: number): boolean {
    const { ino, mtimeMs } = fstatSync(fd);
    const isUndisturbed = this.left === `${ino}/${mtimeMs}`;
    this.latestMs = mtimeMs;
    this.set(fd);
    return isUndisturbed && this.left !== undefined;
  }

  set(fd: number): void {
    this.latestMs = Math.max(Date.now(), this.latestMs + STEP_MS);
    // Never a whole millisecond, so that a file system with a coarse clock shows.
    if (Number.isInteger(this.latestMs)) this.latestMs += STEP_MS;
    try {
      futimesSync(fd, this.latestMs / 1000, this.latestMs / 1000);
      const { ino, mtimeMs } = fstatSync(fd);
      this.left = Math.abs(mtimeMs - this.latestMs) < STEP_MS / 2 ? `${ino}/${mtimeMs}` : undefined;
    } catch {
      this.left = undefined;
    }
  }
}
