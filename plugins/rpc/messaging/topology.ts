import type { Channel, ChannelModel } from "amqplib";
import { brokerMessageOf, inequivalentArgument } from "./broker-errors.ts";
import type { BrokerSettings, QueueKind } from "./settings.ts";

type ExchangeKind = Omit<QueueKind, "arguments">;

const EXCHANGE_FLAGS: Record<string, keyof ExchangeKind> = { durable: "durable", auto_delete: "autoDelete" };

/**
 * Declares oslo.messaging's exchanges and queues. Whoever comes first decides their properties, and
 * a broker refuses any other declaration. What exists carries messages all the same, so it is used.
 */
export class Topology {
  private channel: Channel | undefined;
  private last: Promise<unknown> = Promise.resolve();
  /** Each exchange that was declared, as the broker took it. */
  private readonly exchanges = new Map<string, ExchangeKind>();

  constructor(
    private readonly connection: ChannelModel,
    private readonly settings: BrokerSettings,
    private readonly differs: (refusal: string) => void,
  ) {}

  /** Runs declarations one at a time on a channel of their own, since a refusal closes its channel. */
  private async declare(step: (channel: Channel) => Promise<unknown>): Promise<void> {
    const turn = this.last.then(async () => {
      // The step that caused an error reports it.
      this.channel ??= (await this.connection.createChannel()).on("error", () => (this.channel = undefined));
      await step(this.channel);
    });
    this.last = turn.catch(() => {});
    await turn;
  }

  private async exchange(name: string, type: string, wanted: ExchangeKind): Promise<string> {
    const known = this.exchanges.get(name);
    // An auto-delete exchange goes with its last queue, so it is declared each time.
    if (known && !known.autoDelete) return name;
    const { durable, autoDelete } = known ?? wanted;
    const kind = { durable, autoDelete };
    for (const flipped = new Set<string>(); ; ) {
      try {
        await this.declare((channel) => channel.assertExchange(name, type, kind));
        this.exchanges.set(name, kind);
        return name;
      } catch (error) {
        const flag = EXCHANGE_FLAGS[inequivalentArgument(brokerMessageOf(error)) ?? ""];
        if (!flag || flipped.has(flag)) throw error;
        this.differs(brokerMessageOf(error));
        flipped.add(flag);
        kind[flag] = !kind[flag];
      }
    }
  }

  topicExchange(): Promise<string> {
    return this.exchange(this.settings.exchange, "topic", this.settings.topics);
  }

  fanoutExchange(topic: string): Promise<string> {
    return this.exchange(`${topic}_fanout`, "fanout", { durable: this.settings.durableFanouts, autoDelete: true });
  }

  async queue(name: string, kind: QueueKind): Promise<void> {
    try {
      await this.declare((channel) => channel.assertQueue(name, kind));
    } catch (error) {
      if (!inequivalentArgument(brokerMessageOf(error))) throw error;
      this.differs(brokerMessageOf(error));
    }
  }

  /** The queue that takes the messages with this routing key, and bears its name. */
  async topicQueue(key: string): Promise<void> {
    const exchange = await this.topicExchange();
    await this.queue(key, this.settings.topics);
    await this.declare((channel) => channel.bindQueue(key, exchange, key));
  }
}
