import { messageOf } from "nucleon/internal";
import { RemoteError } from "../messaging/transport.ts";

const FIRST_BACKOFF_MS = 500;
const MAX_BACKOFF_MS = 30_000;

/** Thrown by work that waits for a project's resource, such as a free address. It is retried, and fails no run. */
export class Postponed extends Error {}

export interface QueueLimits {
  /** Keys in one run of the work. */
  batch?: number;
  /** Runs under way at once. No key is ever in two. */
  parallel?: number;
}

/** A queue of keys, deduplicated and worked on in batches. A key that fails is retried with exponential backoff. */
export class WorkQueue {
  private readonly urgent = new Set<string>();
  private readonly background = new Set<string>();
  private readonly active = new Set<string>();
  /** Keys of a batch that the server refused. Each runs alone until it succeeds. */
  private readonly isolated = new Set<string>();
  private readonly retryTimers = new Map<string, ReturnType<typeof setTimeout>>();
  private readonly failures = new Map<string, number>();
  private running = 0;

  constructor(
    private readonly owner: WorkQueues,
    private readonly purpose: string,
    private readonly work: (keys: string[]) => Promise<void>,
    private readonly limits: Required<QueueLimits>,
  ) {}

  add(keys: Iterable<string>, when: "now" | "background" = "now"): void {
    for (const key of keys) {
      if (when === "now") this.urgent.add(key);
      else if (!this.urgent.has(key)) this.background.add(key);
    }
    if (this.urgent.size + this.background.size > 0)
      this.owner.track(new Promise(setImmediate).then(() => this.start()));
  }

  private take(): string[] {
    for (const waiting of [this.urgent, this.background]) {
      const keys: string[] = [];
      for (const key of waiting) {
        if (this.active.has(key)) continue;
        if (this.isolated.has(key) && keys.length > 0) continue;
        keys.push(key);
        if (this.isolated.has(key) || keys.length === this.limits.batch) break;
      }
      if (keys.length > 0) return keys;
    }
    return [];
  }

  private start(): void {
    while (this.running < this.limits.parallel && !this.owner.stopped) {
      const keys = this.take();
      if (keys.length === 0) return;
      this.owner.track(this.run(keys));
    }
  }

  private async run(keys: string[]): Promise<void> {
    this.running++;
    for (const key of keys) {
      this.urgent.delete(key);
      this.background.delete(key);
      this.active.add(key);
      clearTimeout(this.retryTimers.get(key));
      this.retryTimers.delete(key);
    }
    try {
      await this.work(keys);
      for (const key of keys) for (const record of [this.isolated, this.failures]) record.delete(key);
    } catch (error) {
      this.retry(keys, error);
    }
    for (const key of keys) this.active.delete(key);
    this.running--;
    this.start();
  }

  private retry(keys: readonly string[], error: unknown): void {
    if (!(error instanceof Postponed)) this.owner.failed(this.purpose, error);
    const jitter = 1 - Math.random() / 4;
    for (const key of keys) {
      if (error instanceof RemoteError) this.isolated.add(key);
      const failures = this.failures.get(key) ?? 0;
      this.failures.set(key, failures + 1);
      const pause = Math.min(FIRST_BACKOFF_MS * 2 ** failures, MAX_BACKOFF_MS) * jitter;
      this.retryTimers.set(key, setTimeout(() => this.add([key], "background"), pause).unref());
    }
  }
}

/** All of the agents' background work. */
export class WorkQueues {
  stopped = false;
  private readonly underWay = new Set<Promise<void>>();
  private firstFailure: unknown;

  constructor(private readonly warn: (message: string) => void) {}

  /** `purpose` completes "cannot ...". */
  open(purpose: string, work: (keys: string[]) => Promise<void>, limits: QueueLimits = {}): WorkQueue {
    return new WorkQueue(this, purpose, work, { batch: 64, parallel: 1, ...limits });
  }

  track(work: Promise<void>): void {
    this.underWay.add(work);
    void work.then(() => this.underWay.delete(work));
  }

  failed(purpose: string, error: unknown): void {
    if (this.stopped) return;
    this.firstFailure ??= error;
    this.warn(`cannot ${purpose}: ${messageOf(error)}`);
  }

  /** For a one-shot run: waits until all queues are idle, and throws the first failure. */
  async drain(): Promise<void> {
    while (this.underWay.size > 0) await Promise.all(this.underWay);
    if (this.firstFailure) throw this.firstFailure;
  }
}
