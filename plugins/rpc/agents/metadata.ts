import { DeviceOwner, isGuestPort, type Node, type Port, unique } from "nucleon/internal";
import * as z from "zod";
import {
  agentSettings,
  type Caller,
  type Instance,
  metadataOptions,
  type MetadataAgent as Service,
  startMetadataAgent,
} from "../../metadata/index.ts";
import { Topic } from "../messaging/topics.ts";
import type { Arguments } from "../messaging/transport.ts";
import type { WorkQueue } from "../sync/work-queue.ts";
import { portSchema } from "../wire/resources.ts";
import type { Agent, AgentState } from "./agent.ts";
import type { AgentContext } from "./context.ts";
import type { Applied } from "./pass-result.ts";
import { ServerClient } from "./server-client.ts";

/** How long a look-up is cached. A booting VM asks dozens of times, and no address changes hands this fast. */
const CACHE_TTL_MS = 2000;
const WARNING_INTERVAL_MS = 10_000;

const INTERFACE_OWNERS = [DeviceOwner.ROUTER_INTERFACE, DeviceOwner.DISTRIBUTED_INTERFACE, DeviceOwner.HA_INTERFACE];

/**
 * Answers the node's metadata proxies. It asks the server who the caller is, since only that knows every VM behind a
 * router.
 */
export class MetadataAgent implements Agent {
  readonly endpoints = [];
  private readonly recent = new Map<string, Promise<Instance | undefined>>();
  private readonly queue: WorkQueue;
  private service: Service | undefined;
  /** The socket settings that the service started with. */
  private startedWith: string | undefined;
  private isRunning = false;
  private quietUntil = 0;

  constructor(
    private readonly context: AgentContext,
    private node: Node,
  ) {
    this.queue = context.queues.open("serve metadata", () => this.serve());
  }

  state(): AgentState {
    const { config } = this.context;
    return {
      agent_type: "Metadata agent",
      binary: "neutron-metadata-agent",
      topic: "N/A",
      configurations: {
        metadata_proxy_socket: agentSettings(this.node).socket,
        nova_metadata_host: config.get(metadataOptions.novaHost) ?? "127.0.0.1",
        nova_metadata_port: config.get(metadataOptions.novaPort),
      },
    };
  }

  private async ports(filters: Arguments): Promise<Port[]> {
    const answer = await new ServerClient(this.context).call(
      Topic.CORE,
      "1.0",
      "get_ports",
      { filters },
      z.array(portSchema),
    );
    return answer.map(({ port }) => port);
  }

  private async ask({ routerId, networkId, ip, mac }: Caller): Promise<Instance | undefined> {
    const interfaces = routerId ? await this.ports({ device_id: [routerId], device_owner: INTERFACE_OWNERS }) : [];
    const networks = networkId ? [networkId] : unique(interfaces.map(({ network_id }) => network_id));
    // Stop here, since the server reads an empty list as no filter.
    if (networks.length === 0) return undefined;
    const [port, duplicate] = await this.ports({
      network_id: networks,
      ...(mac ? { mac_address: [mac] } : { fixed_ips: { ip_address: [ip] } }),
    });
    if (!port || duplicate || !isGuestPort(port)) return undefined;
    return { id: port.device_id || port.id, projectId: port.project_id ?? "" };
  }

  findInstance(caller: Caller): Promise<Instance | undefined> {
    const key = JSON.stringify(caller);
    const known = this.recent.get(key);
    if (known) return known;
    const answer = this.ask(caller);
    const forget = (): void => void this.recent.delete(key);
    this.recent.set(key, answer);
    answer.then(() => setTimeout(forget, CACHE_TTL_MS).unref(), forget);
    return answer;
  }

  /** Rate-limited, so that a VM that asks in a loop cannot fill the log. */
  private warn(message: string): void {
    if (performance.now() < this.quietUntil) return;
    this.quietUntil = performance.now() + WARNING_INTERVAL_MS;
    this.context.log.warn(message);
  }

  private get socketSettings(): string {
    const { socket, user, group, config } = agentSettings(this.node);
    return JSON.stringify([socket, user, group, config.get(metadataOptions.socketMode)]);
  }

  private async serve(): Promise<void> {
    const { service: former, socketSettings } = this;
    if (socketSettings === this.startedWith) return;
    this.service = await startMetadataAgent({
      settings: () => agentSettings(this.node),
      findInstance: (caller) => this.findInstance(caller),
      warn: (message) => this.warn(message),
    });
    this.startedWith = socketSettings;
    await former?.stop();
    if (!this.isRunning) await this.service.stop();
  }

  async sync(): Promise<void> {}

  applied({ node }: Applied): void {
    this.node = node;
    if (this.isRunning) this.queue.add(["socket"]);
  }

  start(): void {
    this.isRunning = true;
  }

  stop(): void {
    this.isRunning = false;
    void this.service?.stop();
  }
}
