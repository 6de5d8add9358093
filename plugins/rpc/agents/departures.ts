/** The longest that the server's workers reorder messages. */
const MEMORY_MS = 30_000;

/** Which port has recently left which endpoint, to detect FDB messages that are out of order. */
export class Departures {
  /** Oldest first. */
  private readonly times = new Map<string, number>();

  note(port: string, endpoint: string): void {
    const key = `${port} ${endpoint}`;
    this.times.delete(key);
    this.times.set(key, performance.now());
  }

  has(port: string, endpoint: string): boolean {
    return performance.now() - (this.times.get(`${port} ${endpoint}`) ?? -MEMORY_MS) < MEMORY_MS;
  }

  forgetOld(): void {
    for (const [key, time] of this.times) {
      if (performance.now() - time < MEMORY_MS) return;
      this.times.delete(key);
    }
  }
}
