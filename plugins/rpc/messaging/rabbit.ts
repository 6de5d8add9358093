import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, NucleonError } from "nucleon";
import {
  adminContext,
  asRemoteError,
  decodeReply,
  decodeRequest,
  encodeNotification,
  encodeReply,
  encodeRequest,
  hexId,
  type Reply,
} from "./envelope.ts";
import type { BrokerSettings } from "./options.ts";
import { brokerName, Session } from "./session.ts";
import {
  type Address,
  type Arguments,
  dispatch,
  type Endpoint,
  NoReply,
  type Notification,
  nobodyListens,
  type RpcRequest,
  type Transport,
} from "./transport.ts";

export interface MessagingLog {
  info(message: string): void;
  warn(message: string): void;
}

interface OpenCall {
  address: Address;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

const FIRST_PAUSE_MS = 250;
const REMEMBERED_IDS = 64;

const requestOf = ({ version = "1.0" }: Address, method: string, args: Arguments): RpcRequest => ({
  method,
  args,
  version,
  context: adminContext(),
});

const hintFor = (reasons: string): string =>
  reasons.includes("PRECONDITION")
    ? "Use the server's values for amqp_durable_queues, amqp_auto_delete, rabbit_ha_queues, rabbit_quorum_queue and rabbit_transient_quorum_queue."
    : "Check transport_url, the TLS options, and that RabbitMQ runs.";

/** oslo.messaging over RabbitMQ. Once connected, it goes from broker to broker for as long as it takes to stay so. */
export class RabbitTransport implements Transport {
  private session: Session | undefined;
  private opened = Promise.withResolvers<Session>();
  private readonly closing = new AbortController();
  private readonly endpoints: Endpoint[] = [];
  private readonly listeners: (() => void)[] = [];
  private readonly calls = new Map<string, OpenCall>();
  private readonly replyQueue = `reply_${hexId()}`;
  private readonly seen = new Set<string>();
  /** Nodes start at different brokers, and so share the load. */
  private turn = Math.floor(Math.random() * 1000);

  constructor(
    private readonly settings: BrokerSettings,
    private readonly log: MessagingLog = { info: () => {}, warn: () => {} },
  ) {
    if (settings.tls && !settings.tls.caFile && !settings.tls.verifyHost)
      log.warn("ssl_ca_file is not set, so the broker's certificate is not checked");
  }

  /** Tries each broker once. */
  async connect(): Promise<void> {
    const { brokers } = this.settings;
    const reasons: string[] = [];
    for (const _ of brokers) {
      const broker = brokers[this.turn++ % brokers.length] as (typeof brokers)[number];
      const name = brokerName(broker, this.settings);
      let session: Session | undefined;
      try {
        session = await Session.open(broker, this.settings, {
          lost: (reason) => session === this.session && this.recover(`lost the broker ${name}: ${reason}`),
          returned: (id) => this.calls.get(id)?.reject(nobodyListens((this.calls.get(id) as OpenCall).address)),
        });
        await session.listenForReplies(this.replyQueue, (body) => this.receiveReply(body));
        for (const endpoint of this.endpoints) await this.listen(session, endpoint);
        if (this.closing.signal.aborted) return await session.close(this.replyQueue);
        if (!session.isOpen) throw new Error("the connection closed");
        this.session = session;
        this.opened.resolve(session);
        return this.log.info(`connected to the broker ${name}`);
      } catch (error) {
        await session?.close();
        if (error instanceof NucleonError) throw error;
        reasons.push(`${name} (${messageOf(error)})`);
      }
    }
    throw new NucleonError("peer-failed", `cannot use the broker at ${reasons.join(", or ")}`, hintFor(reasons.join()));
  }

  /** Tries until a broker answers, or the transport is closed. */
  async keepConnecting(): Promise<void> {
    const { signal } = this.closing;
    for (let pause = FIRST_PAUSE_MS; !signal.aborted; pause = Math.min(pause * 1.5, this.settings.longestPauseMs)) {
      try {
        return await this.connect();
      } catch (error) {
        const hint = error instanceof NucleonError && error.hint ? ` (${error.hint})` : "";
        this.log.warn(`${messageOf(error)}; trying again${hint}`);
      }
      await sleep(pause * (0.5 + Math.random() / 2), undefined, { signal }).catch(() => {});
    }
  }

  private recover(reason: string): void {
    if (!this.session) return;
    this.session = undefined;
    this.opened = Promise.withResolvers();
    this.log.warn(reason);
    this.failCalls(reason);
    void sleep(FIRST_PAUSE_MS)
      .then(() => this.keepConnecting())
      .then(() => {
        if (this.session) for (const listener of this.listeners) listener();
      });
  }

  private failCalls(reason: string): void {
    for (const { reject } of this.calls.values()) reject(new NucleonError("peer-failed", reason, hintFor(reason)));
  }

  /** Runs `start` as soon as there is a connection. The deadline covers the wait for one. */
  private async within(
    timeoutMs: number,
    late: () => Error,
    id: string,
    address: Address,
    start: (session: Session, open: OpenCall) => Promise<void>,
  ): Promise<unknown> {
    if (this.closing.signal.aborted) throw new NucleonError("interrupted", "the connection was closed");
    const { promise, resolve, reject } = Promise.withResolvers<unknown>();
    const open = { address, resolve, reject };
    const timer = setTimeout(() => reject(late()), timeoutMs);
    this.calls.set(id, open);
    this.opened.promise.then((session) => (this.calls.has(id) ? start(session, open) : undefined)).catch(reject);
    try {
      return await promise;
    } finally {
      clearTimeout(timer);
      this.calls.delete(id);
    }
  }

  call(address: Address, method: string, args: Arguments = {}, timeoutMs = this.settings.timeoutMs): Promise<unknown> {
    const id = hexId();
    const body = encodeRequest(requestOf(address, method, args), { id, queue: this.replyQueue });
    return this.within(
      timeoutMs,
      () => new NoReply(address, method, timeoutMs),
      id,
      address,
      (session) => session.send(address, body, { id, timeoutMs }),
    );
  }

  private async hand(address: Address, send: (session: Session) => Promise<void>): Promise<void> {
    const late = (): Error => new NucleonError("peer-failed", `no broker took a message for ${address.topic} in time`);
    await this.within(this.settings.timeoutMs, late, hexId(), address, (session, open) =>
      send(session).then(open.resolve),
    );
  }

  cast(address: Address, method: string, args: Arguments = {}): Promise<void> {
    const body = encodeRequest(requestOf(address, method, args));
    return this.hand(address, (session) => session.send(address, body));
  }

  notify(notification: Notification): Promise<void> {
    return this.hand(notification, (session) =>
      session.notify(`${notification.topic}.info`, encodeNotification(notification)),
    );
  }

  private receiveReply(body: Buffer): void {
    try {
      const { id, ending, result, failure } = decodeReply(body);
      if (failure) this.calls.get(id)?.reject(failure);
      else if (ending) this.calls.get(id)?.resolve(result ?? null);
    } catch (error) {
      this.log.warn(`dropped a reply: ${messageOf(error)}`);
    }
  }

  private listen(session: Session, endpoint: Endpoint): Promise<void> {
    return session.listen(endpoint, (body) =>
      this.receiveRequest(endpoint, body).catch((error: unknown) =>
        this.log.warn(`dropped a message on ${endpoint.topic}: ${messageOf(error)}`),
      ),
    );
  }

  /** A sender that loses its connection sends again what it had no receipt for. */
  private isRepeat(id: string): boolean {
    if (this.seen.has(id)) return true;
    this.seen.add(id);
    if (this.seen.size > REMEMBERED_IDS) this.seen.delete(this.seen.values().next().value as string);
    return false;
  }

  private async receiveRequest(endpoint: Endpoint, body: Buffer): Promise<void> {
    const { request, uniqueId, back, patienceMs } = decodeRequest(body);
    if (uniqueId && this.isRepeat(`${this.endpoints.indexOf(endpoint)} ${uniqueId}`)) return;
    const work = dispatch(endpoint, request);
    if (!back) {
      await work.catch((error: unknown) => {
        throw new Error(`${request.method}: ${messageOf(error)}`);
      });
      return;
    }
    const answer = (reply: Omit<Reply, "id">): Promise<void> =>
      this.hand(endpoint, (session) => session.reply(back.queue, encodeReply({ ...reply, id: back.id })));
    const pulse = patienceMs && setInterval(() => answer({ ending: false }).catch(() => {}), patienceMs / 2);
    const outcome = await work.then(
      (result) => ({ result }),
      (error: unknown) => ({ failure: asRemoteError(error) }),
    );
    clearInterval(pulse);
    await answer({ ...outcome, ending: true });
  }

  /** Before there is a connection, this only records the endpoint: connecting then includes it. */
  async serve(endpoint: Endpoint): Promise<void> {
    this.endpoints.push(endpoint);
    if (!this.session) return;
    await this.listen(this.session, endpoint).catch((error: unknown) => {
      const reason = messageOf(error);
      throw new NucleonError("peer-failed", `cannot listen on ${endpoint.topic}: ${reason}`, hintFor(reason));
    });
  }

  onRecovery(listener: () => void): void {
    this.listeners.push(listener);
  }

  async close(): Promise<void> {
    const { session } = this;
    const awaitsReplies = this.calls.size > 0;
    this.session = undefined;
    this.closing.abort();
    this.failCalls("the connection was closed");
    await session?.close(awaitsReplies ? undefined : this.replyQueue);
  }
}
