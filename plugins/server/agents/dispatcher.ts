import { setTimeout as sleep } from "node:timers/promises";
import { hostNameOf, messageOf } from "nucleon";
import type { Transport } from "../../rpc/index.ts";
import { SYSTEM } from "../api/context.ts";
import { serverOpt } from "../options.ts";
import { isAlive } from "../resources/liveness.ts";
import { failOver, hasStrandedWork } from "../resources/scheduling.ts";
import type { Service } from "../service.ts";
import { endpointsOf } from "./endpoints.ts";
import { Courier } from "./outbox.ts";

const TICK_MS = 1000;

/** Looks after the agents: answers their calls, tells them the news, and moves work off the dead. */
export class Dispatcher {
  private readonly courier: Courier;
  private timer: Timer | undefined;
  private watching: Promise<void> | undefined;
  /** Since when some agent has been alive without a break. */
  private hearingSince = Date.now();

  constructor(
    private readonly service: Service,
    private readonly transport: Transport,
    private readonly warn: (message: string) => void,
  ) {
    this.courier = new Courier(service.database, transport, warn);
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

  /**
   * When the server, its database or the broker was away, every agent looks dead, and the first to report again
   * would be handed everyone's work. So all get the time to report before any is given up.
   */
  private async watch(): Promise<void> {
    const { service } = this;
    try {
      const agents = await service.database.read((db) => db.all("agents"));
      if (!agents.some((agent) => isAlive(service.config, agent))) this.hearingSince = Date.now();
      if (Date.now() - this.hearingSince < service.config.get(serverOpt.agentDownTime) * 1000) return;
      if (await service.read(SYSTEM, hasStrandedWork)) await service.write(SYSTEM, failOver);
    } catch (error) {
      if (Date.now() - this.hearingSince > 2 * TICK_MS) this.warn(`cannot look for dead agents: ${messageOf(error)}`);
      this.hearingSince = Date.now();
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
