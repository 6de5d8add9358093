/** A server's workers send their messages side by side, but no more than this far out of order. */
const MEMORY_MS = 30_000;

/** Which port has lately left which endpoint. It tells the messages that fit from those that may be out of order. */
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
