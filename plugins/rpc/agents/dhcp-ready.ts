import { DeviceOwner } from "nucleon/internal";
import { Topic } from "../messaging/topics.ts";
import type { WorkQueue } from "../sync/work-queue.ts";
import type { DhcpPort } from "./cloud/rows.ts";
import type { AgentContext } from "./context.ts";
import { type Applied, hasFailed, isSetAside } from "./pass-result.ts";
import { ServerClient } from "./server-client.ts";

/** Tells the server which ports can get their lease. Until then it keeps them DOWN. */
export class DhcpReadiness {
  /** By network, the revision at which each port was last handled. */
  private readonly reported = new Map<string, Map<string, number>>();
  private readonly bound: WorkQueue;
  private readonly unbound: WorkQueue;

  constructor(context: AgentContext) {
    const tell = (port_ids: string[]): Promise<void> =>
      new ServerClient(context).tell(Topic.CORE, "1.5", "dhcp_ready_on_ports", { port_ids });
    this.bound = context.queues.open("report ports as ready for DHCP", tell, { batch: 16 });
    // Unbound ports have their own queue, since the server sleeps for seconds on each.
    this.unbound = context.queues.open("report a port as ready for DHCP", tell, { batch: 1, parallel: 8 });
  }

  /** Reports the ports that a pass has begun to serve. One that is ACTIVE is reported only after a notification. */
  update(pass: Applied): void {
    for (const id of pass.touched.leases) {
      const [leases] = pass.draft.about("leases", id);
      const before = this.reported.get(id);
      const isServed = leases?.isReady && !hasFailed(pass, `qdhcp-${id}`);
      const revisions = new Map<string, number>();
      for (const lease of leases?.ports ?? []) {
        const { port, revision } = lease;
        const last = before?.get(port.id);
        const isDue = isServed && last !== revision && !isSetAside(pass, "ports", port.id);
        if (isDue) this.report(lease);
        if (isDue || last !== undefined) revisions.set(port.id, isDue ? revision : (last as number));
      }
      if (leases) this.reported.set(id, revisions);
      else this.reported.delete(id);
    }
  }

  private report({ port, isActive, isBound, isAnnounced }: DhcpPort): void {
    if (port.device_owner === DeviceOwner.FLOATING_IP || (isActive && !isAnnounced)) return;
    (isBound ? this.bound : this.unbound).add([port.id], isAnnounced ? "now" : "background");
  }
}
