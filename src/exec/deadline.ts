import type { Subprocess } from "bun";

/** The time that a child has left once it is preempted. */
const PREEMPTED_MS = 2000;
/** The time between SIGTERM and SIGKILL. */
const TERM_MS = 1000;
/**
 * How long to wait after SIGKILL. A child stuck in the kernel, or run as another user by a helper, may outlast it.
 */
const ABANDON_MS = 1000;

/** The timeout of one child process. */
export class Deadline implements Disposable {
  private readonly timers: Timer[] = [];
  /** Resolves at the timeout, with the text to report. */
  private readonly expiry = Promise.withResolvers<string>();

  constructor(
    milliseconds: number,
    private readonly preempt?: AbortSignal,
  ) {
    this.endIn(milliseconds, `no answer within ${milliseconds / 1000} s`);
    if (preempt?.aborted) this.shorten();
    else preempt?.addEventListener("abort", this.shorten);
  }

  private readonly shorten = (): void =>
    this.endIn(PREEMPTED_MS, `no answer within ${PREEMPTED_MS / 1000} s, while ${this.preempt?.reason}`);

  private endIn(milliseconds: number, reason: string): void {
    this.timers.push(setTimeout(this.expiry.resolve, milliseconds, reason));
  }

  /** Waits for the child, and ends it at the timeout. Returns the text to report if it had to. */
  async enforce(child: Subprocess): Promise<string | undefined> {
    const exited = child.exited.then(() => undefined);
    const expiry = await Promise.race([exited, this.expiry.promise]);
    if (expiry === undefined) return undefined;
    for (const [signal, patience] of [
      ["SIGTERM", TERM_MS],
      ["SIGKILL", ABANDON_MS],
    ] as const) {
      try {
        child.kill(signal);
      } catch {
        // A root helper runs it as another user.
      }
      await Promise.race([exited, new Promise((resolve) => this.timers.push(setTimeout(resolve, patience)))]);
    }
    return expiry;
  }

  [Symbol.dispose](): void {
    for (const timer of this.timers) clearTimeout(timer);
    this.preempt?.removeEventListener("abort", this.shorten);
  }
}
