import { messageOf } from "nucleon/internal";
import { adminContext, asRemoteError } from "./envelope.ts";
import {
  type Address,
  type Arguments,
  dispatch,
  type Endpoint,
  type Notification,
  nobodyListens,
  type Transport,
} from "./transport.ts";

/** Copies a value through JSON, so that the two sides share no objects and see only what a broker would carry. */
const asSent = <T>(value: T): T => JSON.parse(JSON.stringify(value));

/** A transport within one process. The server and its agents share one instance. */
export class MemoryTransport implements Transport {
  private endpoints: Endpoint[] = [];

  constructor(
    private readonly warn: (message: string) => void = () => {},
    private readonly collect: (notification: Notification) => void = () => {},
  ) {}

  private receivers({ topic, host, fanout }: Address): Endpoint[] {
    const all = this.endpoints.filter((endpoint) => endpoint.topic === topic);
    return fanout ? all : all.filter((one) => !one.fanoutOnly && (host ?? one.host) === one.host).slice(0, 1);
  }

  private async deliver(
    endpoint: Endpoint,
    { version = "1.0" }: Address,
    method: string,
    args: Arguments,
  ): Promise<unknown> {
    const request = { method, args: asSent(args), version, context: adminContext() };
    await new Promise(setImmediate);
    return asSent(await dispatch(endpoint, request));
  }

  async call(address: Address, method: string, args: Arguments = {}): Promise<unknown> {
    const [endpoint] = this.receivers(address);
    if (!endpoint) throw nobodyListens(address);
    return this.deliver(endpoint, address, method, args).catch((error: unknown) => {
      throw asRemoteError(error);
    });
  }

  async cast(address: Address, method: string, args: Arguments = {}): Promise<void> {
    for (const endpoint of this.receivers(address))
      this.deliver(endpoint, address, method, args).catch((error: unknown) =>
        this.warn(`dropped ${method} on ${address.topic}: ${messageOf(error)}`),
      );
  }

  async notify(notification: Notification): Promise<void> {
    this.collect(notification);
  }

  async serve(endpoint: Endpoint): Promise<void> {
    this.endpoints.push(endpoint);
  }

  /** Never fires, since no message is lost in memory. */
  onRecovery(): void {}

  async close(): Promise<void> {
    this.endpoints = [];
  }
}
