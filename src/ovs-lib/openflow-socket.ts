import { connect, type Socket } from "node:net";
import { errnoOf, NucleonError } from "../errors.ts";
import { type Message, message, onMessage, Type } from "./openflow.ts";
import { START_SWITCH } from "./ovsdb-socket.ts";

const HELLO_FAILED = 0;
const METER_MOD_FAILED = 12;
/** The codes of `METER_MOD_FAILED`, in order. */
const METER_ERRORS =
  "UNKNOWN METER_EXISTS INVALID_METER UNKNOWN_METER BAD_COMMAND BAD_FLAGS BAD_RATE BAD_BURST BAD_BAND BAD_BAND_VALUE OUT_OF_METERS OUT_OF_BANDS".split(
    " ",
  );

export const notRunning = (detail: string): NucleonError =>
  new NucleonError("switch-unavailable", `ovs-vswitchd is not running, or does not answer (${detail})`, START_SWITCH);

function describeError(body: Buffer): string {
  const [type, code] = [body.readUInt16BE(0), body.readUInt16BE(2)];
  return type === METER_MOD_FAILED && METER_ERRORS[code]
    ? `OFPMMFC_${METER_ERRORS[code]}`
    : `error type ${type}, code ${code}`;
}

interface Pending extends PromiseWithResolvers<Message[]> {
  replies: Message[];
}

/** A connection to a bridge's management socket, for the requests that are too small to be worth an `ovs-ofctl`. */
export class OpenFlowSocket {
  private readonly socket: Socket;
  private readonly waiting = new Map<number, Pending>();
  private lastXid = 0;
  private failure: NucleonError | undefined;
  /** The switch took it and then closed it: it has made the bridge anew, or waited a second for our hello. */
  wasDropped = false;

  constructor(private readonly path: string) {
    let wasAccepted = false;
    const lose = (cause: string): void => {
      if (!this.failure) this.wasDropped = wasAccepted || cause === "EPIPE";
      this.fail(cause);
    };
    this.socket = connect({ path }, () => {
      wasAccepted = true;
    })
      .on("error", (error) => lose(errnoOf(error) ?? error.message))
      .on("close", () => lose("the connection closed"));
    this.socket.write(message(Type.HELLO));
    onMessage(this.socket, (reply) => this.receive(reply));
  }

  get closed(): boolean {
    return this.failure !== undefined;
  }

  private receive(reply: Message): void {
    const pending = this.waiting.get(reply.xid);
    if (reply.type === Type.ERROR && reply.body.readUInt16BE() === HELLO_FAILED) this.fail("no OpenFlow 1.3");
    else if (reply.type === Type.BARRIER_REPLY) pending?.resolve(pending.replies);
    else if (reply.type !== Type.HELLO) pending?.replies.push(reply);
  }

  private fail(cause: string): void {
    this.failure ??= notRunning(`${this.path}: ${cause}`);
    this.socket.destroy();
    for (const { reject } of this.waiting.values()) reject(this.failure);
  }

  /** Sends the messages and a barrier. Returns the bodies of the replies that came before the barrier's. */
  async request(what: string, messages: readonly Buffer[], deadlineMs: number): Promise<Buffer[]> {
    if (this.failure) throw this.failure;
    const xid = ++this.lastXid;
    const pending: Pending = { ...Promise.withResolvers(), replies: [] };
    const timer = setTimeout(() => this.fail(`no reply within ${deadlineMs / 1000} s`), deadlineMs);
    this.waiting.set(xid, pending);
    const all = [...messages, message(Type.BARRIER_REQUEST)];
    for (const one of all) one.writeUInt32BE(xid, 4);
    this.socket.write(Buffer.concat(all));
    try {
      const replies = await pending.promise;
      const error = replies.find(({ type }) => type === Type.ERROR);
      if (error) throw new NucleonError("host-failed", `the switch refused ${what}: ${describeError(error.body)}`);
      return replies.map(({ body }) => body);
    } finally {
      clearTimeout(timer);
      this.waiting.delete(xid);
    }
  }

  close(): void {
    this.fail("closed");
  }
}
