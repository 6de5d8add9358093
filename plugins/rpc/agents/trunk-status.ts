import { type Node, same } from "nucleon/internal";
import type { TrunkStatus as Status, SubPort } from "../../trunk/index.ts";
import { Topic } from "../messaging/topics.ts";
import type { Arguments } from "../messaging/transport.ts";
import type { WorkQueue } from "../sync/work-queue.ts";
import type { KnownTrunk } from "../wire/trunks.ts";
import type { AgentContext } from "./context.ts";
import { type Applied, isSetAside } from "./pass-result.ts";
import type { PortStates } from "./port-status.ts";
import { failedToBind, type PortCache, type Trunks } from "./trunks.ts";

/** Neutron binds one port after the other, and must answer within `rpc_response_timeout`. */
const BINDINGS_PER_CALL = 20;

/** Whether the port has its end of a patch pair on br-int. */
function isJoined(node: Node, portId: string): boolean {
  const port = node.lookup("ports", portId);
  return port !== undefined && node.interfacesFor(port).some(({ ofport }) => ofport);
}

/**
 * Has the server bind the subports of the trunks whose parent is bound here, and reports those trunks. On a
 * migration's destination that waits for the parent's binding, so the subports keep their traffic until the guest moves.
 */
export class TrunkStatus {
  /** By parent, what the last pass made of its trunk. */
  private readonly outcomes = new Map<string, { known: KnownTrunk; status: Status }>();
  /** The subports that the server did not bind when asked. They are tried again at the next full sync. */
  private readonly refused = new Set<string>();
  /** The parents whose trunk is in the queue, or waits for another try. */
  private readonly busy = new Set<string>();
  /** The subports whose own report waits for that. */
  private readonly waiting = new Set<string>();
  /** By parent, what waits while its subports are being bound. */
  private readonly postponed = new Map<string, (() => void)[]>();
  private readonly queue: WorkQueue;

  constructor(
    private readonly context: AgentContext,
    private readonly trunks: Trunks,
    private readonly ports: PortCache,
  ) {
    this.queue = context.queues.open("report a trunk", ([parent]) => this.settle(parent as string), {
      batch: 1,
      parallel: 2,
    });
  }

  sync(): void {
    this.refused.clear();
  }

  private call(method: string, args: Arguments): Promise<unknown> {
    return this.context.backoff.call({ topic: Topic.TRUNK, version: "1.0", namespace: "trunk" }, method, args);
  }

  private isHome(parent: string): boolean {
    return this.ports.get(parent)?.port["binding:host_id"] === this.context.host;
  }

  /** Neutron's agent on a migration's destination takes the subports ahead, and they are left to it. */
  private isBound(parent: string, { port_id }: SubPort): boolean {
    const hosts = [this.context.host, this.ports.get(parent)?.migratingTo ?? ""];
    return hosts.some((host) => this.ports.get(port_id)?.segments.has(host));
  }

  private unboundOf(parent: string): SubPort[] {
    const subPorts = this.isHome(parent) ? (this.trunks.on(parent)?.subPorts ?? []) : [];
    return subPorts.filter(
      (one) => this.ports.get(one.port_id) && !this.isBound(parent, one) && !this.refused.has(one.port_id),
    );
  }

  /** Neutron gives up at the first port that it cannot bind, so the others are then asked for one by one. */
  private async bind(parent: string, subPorts: readonly SubPort[]): Promise<void> {
    const subports = subPorts.map(({ trunk_id, port_id }) => ({ trunk_id, port_id }));
    await this.call("update_subport_bindings", { subports }).finally(() => this.trunks.noteStatus(parent, ""));
    const left = (): SubPort[] => subPorts.filter((one) => !this.isBound(parent, one));
    await this.ports.fetch(left().map(({ port_id }) => port_id));
    for (const one of left()) {
      const known = this.ports.get(one.port_id);
      if (subPorts.length > 1) await this.bind(parent, [one]);
      else if (!known || failedToBind(known, this.context.host)) this.refused.add(one.port_id);
      else throw new Error(`the server has not bound subport ${one.port_id}`);
    }
  }

  /** The status to report, unless the server has it or it is too early to tell. */
  private newsOf(parent: string): Status | undefined {
    const { known, status } = this.outcomes.get(parent) ?? {};
    if (!known || !same(known, this.trunks.on(parent)) || !this.isHome(parent)) return undefined;
    const news = known.subPorts.some((one) => this.refused.has(one.port_id) && !this.isBound(parent, one))
      ? "ERROR"
      : status;
    return news === this.trunks.statusOf(parent) ? undefined : news;
  }

  /**
   * Runs `work` now, or for a subport whose trunk is being bound, after that. Each binding is announced, and the calls
   * that this causes then go in one batch and do not slow the server down.
   */
  afterBinding(portId: string, work: () => void): void {
    const later = this.postponed.get(this.trunks.parentOf(portId) ?? "");
    if (later) later.push(work);
    else work();
  }

  private async settle(parent: string): Promise<void> {
    const later: (() => void)[] = [];
    this.postponed.set(parent, later);
    try {
      // From the end: Neutron 26 binds them from the start, once the parent is up.
      for (let due = this.unboundOf(parent); due.length > 0; due = this.unboundOf(parent))
        await this.bind(parent, due.slice(-BINDINGS_PER_CALL));
      await this.report(parent);
    } finally {
      this.postponed.delete(parent);
      for (const work of later) work();
    }
    this.busy.delete(parent);
    this.context.changed();
  }

  private async report(parent: string): Promise<void> {
    const status = this.newsOf(parent);
    if (!status) return;
    // Noted first, since a pull that overtakes the reply knows better.
    this.trunks.noteStatus(parent, status);
    await this.call("update_trunk_status", { trunk_id: this.trunks.on(parent)?.trunk.id, status }).catch((error) => {
      this.trunks.noteStatus(parent, "");
      throw error;
    });
  }

  private outcomeOf(pass: Applied, { trunk, subPorts, isComplete }: KnownTrunk): Status {
    const { node } = pass;
    const parent = node.lookup("ports", trunk.port_id);
    if (!parent || isSetAside(pass, "trunks", trunk.id) || isSetAside(pass, "ports", parent.id)) return "ERROR";
    if (!isJoined(node, parent.id)) return "DOWN";
    const works = ({ id, port_id }: SubPort): boolean =>
      Boolean(node.lookup("sub_ports", id)) && isJoined(node, port_id);
    return isComplete && subPorts.every(works) ? "ACTIVE" : "DEGRADED";
  }

  /** Returns the subports whose report may be due now. */
  applied(pass: Applied): Set<string> {
    this.outcomes.clear();
    for (const { known, isWhole } of pass.draft.all("trunk")) {
      if (!isWhole) continue;
      const parent = known.trunk.port_id;
      this.outcomes.set(parent, { known, status: this.outcomeOf(pass, known) });
      if (this.busy.has(parent) || (this.unboundOf(parent).length === 0 && !this.newsOf(parent))) continue;
      this.busy.add(parent);
      this.queue.add([parent]);
    }
    for (const id of this.refused) if (!this.trunks.parentOf(id)) this.refused.delete(id);
    const due = new Set(this.waiting.values().filter((id) => !this.isHeld(id)));
    for (const id of due) this.waiting.delete(id);
    return due;
  }

  private isHeld(id: string): boolean {
    const parent = this.trunks.parentOf(id);
    return parent !== undefined && (this.busy.has(parent) || !this.trunks.isWhole(parent));
  }

  /** A subport is up only where it is bound. Its report waits for the trunk's, with which it would vie for the server. */
  screen(states: PortStates): PortStates {
    return new Map(
      states.entries().map(([id, state]) => {
        if (!this.trunks.parentOf(id) || !state) return [id, state];
        if (!this.isHeld(id)) return [id, this.ports.get(id)?.segments.has(this.context.host) ? state : undefined];
        this.waiting.add(id);
        return [id, "unsure"];
      }),
    );
  }
}
