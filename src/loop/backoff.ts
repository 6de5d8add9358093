const FIRST_MS = 50;
const LONGEST_MS = 30_000;

/** One retry timer, whose delay doubles with each failure in a row. */
export class Backoff {
  private timer: Timer | undefined;
  private delayMs = 0;

  /** Replaces any retry that is pending. */
  schedule(retry: () => void, longestMs = LONGEST_MS): void {
    clearTimeout(this.timer);
    this.delayMs = Math.min(Math.max(this.delayMs * 2, FIRST_MS), longestMs);
    this.timer = setTimeout(retry, this.delayMs);
  }

  /** The next delay is the shortest again. A pending retry stays. */
  reset(): void {
    this.delayMs = 0;
  }

  cancel(): void {
    clearTimeout(this.timer);
    this.reset();
  }
}
