import { type FloatingIp, memo, type Node, same } from "nucleon/internal";
import { Topic } from "../messaging/topics.ts";
import type { WorkQueue } from "../sync/work-queue.ts";
import type { KnownRouter } from "../wire/routers.ts";
import type { Faults } from "./cloud/faults.ts";
import type { AgentContext } from "./context.ts";
import { hasFailed, isSetAside, type OnApplied, type PassResult } from "./pass-result.ts";
import { ServerClient } from "./server-client.ts";

/** Reports the status of each router's floating IPs. On any report, the server turns the disassociated ones DOWN. */
export class FloatingIpStatus {
  /** By router, the statuses that the server has or is about to get. */
  private readonly statuses = new Map<string, Record<string, string>>();
  /** Each router's floating IPs when the agent last ran, until the first pass has ended. */
  private readonly previous: Map<string, FloatingIp[]>;
  /** Floating IPs that have just lost a resource, which may have been their last. */
  private readonly released = new Set<{ routerId: string; id: string }>();
  /** By router, those that did lose their last. They are named as DOWN, since the server does not track their router. */
  private readonly down = new Map<string, Set<string>>();
  private readonly queue: WorkQueue;

  constructor(
    private readonly context: AgentContext,
    node: Node,
  ) {
    this.previous = Map.groupBy(node.model.serverDriven ? node.cloud.floatingips : [], (fip) => fip.router_id ?? "");
    this.queue = context.queues.open("report floating IPs", ([id]) => this.report(id as string), {
      batch: 1,
      parallel: 2,
    });
  }

  release(routerId: string, id: string): void {
    this.released.add({ routerId, id });
  }

  /** Queues the reports that are due once these routers are applied. */
  afterPass(routers: readonly KnownRouter[], faults: Faults): OnApplied {
    const released = [...this.released];
    return (result) => {
      for (const known of routers) this.update(known, faults, result);
      this.updateRemoved(new Set(routers.map(({ router }) => router.id)), result);
      for (const one of released) {
        if (!this.released.delete(one) || result.node.lookup("floatingips", one.id)) continue;
        memo(this.down, one.routerId, () => new Set()).add(one.id);
        this.queue.add([one.routerId]);
      }
    };
  }

  private update({ router, floatingIps, resources }: KnownRouter, faults: Faults, result: PassResult): void {
    const isCentralHere = router.host === this.context.host;
    const hasFault = (id: string): boolean => faults.has("floatingips", id) || isSetAside(result, "floatingips", id);
    const here = floatingIps.filter(
      ({ fip, withSnat }) =>
        (result.node.lookup("floatingips", fip.id) || hasFault(fip.id)) && (!withSnat || isCentralHere),
    );
    const incomplete = new Set(
      resources.flatMap(({ wire, id, parentId, target }) =>
        isSetAside(result, wire.kind.collection, id) || isSetAside(result, "ports", target?.id ?? "") ? parentId : [],
      ),
    );
    const works = ({ id, port_id }: FloatingIp): boolean =>
      !(
        hasFailed(result, router.id) ||
        hasFault(id) ||
        incomplete.has(id) ||
        isSetAside(result, "ports", port_id ?? "")
      );
    const now = Object.fromEntries(here.map(({ fip }) => [fip.id, works(fip) ? "ACTIVE" : "ERROR"]));
    const before = this.statuses.get(router.id) ?? Object.fromEntries(here.map((one) => [one.fip.id, one.status]));
    this.statuses.set(router.id, now);
    if (!same(now, before)) this.queue.add([router.id]);
  }

  /** Reports the routers whose floating IPs went with them, or went while the agent was not running. */
  private updateRemoved(present: ReadonlySet<string>, { node }: PassResult): void {
    for (const [id, statuses] of this.statuses) {
      if (present.has(id)) continue;
      this.statuses.delete(id);
      if (Object.keys(statuses).length > 0) this.queue.add([id]);
    }
    for (const [id, fips] of this.previous)
      if (id && fips.some((fip) => !node.lookup("floatingips", fip.id))) this.queue.add([id]);
    this.previous.clear();
  }

  private async report(router_id: string): Promise<void> {
    const down = [...(this.down.get(router_id) ?? [])];
    const isUnused = (id: string): boolean => !this.statuses.values().some((statuses) => id in statuses);
    const fip_statuses = {
      ...Object.fromEntries(down.filter(isUnused).map((id) => [id, "DOWN"])),
      ...this.statuses.get(router_id),
    };
    await new ServerClient(this.context).tell(Topic.L3, "1.1", "update_floatingip_statuses", {
      router_id,
      fip_statuses,
    });
    for (const id of down) this.down.get(router_id)?.delete(id);
    if (this.down.get(router_id)?.size === 0) this.down.delete(router_id);
  }
}
