import { connect, type Socket } from "node:net";
import type { HostView } from "../engine/host-view.ts";
import { ovsRunDir } from "../ovs-lib/ovs-lib.ts";
import { Replica } from "../ovs-lib/replica.ts";
import { ownershipOf } from "../ovs-lib/rows.ts";
import type { SwitchState } from "../ovs-lib/switch-state.ts";
import { readIfPresent } from "../util/files.ts";
import { fingerprint } from "../util/text.ts";

const RECONNECT_MS = 100;
const CONNECT_TIMEOUT_MS = 30_000;

/** A fingerprint of all bridges and ports. */
export const switchPrint = ({ bridges, ports }: SwitchState): string =>
  fingerprint([...bridges.values(), ...ports.values()].sort((a, b) => (a.uuid < b.uuid ? -1 : 1)));

/** A fingerprint of the ports that others have plugged in, such as VMs' NICs. */
export const guestsPrint = ({ ports }: SwitchState): string =>
  fingerprint(
    [...ports.values()]
      .filter((port) => port.portId !== undefined && ownershipOf(port) !== "created")
      .map(({ uuid, ofport, portId }) => `${uuid} ${ofport} ${portId}`)
      .sort(),
  );

export interface SwitchListener {
  /** The database may hold something new. */
  changed(): void;
  /** ovs-vswitchd went away, or came back without its flows. */
  restarted(): void;
}

/** Follows the switch without polling it: a monitor on its database, and an idle connection to its control socket. */
export class SwitchWatch {
  replica: Replica | undefined;
  private control: Socket | undefined;
  private readonly timers = new Set<Timer>();
  private stopped = false;
  /** While false, only polling can tell of a restart: the switch is down, elsewhere, or behind a root helper. */
  seesRestarts = false;

  constructor(
    private readonly host: HostView,
    private readonly listener: SwitchListener,
  ) {
    if (!host.exec.direct) return;
    this.followDatabase();
    this.followProcess(false);
  }

  get seesChanges(): boolean {
    return this.replica?.socket.closed === false;
  }

  private soon(work: () => void): void {
    if (this.stopped) return;
    const timer = setTimeout(() => {
      this.timers.delete(timer);
      work();
    }, RECONNECT_MS);
    this.timers.add(timer);
  }

  private followDatabase(): void {
    const { changed } = this.listener;
    this.replica = new Replica(this.host.ovs.address, {
      changed,
      closed: () => this.soon(() => this.followDatabase()),
    });
    // A failure closes the socket, which is then opened again.
    this.replica.state(CONNECT_TIMEOUT_MS).then(changed, () => {});
  }

  private followProcess(wasAway: boolean): void {
    const pid = readIfPresent(`${ovsRunDir()}/ovs-vswitchd.pid`)?.trim();
    this.control = connect({ path: `${ovsRunDir()}/ovs-vswitchd.${pid}.ctl` })
      .on("connect", () => {
        this.seesRestarts = true;
        if (wasAway) this.listener.restarted();
      })
      .on("error", () => {})
      .on("close", () => {
        if (this.seesRestarts && !this.stopped) this.listener.restarted();
        this.seesRestarts = false;
        this.soon(() => this.followProcess(true));
      })
      .resume();
  }

  stop(): void {
    this.stopped = true;
    for (const timer of this.timers) clearTimeout(timer);
    this.replica?.socket.close();
    this.control?.destroy();
  }
}
