import { setTimeout as sleep } from "node:timers/promises";
import { hostNameOf, messageOf } from "nucleon/internal";
import type { Transport } from "../../rpc/index.ts";
import type { Service } from "../service.ts";
import { endpointsOf } from "./endpoints.ts";
import { AgentFailover } from "./failover.ts";
import { OutboxSender } from "./outbox.ts";

const TICK_MS = 1000;

/** The server's side of RPC: answers the agents' calls, sends their notifications, and fails over from dead ones. */
export class Dispatcher {
  private readonly sender: OutboxSender;
  private readonly failover: AgentFailover;
  private timer: Timer | undefined;
  private watching: Promise<void> | undefined;
  private problem: string | undefined;

  constructor(
    private readonly service: Service,
    private readonly transport: Transport,
    private readonly warn: (message: string) => void,
  ) {
    this.sender = new OutboxSender(service.database, transport, warn);
    this.failover = new AgentFailover(service);
  }

  async start(): Promise<void> {
    const { service, sender } = this;
    for (const endpoint of endpointsOf(service, hostNameOf(service.config))) await this.transport.serve(endpoint);
    service.onOutbox = () => void sender.wake();
    await service.database.backend.wakeup?.listen(() => service.onOutbox());
    this.timer = setInterval(() => {
      service.onOutbox();
      this.watching ??= this.watch().finally(() => {
        this.watching = undefined;
      });
    }, TICK_MS);
    service.onOutbox();
  }

  private async watch(): Promise<void> {
    try {
      await this.failover.check();
      this.problem = undefined;
    } catch (error) {
      if (this.problem !== messageOf(error)) this.warn(`cannot look for dead agents: ${messageOf(error)}`);
      this.problem = messageOf(error);
    }
  }

  /** Flushes the outbox for up to one tick. The next server to run sends the rest. */
  async stop(): Promise<void> {
    clearInterval(this.timer);
    this.service.onOutbox = () => {};
    await Promise.race([this.sender.wake(), sleep(TICK_MS, undefined, { ref: false })]);
    await this.watching;
  }
}
