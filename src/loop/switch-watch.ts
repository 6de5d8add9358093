import { connect, type Socket } from "node:net";
import type { HostView } from "../engine/host-view.ts";
import { ovsRunDir } from "../ovs-lib/ovs-lib.ts";
import { ownershipOf } from "../ovs-lib/rows.ts";
import type { SwitchCache } from "../ovs-lib/switch-cache.ts";
import type { PortState, SwitchState } from "../ovs-lib/switch-state.ts";
import { readIfPresent } from "../util/files.ts";

const RECONNECT_MS = 100;
const CONNECT_TIMEOUT_MS = 30_000;

type Peer = "database" | "process";

const isGuest = (port: PortState): boolean => port.portId !== undefined && ownershipOf(port) !== "created";

const hasGuestsOf = (one: SwitchState, other: SwitchState): boolean =>
  one.ports.values().every((port) => {
    const twin = other.ports.get(port.name);
    if (twin === port || !isGuest(port)) return true;
    return twin?.uuid === port.uuid && twin.ofport === port.ofport && twin.portId === port.portId && isGuest(twin);
  });

/** Whether both have the same ports that others have plugged in, such as VMs' NICs. */
export const hasSameGuests = (a: SwitchState, b: SwitchState): boolean =>
  a.ports === b.ports || (hasGuestsOf(a, b) && hasGuestsOf(b, a));

/**
 * Whether `now` has nothing new but ports that ovs-vswitchd has yet to open. Their ofports or errors are about to
 * follow, and a pass before that would keep the switch busy with transactions while the guest waits for its flows.
 */
export function isSameButForUnopened(before: SwitchState, now: SwitchState): boolean {
  if (before === now) return true;
  const unopened = [...now.ports.values()].filter((port) => before.ports.get(port.name) !== port);
  return (
    before.bridges === now.bridges &&
    before.ports.size + unopened.length === now.ports.size &&
    unopened.every((port) => port.interface.fields.ofport === undefined)
  );
}

export interface SwitchListener {
  /** The database may hold something new. */
  changed(): void;
  /** ovs-vswitchd went away, or came back without its flows. */
  restarted(): void;
}

/** Follows the switch without polling it: a monitor on its database, and an idle connection to its control socket. */
export class SwitchWatch {
  private control: Socket | undefined;
  private readonly timers = new Map<Peer, Timer>();
  private stopped = false;
  /** While false, only polling can tell of a restart: the switch is down, elsewhere, or behind a root helper. */
  seesRestarts = false;

  constructor(
    private readonly host: HostView,
    private readonly cache: SwitchCache,
    private readonly listener: SwitchListener,
  ) {
    if (!host.exec.direct) return;
    cache.listener = { changed: listener.changed, closed: () => this.soon("database", () => this.followDatabase()) };
    this.followDatabase();
    this.followProcess(false);
  }

  get seesChanges(): boolean {
    return this.cache.isMonitoring;
  }

  private soon(peer: Peer, reconnect: () => void): void {
    clearTimeout(this.timers.get(peer));
    if (!this.stopped) this.timers.set(peer, setTimeout(reconnect, RECONNECT_MS));
  }

  /** Monitors the database, and tells of what it may have missed. */
  private followDatabase(): void {
    // A failure closes the socket, which is then opened again.
    this.cache
      .replica(this.host.ovs.address)
      .state(CONNECT_TIMEOUT_MS)
      .then(this.listener.changed, () => {});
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
        this.soon("process", () => this.followProcess(true));
      })
      .resume();
  }

  stop(): void {
    this.stopped = true;
    for (const timer of this.timers.values()) clearTimeout(timer);
    this.cache.listener = undefined;
    this.control?.destroy();
  }
}
