/** The idle seconds after which a burst of changes counts as over. */
const IDLE_SECONDS = 30;
/** Below this growth it is not worth a full collection, which also drops the compiled code. */
const LEAST_GROWTH = 1.1;

/** Gives memory back to the system once the daemon is at rest. */
export class MemoryRelease {
  private idleSeconds = 0;
  private restingBytes = 0;

  passBegan(): void {
    this.idleSeconds = 0;
  }

  tick(): void {
    this.idleSeconds++;
    if (this.idleSeconds === IDLE_SECONDS && process.memoryUsage.rss() > this.restingBytes * LEAST_GROWTH) {
      Bun.shrink();
      this.restingBytes = 0;
    }
    // The pages go back some time after the collection.
    if (this.idleSeconds === IDLE_SECONDS + 5) this.restingBytes ||= process.memoryUsage.rss();
  }
}
