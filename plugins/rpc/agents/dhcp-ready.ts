import { DeviceOwner } from "nucleon/internal";
import { Topic } from "../messaging/topics.ts";
import type { WorkQueue } from "../sync/work-queue.ts";
import type { KnownPort } from "../wire/resources.ts";
import type { AgentContext } from "./context.ts";
import { ServerClient } from "./server-client.ts";

/** Tells the server which ports can get their lease. Until then it keeps them DOWN. */
export class DhcpReadiness {
  /** The revision at which each port was last handled. */
  private readonly reported = new Map<string, number>();
  private readonly bound: WorkQueue;
  private readonly unbound: WorkQueue;

  constructor(context: AgentContext) {
    const tell = (port_ids: string[]): Promise<void> =>
      new ServerClient(context).tell(Topic.CORE, "1.5", "dhcp_ready_on_ports", { port_ids });
    this.bound = context.queues.open("report ports as ready for DHCP", tell, { batch: 16 });
    // Unbound ports have their own queue, since the server sleeps for seconds on each.
    this.unbound = context.queues.open("report a port as ready for DHCP", tell, { batch: 1, parallel: 8 });
  }

  /** `served` are the ports that dnsmasq now knows, and `announced` those that came by a notification. */
  update(served: readonly KnownPort[], announced: WeakSet<KnownPort>, all: ReadonlySet<string>): void {
    for (const known of served) {
      const { port, revision, isActive, isBound } = known;
      if (this.reported.get(port.id) === revision || port.device_owner === DeviceOwner.FLOATING_IP) continue;
      this.reported.set(port.id, revision);
      const isLive = announced.has(known);
      if (isLive || !isActive) (isBound ? this.bound : this.unbound).add([port.id], isLive ? "now" : "background");
    }
    for (const id of this.reported.keys()) if (!all.has(id)) this.reported.delete(id);
  }
}
