import type { Node } from "nucleon/internal";
import { routerNamespaceName, snatNamespaceName } from "../../l3/index.ts";
import { Topic } from "../messaging/topics.ts";
import type { KnownRouter } from "../wire/routers.ts";
import type { Draft } from "./cloud/draft.ts";
import type { AgentContext } from "./context.ts";
import { ServerClient } from "./server-client.ts";

/** A new HA port is DOWN for a moment, which is worth no warning. */
const PATIENCE_MS = 30_000;

/** Watches the status of Neutron's HA ports, which says whether a new keepalived would hear the other hosts. */
export class HaPorts {
  /** The namespaces found at the start, while the statuses may predate a reboot. */
  private namespaces: ReadonlySet<string> | undefined;
  /** By router, since when its HA port has been down. */
  private downSince = new Map<string, number>();

  constructor(
    private readonly context: AgentContext,
    node: Node,
  ) {
    // Our own OVS agent installs its flows before it starts any daemon.
    if (!context.agents.includes("ovs") && !context.checking) this.namespaces = new Set(node.facts.namespaces.keys());
  }

  /**
   * After a reboot, HA ports are ACTIVE though Neutron's OVS agent has yet to wire them. The server then sets them DOWN,
   * so that the agent reports them again. Returns whether it did, which outdates these routers.
   */
  async resetAfterReboot(routers: readonly KnownRouter[]): Promise<boolean> {
    const { namespaces, context } = this;
    const isGone = ({ router }: KnownRouter): boolean =>
      !namespaces?.has(router.distributed ? snatNamespaceName(router) : routerNamespaceName(router));
    const isStale = namespaces !== undefined && routers.some((known) => known.haPort?.isActive && isGone(known));
    if (isStale)
      await new ServerClient(context).tell(Topic.L3, "1.10", "update_all_ha_network_port_statuses", {
        host: context.host,
      });
    this.namespaces = undefined;
    return isStale;
  }

  /** Warns of the HA ports that stay down. */
  warningsOf(draft: Draft): string[] {
    const now = performance.now();
    const before = this.downSince;
    const down = draft.all("haPortDown");
    this.downSince = new Map(down.map(({ id }) => [id, before.get(id) ?? now]));
    if (down.some(({ id }) => !before.has(id))) setTimeout(this.context.changed, PATIENCE_MS + 100).unref();
    return [...this.downSince].flatMap(([id, since]) =>
      now - since >= PATIENCE_MS ? `router ${id}: its HA port is not ACTIVE, so keepalived cannot start` : [],
    );
  }
}
