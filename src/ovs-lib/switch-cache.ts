import { Replica, type ReplicaListener } from "./replica.ts";
import { emptySwitchState } from "./switch-state.ts";

/** The connections to the switch, and what was last read from it. A command has one for its run, and a daemon for life. */
export class SwitchCache {
  /** The latest state, which lends its unchanged bridges and ports to the next. */
  state = emptySwitchState();
  listener: ReplicaListener | undefined;
  private current: Replica | undefined;

  get isMonitoring(): boolean {
    return this.current?.isMonitoring === true;
  }

  /** The replica of the database at the address. It connects again if it has to. */
  replica(address: string): Replica {
    if (this.current?.address === address && !this.current.socket.closed) return this.current;
    this.current?.socket.close();
    this.current = new Replica(address, this.state, {
      changed: () => this.listener?.changed(),
      closed: () => this.listener?.closed(),
    });
    return this.current;
  }

  /** Closes the connections. The next reader opens them again, and reads everything. */
  close(): void {
    this.current?.socket.close();
  }
}
