import type { Node, Router } from "nucleon/internal";
import { notifiedStateOf } from "../../ha/index.ts";
import { Topic } from "../messaging/topics.ts";
import type { WorkQueue } from "../sync/work-queue.ts";
import type { AgentContext } from "./context.ts";
import { ServerClient } from "./server-client.ts";

const POLL_MS = 500;
/** Bounds a call: Neutron rebinds every port of a router that became active before it answers. */
const ROUTERS_PER_CALL = 16;
const UNKNOWN = "unknown";

/** Reports which of this node's HA routers are active. The server then binds their ports here. */
export class HaStates {
  /** By router, the state that the server has. */
  private readonly atServer = new Map<string, string>();
  /** The routers that are queued, being reported, or waiting for a retry. */
  private readonly pending = new Set<string>();
  private readonly queue: WorkQueue;
  private routers = new Map<string, Router>();
  private node: Node | undefined;
  private timer: Timer | undefined;

  constructor(private readonly context: AgentContext) {
    this.queue = context.queues.open("report the state of HA routers", (ids) => this.report(ids), {
      batch: ROUTERS_PER_CALL,
      parallel: 2,
    });
  }

  /** Takes a fetched router's `_ha_state`. The reply may be older than our last report, so a mismatch only asks for another. */
  fetched(id: string, state: string): void {
    const before = this.atServer.get(id) ?? state;
    this.atServer.set(id, before === state ? state : UNKNOWN);
  }

  /** Follows the HA routers of an applied model. */
  follow(node: Node): void {
    const isUnchanged = node.cloud.routers === this.node?.cloud.routers;
    this.node = node;
    if (isUnchanged && this.timer) return;
    const here = node.cloud.routers.filter((router) => router.ha && node.carries(router));
    const before = this.routers;
    this.routers = new Map(here.map((router) => [router.id, router]));
    for (const id of before.keys()) if (!this.routers.has(id)) this.atServer.delete(id);
    this.poll();
  }

  private changes(ids: Iterable<string>): [id: string, state: string][] {
    const { node } = this;
    return [...ids].flatMap((id) => {
      const router = this.routers.get(id);
      const state = node && router && notifiedStateOf(node, router);
      return state && state !== this.atServer.get(id) ? [[id, state]] : [];
    });
  }

  private poll(): void {
    if (this.context.checking) return;
    const due = this.changes(this.routers.keys().filter((id) => !this.pending.has(id))).map(([id]) => id);
    for (const id of due) this.pending.add(id);
    this.queue.add(due);
  }

  private async report(ids: string[]): Promise<void> {
    const changes = this.changes(ids);
    // A call that fails may still have taken effect.
    for (const [id] of changes) this.atServer.set(id, UNKNOWN);
    const args = { host: this.context.host, states: Object.fromEntries(changes) };
    if (changes.length > 0)
      await new ServerClient(this.context).tell(Topic.L3, "1.5", "update_ha_routers_states", args);
    for (const [id, state] of changes) if (this.routers.has(id)) this.atServer.set(id, state);
    for (const id of ids) this.pending.delete(id);
  }

  /** Reports what differs without waiting out the backoff, once the server answers again. */
  retry(): void {
    this.queue.add(this.pending);
  }

  start(): void {
    this.timer = setInterval(() => this.poll(), POLL_MS);
  }

  stop(): void {
    clearInterval(this.timer);
  }
}
