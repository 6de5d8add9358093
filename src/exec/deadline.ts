/** The time that a child has left once it is preempted. */
const PREEMPTED_MS = 2000;
/**
 * How long to wait after the kill. A child stuck in the kernel, or run as another user by a helper, may outlast
 * SIGKILL.
 */
const ABANDON_MS = 2000;

/** The timeout of one child process. */
export class Deadline implements Disposable {
  private readonly timers: Timer[] = [];
  private readonly ending = new AbortController();
  private readonly abandoning = Promise.withResolvers<undefined>();
  /** Aborts at the timeout. Its reason is the text to report. */
  readonly ended: AbortSignal = this.ending.signal;
  /** Resolves when the child was killed and still has not exited. */
  readonly abandoned: Promise<undefined> = this.abandoning.promise;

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
    const end = (): void => {
      this.ending.abort(reason);
      this.timers.push(setTimeout(() => this.abandoning.resolve(undefined), ABANDON_MS));
    };
    this.timers.push(setTimeout(end, milliseconds));
  }

  [Symbol.dispose](): void {
    for (const timer of this.timers) clearTimeout(timer);
    this.preempt?.removeEventListener("abort", this.shorten);
  }
}
