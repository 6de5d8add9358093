import { setTimeout as sleep } from "node:timers/promises";
import { hostNameOf, messageOf } from "nucleon/internal";
import type { Transport } from "../../rpc/index.ts";
import type { Service } from "../service.ts";
import { endpointsOf } from "./endpoints.ts";
import { Courier } from "./outbox.ts";
import { Vigil } from "./vigil.ts";

const TICK_MS = 1000;

/** Looks after the agents: answers their calls, tells them the news, and moves work off the dead. */
export class Dispatcher {
  private readonly courier: Courier;
  private readonly vigil: Vigil;
  private timer: Timer | undefined;
  private watching: Promise<void> | undefined;
  private problem: string | undefined;

  constructor(
    private readonly service: Service,
    private readonly transport: Transport,
    private readonly warn: (message: string) => void,
  ) {
    this.courier = new Courier(service.database, transport, warn);
    this.vigil = new Vigil(service);
  }

  async start(): Promise<void> {
    const { service, courier } = this;
    for (const endpoint of endpointsOf(service, hostNameOf(service.config))) await this.transport.serve(endpoint);
    service.onNews = () => void courier.wake();
    await service.database.backend.bell?.listen(() => service.onNews());
    this.timer = setInterval(() => {
      service.onNews();
      this.watching ??= this.watch().finally(() => {
        this.watching = undefined;
      });
    }, TICK_MS);
    service.onNews();
  }

  private async watch(): Promise<void> {
    try {
      await this.vigil.look();
      this.problem = undefined;
    } catch (error) {
      if (this.problem !== messageOf(error)) this.warn(`cannot look for dead agents: ${messageOf(error)}`);
      this.problem = messageOf(error);
    }
  }

  /** What is still in the outbox is sent by the next server to run. */
  async stop(): Promise<void> {
    clearInterval(this.timer);
    this.service.onNews = () => {};
    await Promise.race([this.courier.wake(), sleep(TICK_MS, undefined, { ref: false })]);
    await this.watching;
  }
}
