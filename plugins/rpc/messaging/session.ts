import { deflateSync, inflateSync } from "node:zlib";
import type { Channel, ChannelModel, ConfirmChannel, Message, Options } from "amqplib";
import { messageOf, NucleonError, quote } from "nucleon/internal";
import { brokerMessageOf } from "./broker-errors.ts";
import { hexId } from "./envelope.ts";
import type { BrokerSettings } from "./settings.ts";
import { Topology } from "./topology.ts";
import { type Address, type Endpoint, routingKey } from "./transport.ts";
import type { Broker } from "./url.ts";

const CLOSE_TIMEOUT_MS = 2000;
const PROPERTIES = { contentType: "application/json", contentEncoding: "utf-8", persistent: true, priority: 0 };

/** Kombu's name for a zlib stream. */
const GZIP = "application/x-gzip";
/** RabbitMQ's own ceiling for a message. */
const LARGEST_BODY = 512 * 2 ** 20;

/** Gives a message's body, or throws why it cannot be read. */
export type Body = () => Buffer;

function bodyOf({ content, properties }: Message): Buffer {
  const compression: unknown = properties.headers?.compression;
  if (!compression) return content;
  if (compression === GZIP) return inflateSync(content, { maxOutputLength: LARGEST_BODY });
  throw new Error(`it is compressed as ${quote(String(compression))}; set its sender's kombu_compression to gzip`);
}

export interface SessionEvents {
  /** The connection ended, or a queue was taken away. */
  lost(reason: string): void;
  /** No queue took the call with this id. */
  returned(id: string): void;
  /** The broker is short of memory or disk, and has stopped reading. */
  blocked(reason: string): void;
  /** An exchange or a queue exists with other properties than the options ask for. */
  differs(reason: string): void;
}

/** One connection to one broker, with oslo.messaging's exchanges and queues. Any fault ends it for good. */
export class Session {
  /** What ended it. The steps under way fail too, but say only that their channel closed. */
  fault: Error | undefined;
  private ended = false;
  private readonly topology: Topology;
  private readonly notified = new Set<string>();
  /** Messages leave in the order in which they were given, though some wait for a declaration. */
  private sending: Promise<unknown> = Promise.resolve();

  private constructor(
    private readonly settings: BrokerSettings,
    private readonly connection: ChannelModel,
    private readonly input: Channel,
    private readonly output: ConfirmChannel,
    private readonly events: SessionEvents,
  ) {
    this.topology = new Topology(connection, settings, events.differs);
    for (const source of [connection, input, output]) source.on("error", (error) => this.fail(brokerMessageOf(error)));
    connection.on("close", (error) => this.fail(error ? brokerMessageOf(error) : "the connection closed"));
    connection.on("blocked", events.blocked);
    output.on("return", ({ properties }: Message) => events.returned(properties.messageId));
  }

  static async open(broker: Broker, settings: BrokerSettings, events: SessionEvents): Promise<Session> {
    const connection = await (await import("./login.ts")).logIn(broker, settings);
    let fault: unknown;
    connection.on("error", (error) => (fault ??= error));
    try {
      const input = await connection.createChannel();
      return new Session(settings, connection, input, await connection.createConfirmChannel(), events);
    } catch (error) {
      throw new Error(brokerMessageOf(fault ?? error));
    }
  }

  private fail(reason: string): void {
    if (this.ended) return;
    this.fault = new Error(reason);
    void this.close();
    this.events.lost(reason);
  }

  private async consume(queue: string, receive: (body: Body) => void): Promise<void> {
    await this.input.consume(
      queue,
      (message) => (message ? receive(() => bodyOf(message)) : this.fail(`the queue ${queue} was deleted`)),
      { noAck: true },
    );
  }

  /**
   * Consumes the reply queue. It outlives the connection for a while, since a Python server retries an unroutable
   * reply.
   */
  async listenForReplies(queue: string, receive: (body: Body) => void): Promise<void> {
    await this.topology.queue(queue, this.settings.replies);
    await this.consume(queue, receive);
  }

  async listen({ topic, host, fanoutOnly }: Endpoint, receive: (body: Body) => void): Promise<void> {
    for (const key of fanoutOnly ? [] : [topic, routingKey({ topic, host })]) {
      await this.topology.topicQueue(key);
      await this.consume(key, receive);
    }
    // Exclusive, so that a process that dies leaves no queue to fill up.
    const { queue } = await this.input.assertQueue(`${topic}_fanout_${hexId()}`, { durable: false, exclusive: true });
    await this.input.bindQueue(queue, await this.topology.fanoutExchange(topic), topic);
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
    const [content, headers] = this.settings.compress ? [deflateSync(body), { compression: GZIP }] : [body, {}];
    this.sending = this.sending
      .then(prepare)
      .then((exchange) =>
        this.output.publish(exchange, key, content, { ...PROPERTIES, headers, ...options }, (error) =>
          error ? refuse(error) : resolve(),
        ),
      )
      .catch(refuse);
    return promise;
  }

  /** Publishes a request. A call expires in the queue with its timeout. */
  send(address: Address, body: Buffer, call?: { id: string; timeoutMs: number }): Promise<void> {
    return this.publish(
      () => (address.fanout ? this.topology.fanoutExchange(address.topic) : this.topology.topicExchange()),
      routingKey(address),
      body,
      call && { mandatory: true, messageId: call.id, expiration: call.timeoutMs },
    );
  }

  reply(queue: string, body: Buffer): Promise<void> {
    return this.publish(async () => "", queue, body);
  }

  /** Publishes a notification. Its queue is declared first, so that it is kept until someone collects it. */
  notify(key: string, body: Buffer): Promise<void> {
    const prepare = async (): Promise<string> => {
      if (!this.notified.has(key)) await this.topology.topicQueue(key);
      this.notified.add(key);
      return this.settings.exchange;
    };
    return this.publish(prepare, key, body);
  }

  async close(unusedQueue?: string): Promise<void> {
    if (this.ended) return;
    this.ended = true;
    const closeGracefully = async (): Promise<void> => {
      if (unusedQueue) await this.input.deleteQueue(unusedQueue);
      await this.connection.close();
    };
    const { promise, resolve } = Promise.withResolvers<void>();
    const timer = setTimeout(resolve, CLOSE_TIMEOUT_MS);
    closeGracefully().then(resolve, () => resolve());
    await promise;
    clearTimeout(timer);
    // Destroy the socket, or a broker that has stopped answering would keep the process alive.
    (this.connection.connection as { stream?: { destroy(): void } }).stream?.destroy();
  }
}
