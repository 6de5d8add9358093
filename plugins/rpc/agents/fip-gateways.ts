import { type AgentMode, cachedBy, memo } from "nucleon/internal";
import { Topic } from "../messaging/topics.ts";
import { RemoteError } from "../messaging/transport.ts";
import { Postponed, type WorkQueue } from "../sync/work-queue.ts";
import { type KnownRouter, type RouterPort, routerPortSchema } from "../wire/routers.ts";
import type { Draft } from "./cloud/draft.ts";
import type { AgentContext } from "./context.ts";
import { ServerClient } from "./server-client.ts";

/** The external networks on which these routers need this node's port. */
const networksUsedBy = cachedBy((routers: readonly { known: KnownRouter }[]) => {
  const networks = new Set<string>();
  for (const { known } of routers) if (known.fipGateway) networks.add(known.fipGateway.port.network_id);
  return networks;
});

/** The external network on which the server has refused this router's node a port. */
const awaitedNetworkOf = ({ gateway, fipGatewayFault }: KnownRouter): string | undefined =>
  fipGatewayFault && gateway?.port.network_id;

/** Gets and gives up this node's floating IP gateway ports: one on each external network of its distributed routers. */
export class FipGateways {
  /** The calls in flight, by network. */
  private readonly calls = new Map<string, Promise<RouterPort | null>>();
  private networks: ReadonlySet<string> = new Set();
  private readonly releases: WorkQueue;
  private readonly retries: WorkQueue;
  private readonly server: ServerClient;

  constructor(
    private readonly context: AgentContext,
    private readonly mode: AgentMode,
    private readonly routers: ReadonlyMap<string, KnownRouter>,
    /** Fetches again the routers that have their gateway on a network. */
    private readonly refreshBehind: (networkId: string) => void,
  ) {
    const { queues } = context;
    this.server = new ServerClient(context);
    this.releases = queues.open("give up a floating IP gateway", ([id]) => this.release(id as string), { batch: 1 });
    this.retries = queues.open("get a floating IP gateway", ([id]) => this.retry(id as string), { batch: 1 });
  }

  /** The server makes the port when it is first asked, so fetches that run side by side share one call. */
  private ask(network_id: string): Promise<RouterPort | null> {
    const args = { network_id, host: this.context.host };
    return memo(this.calls, network_id, () =>
      this.server
        .call(Topic.L3, "1.2", "get_agent_gateway_port", args, routerPortSchema.nullable())
        .finally(() => this.calls.delete(network_id)),
    );
  }

  /** Gives the port to fetched routers that lack it. A full external network fails only the floating IPs that need it. */
  async addTo(routers: readonly KnownRouter[]): Promise<void> {
    if (this.context.checking || (this.mode !== "dvr" && this.mode !== "dvr_snat")) return;
    const lacking = routers.filter(({ router, gateway, fipGateway }) => router.distributed && gateway && !fipGateway);
    for (const [networkId, group] of Map.groupBy(lacking, ({ gateway }) => gateway?.port.network_id as string)) {
      try {
        const port = await this.ask(networkId);
        for (const router of group) router.fipGateway = port ?? undefined;
      } catch (error) {
        if (!(error instanceof RemoteError)) throw error;
        for (const router of group)
          router.fipGatewayFault = `the server gives this node no port on network ${networkId}: ${error.exception}`;
      }
    }
  }

  /** Keeps asking for the ports that these routers were refused. */
  retryLater(routers: readonly KnownRouter[]): void {
    this.retries.add(routers.flatMap((known) => awaitedNetworkOf(known) ?? []));
  }

  private async retry(networkId: string): Promise<void> {
    if (!this.routers.values().some((known) => awaitedNetworkOf(known) === networkId)) return;
    await this.ask(networkId).catch((error: unknown) => {
      throw error instanceof RemoteError ? new Postponed() : error;
    });
    this.refreshBehind(networkId);
  }

  /** Deletes the ports that no router needs any more, to free their public addresses. An unknown router may need any. */
  releaseUnused(draft: Pick<Draft, "all">): void {
    const used = networksUsedBy(draft.all("router"));
    const isAllKnown = draft.all("preserved").every(({ collection }) => collection !== "routers");
    if (isAllKnown) this.releases.add(this.networks.difference(used));
    this.networks = isAllKnown ? used : used.union(this.networks);
  }

  private async release(network_id: string): Promise<void> {
    if (this.networks.has(network_id)) return;
    await this.server.tell(Topic.L3, "1.7", "delete_agent_gateway_port", { network_id, host: this.context.host });
    this.refreshBehind(network_id);
  }
}
