import { field as f, listSome } from "nucleon/internal";
import * as z from "zod";
import { Topic } from "../messaging/topics.ts";
import type { WorkQueue } from "../sync/work-queue.ts";
import { listOf } from "../wire/fields.ts";
import type { AgentContext } from "./context.ts";
import { ServerClient } from "./server-client.ts";

/** A port that is up on this node. */
export interface WiredPort {
  /** Identifies the interface, so that a VM's replugged NIC is noticed. */
  device: string;
  /** It is only expected here, at the end of a migration. */
  expected: boolean;
  revision: number;
  /** The server has it as ACTIVE, as of that revision. */
  isActive: boolean;
}

/** By port: up, down, or "unsure" if its namespace failed in this pass. */
export type PortStates = ReadonlyMap<string, WiredPort | "unsure" | undefined>;

const answer = z.object({ failed_devices_up: listOf(f.id), failed_devices_down: listOf(f.id) });

/** Reports ports up and down. A status that the server already has is not sent, so a restart costs it nothing. */
export class PortStatus {
  private readonly wired = new Map<string, WiredPort>();
  /** The ports that may need a report, though no pass changes them. */
  private due = new Set<string>();
  private reported: Map<string, WiredPort | undefined> | undefined;
  private readonly queue: WorkQueue;

  constructor(private readonly context: AgentContext) {
    this.queue = context.queues.open("report the status of ports", (ids) => this.report(ids), { batch: 16 });
  }

  get count(): number {
    return this.wired.size;
  }

  /** The port is reported up once more, unless the server has it as ACTIVE. */
  repeatIfDown(id: string): void {
    const before = this.reported?.get(id);
    if (before) this.reported?.set(id, { ...before, revision: -1 });
    this.due.add(id);
  }

  private needsReport(id: string): boolean {
    const [now, before] = [this.wired.get(id), this.reported?.get(id)];
    if (!now || !before) return now !== undefined || Boolean(this.reported?.has(id));
    return (
      now.device !== before.device ||
      now.expected !== before.expected ||
      (!now.isActive && now.revision !== before.revision)
    );
  }

  /** Takes the ports that a pass may have changed. `previous` are those that were up when the agent last ran. */
  update(states: PortStates, previous: readonly string[]): void {
    const { wired } = this;
    for (const [id, state] of states) {
      if (!state) wired.delete(id);
      else if (state !== "unsure") wired.set(id, state);
      this.due.add(id);
    }
    const isFirst = !this.reported;
    this.reported ??= new Map([
      ...previous.filter((id) => states.get(id) !== "unsure").map((id) => [id, undefined] as const),
      ...[...wired].filter(([, { isActive, expected }]) => isActive && !expected),
    ]);
    this.due = new Set([...this.due, ...(isFirst ? previous : [])].filter((id) => this.needsReport(id)));
    this.queue.add(this.due, isFirst ? "background" : "now");
  }

  private async send(up: string[], down: string[]): Promise<string[]> {
    if (up.length + down.length === 0) return [];
    const { host } = this.context;
    // Without refresh_tunnels, the server may fail to tell other nodes to flood to this one.
    const args = { devices_up: up, devices_down: down, agent_id: `ovs-agent-${host}`, host, refresh_tunnels: true };
    const failed = await new ServerClient(this.context).call(Topic.CORE, "1.5", "update_device_list", args, answer);
    return [...failed.failed_devices_up, ...failed.failed_devices_down];
  }

  private async report(asked: string[]): Promise<void> {
    const { reported = new Map() } = this;
    const ids = asked.filter((id) => this.needsReport(id));
    const up = ids.filter((id) => this.wired.has(id));
    const wired = new Map(up.map((id) => [id, this.wired.get(id)]));
    // Report a replugged port down first: Nova waits for a rebooted VM's port to go from down to up.
    const replugged = up.filter((id) => reported.get(id) && reported.get(id)?.device !== wired.get(id)?.device);
    for (const id of up) if (!reported.has(id)) reported.set(id, undefined);
    await this.send([], replugged);
    const failed = await this.send(
      up,
      ids.filter((id) => !wired.has(id)),
    );
    for (const id of ids.filter((one) => !failed.includes(one))) {
      if (wired.has(id)) reported.set(id, wired.get(id));
      else reported.delete(id);
    }
    // Requeue ports whose state a pass has changed during the call.
    this.queue.add(ids.filter((id) => !failed.includes(id) && this.needsReport(id)));
    if (failed.length > 0) throw new Error(`the server failed on ${listSome(failed)}`);
  }
}
