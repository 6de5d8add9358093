import { SwitchCache } from "../ovs-lib/switch-cache.ts";

/**
 * What a daemon keeps of the host between passes. It is never out of date, since the host tells it of each change, and
 * what has not changed is the same object from one reading of the facts to the next.
 */
export class HostCache {
  readonly switch = new SwitchCache();
  private isDistrusted = false;

  /** Has the next facts read anew from the host, as after an error. Unchanged objects still stay the same. */
  distrust(): void {
    this.isDistrusted = true;
  }

  closeIfDistrusted(): void {
    if (this.isDistrusted) this.close();
  }

  /** Ends the subscriptions. The next reader starts them again, and reads everything. */
  close(): void {
    this.isDistrusted = false;
    this.switch.close();
  }
}
