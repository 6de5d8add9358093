import type { Channel, ChannelModel, ConfirmChannel, Message, Options } from "amqplib";
import { messageOf, NucleonError, readInput } from "nucleon";
import { hexId } from "./envelope.ts";
import type { Broker, BrokerSettings } from "./options.ts";
import { type Address, type Endpoint, routingKey } from "./transport.ts";

const CONNECT_TIMEOUT_MS = 10_000;
const CLOSE_TIMEOUT_MS = 2000;
const PROPERTIES = { contentType: "application/json", contentEncoding: "utf-8", persistent: true, priority: 0 };

const portOf = ({ port }: Broker, { tls }: BrokerSettings): number => port ?? (tls ? 5671 : 5672);

/** All that a log may say of a broker. */
export const brokerName = (broker: Broker, settings: BrokerSettings): string =>
  `${broker.hostname.includes(":") ? `[${broker.hostname}]` : broker.hostname}:${portOf(broker, settings)}`;

function tlsOptions({ tls }: BrokerSettings): object {
  if (!tls) return {};
  const { caFile, certFile, keyFile = certFile, verifyHost } = tls;
  return {
    ca: caFile && readInput(caFile),
    cert: certFile && readInput(certFile),
    key: keyFile && readInput(keyFile),
    // As in oslo.messaging, whose files these are: the CA file is what asks for the check.
    rejectUnauthorized: caFile !== undefined || verifyHost,
    ...(!verifyHost && { checkServerIdentity: () => undefined }),
  };
}

export interface SessionEvents {
  /** The connection ended, or a queue was taken away. */
  lost(reason: string): void;
  /** No queue took the call with this id. */
  returned(id: string): void;
}

/** One connection to one broker, with oslo.messaging's exchanges and queues. Any fault ends it for good. */
export class Session {
  private ended = false;
  private readonly declared = new Set<string>();
  /** Messages leave in the order in which they were given, though some wait for a declaration. */
  private sending: Promise<unknown> = Promise.resolve();

  private constructor(
    private readonly settings: BrokerSettings,
    private readonly connection: ChannelModel,
    private readonly input: Channel,
    private readonly output: ConfirmChannel,
    private readonly events: SessionEvents,
  ) {
    for (const source of [connection, input, output]) source.on("error", (error) => this.fail(messageOf(error)));
    connection.on("close", (error) => this.fail(error ? messageOf(error) : "the connection closed"));
    output.on("return", ({ properties }: Message) => events.returned(properties.messageId));
  }

  static async open(broker: Broker, settings: BrokerSettings, events: SessionEvents): Promise<Session> {
    const { connect, credentials } = (await import("amqplib")).default;
    const connection = await connect(
      {
        ...broker,
        port: portOf(broker, settings),
        protocol: settings.tls ? "amqps" : "amqp",
        vhost: encodeURIComponent(settings.vhost),
        heartbeat: settings.heartbeatSeconds,
      },
      {
        noDelay: true,
        keepAlive: true,
        timeout: CONNECT_TIMEOUT_MS,
        clientProperties: { connection_name: `nucleon:${process.pid}` },
        ...(settings.externalLogin && { credentials: credentials.external() }),
        ...tlsOptions(settings),
      },
    );
    // Until the session listens, a fault shows as the failure of the step under way.
    connection.on("error", () => {});
    const input = await connection.createChannel();
    return new Session(settings, connection, input, await connection.createConfirmChannel(), events);
  }

  get isOpen(): boolean {
    return !this.ended;
  }

  private fail(reason: string): void {
    if (this.ended) return;
    void this.close();
    this.events.lost(reason);
  }

  private async consume(queue: string, receive: (body: Buffer) => void): Promise<void> {
    await this.input.consume(
      queue,
      (message) => (message ? receive(message.content) : this.fail(`the queue ${queue} was deleted`)),
      { noAck: true },
    );
  }

  private async declareFanout(channel: Channel, topic: string): Promise<string> {
    const options = { durable: this.settings.durableFanouts, autoDelete: true };
    return (await channel.assertExchange(`${topic}_fanout`, "fanout", options)).exchange;
  }

  private async declareExchange(channel: Channel): Promise<string> {
    const { exchange, topics } = this.settings;
    if (topics.autoDelete || !this.declared.has(""))
      await channel.assertExchange(exchange, "topic", { durable: topics.durable, autoDelete: topics.autoDelete });
    this.declared.add("");
    return exchange;
  }

  private async declareTopic(channel: Channel, key: string): Promise<void> {
    const exchange = await this.declareExchange(channel);
    await channel.assertQueue(key, this.settings.topics);
    await channel.bindQueue(key, exchange, key);
  }

  /** The queue outlives the connection for a while, since a Python server keeps retrying a reply that no queue takes. */
  async listenForReplies(queue: string, receive: (body: Buffer) => void): Promise<void> {
    await this.input.assertQueue(queue, { durable: false, expires: this.settings.replyQueueTtlMs || undefined });
    await this.consume(queue, receive);
  }

  async listen({ topic, host, fanoutOnly }: Endpoint, receive: (body: Buffer) => void): Promise<void> {
    for (const key of fanoutOnly ? [] : [topic, routingKey({ topic, host })]) {
      await this.declareTopic(this.input, key);
      await this.consume(key, receive);
    }
    // Exclusive, so that a process that dies leaves no queue to fill up.
    const { queue } = await this.input.assertQueue(`${topic}_fanout_${hexId()}`, { durable: false, exclusive: true });
    await this.input.bindQueue(queue, await this.declareFanout(this.input, topic), topic);
    await this.consume(queue, receive);
  }

  /** Resolves when the broker has the message. */
  private publish(
    prepare: () => Promise<string>,
    key: string,
    body: Buffer,
    options: Options.Publish = {},
  ): Promise<void> {
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const refuse = (error: unknown): void =>
      reject(new NucleonError("peer-failed", `the broker did not take a message for ${key}: ${messageOf(error)}`));
    this.sending = this.sending
      .then(prepare)
      .then((exchange) =>
        this.output.publish(exchange, key, body, { ...PROPERTIES, ...options }, (error) =>
          error ? refuse(error) : resolve(),
        ),
      )
      .catch(refuse);
    return promise;
  }

  /** A call that nobody takes up in time expires. A fanout exchange goes with its last queue, so it is declared each time. */
  send(address: Address, body: Buffer, call?: { id: string; timeoutMs: number }): Promise<void> {
    return this.publish(
      () => (address.fanout ? this.declareFanout(this.output, address.topic) : this.declareExchange(this.output)),
      routingKey(address),
      body,
      call && { mandatory: true, messageId: call.id, expiration: call.timeoutMs },
    );
  }

  reply(queue: string, body: Buffer): Promise<void> {
    return this.publish(async () => "", queue, body);
  }

  /** Notifications wait in a queue even before anyone collects them. */
  notify(key: string, body: Buffer): Promise<void> {
    const prepare = async (): Promise<string> => {
      if (!this.declared.has(key)) await this.declareTopic(this.output, key);
      this.declared.add(key);
      return this.settings.exchange;
    };
    return this.publish(prepare, key, body);
  }

  async close(unusedQueue?: string): Promise<void> {
    if (this.ended) return;
    this.ended = true;
    const politely = async (): Promise<void> => {
      if (unusedQueue) await this.input.deleteQueue(unusedQueue);
      await this.connection.close();
    };
    const { promise, resolve } = Promise.withResolvers<void>();
    const timer = setTimeout(resolve, CLOSE_TIMEOUT_MS);
    politely().then(resolve, () => resolve());
    await promise;
    clearTimeout(timer);
    // A broker that has stopped answering would keep the socket, and so the process, alive.
    (this.connection.connection as { stream?: { destroy(): void } }).stream?.destroy();
  }
}
