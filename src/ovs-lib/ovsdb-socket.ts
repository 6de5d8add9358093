import { connect, type Socket } from "node:net";
import { errnoOf, NucleonError } from "../errors.ts";
import { NEEDS_ROOT } from "../exec/exec.ts";
import { isRecord } from "../util/collections.ts";

export const START_SWITCH =
  "See `systemctl status openvswitch-switch`. If it is stopped, start it; if it is missing: apt-get install openvswitch-switch";

const [QUOTE, BACKSLASH, OPEN, CLOSE] = Buffer.from('"\\{}');

/** Splits a stream into JSON-RPC messages. There is no framing, so a message ends where its braces balance. */
export class MessageSplitter {
  private pieces: Buffer[] = [];
  private depth = 0;
  private inString = false;
  private escaped = false;

  push(chunk: Buffer): unknown[] {
    const messages: unknown[] = [];
    let start = 0;
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at];
      if (this.escaped) this.escaped = false;
      else if (byte === QUOTE) this.inString = !this.inString;
      else if (this.inString) this.escaped = byte === BACKSLASH;
      else if (byte === OPEN) this.depth++;
      else if (byte === CLOSE && --this.depth === 0) {
        messages.push(JSON.parse(Buffer.concat([...this.pieces, chunk.subarray(start, at + 1)]).toString()));
        this.pieces = [];
        start = at + 1;
      }
    }
    if (start < chunk.length) this.pieces.push(chunk.subarray(start));
    return messages;
  }
}

function unreachable(address: string, error: unknown): NucleonError {
  const code = errnoOf(error);
  if (code === "EACCES") return new NucleonError("no-privilege", `no permission to open ${address}`, NEEDS_ROOT);
  return new NucleonError(
    "switch-unavailable",
    `Open vSwitch's database does not answer at ${address} (${code ?? error})`,
    START_SWITCH,
  );
}

interface Listener {
  onNotification?: (params: unknown) => void;
  onClose?: () => void;
}

/** A connection to ovsdb-server (RFC 7047), at `unix:PATH` or `tcp:HOST:PORT`. */
export class OvsdbSocket {
  private readonly socket: Socket;
  private readonly waiting = new Map<number, Pick<PromiseWithResolvers<unknown>, "resolve" | "reject">>();
  private nextId = 1;
  private failure: NucleonError | undefined;

  constructor(
    private readonly address: string,
    private readonly listener: Listener = {},
  ) {
    const [, host = "", port] = /^tcp:\[?(.*?)\]?:(\d+)$/i.exec(address) ?? [];
    this.socket = port
      ? connect({ host, port: Number(port), noDelay: true })
      : connect({ path: address.slice("unix:".length) });
    const splitter = new MessageSplitter();
    this.socket.on("data", (chunk: Buffer) => {
      try {
        for (const message of splitter.push(chunk)) this.receive(message);
      } catch {
        this.fail("what answers is not OVSDB");
      }
    });
    this.socket.on("error", (error) => this.fail(error));
    this.socket.on("close", () => this.fail("the connection closed"));
  }

  get closed(): boolean {
    return this.failure !== undefined;
  }

  private receive(message: unknown): void {
    if (!isRecord(message)) return;
    if (message.method === "echo")
      this.socket.write(JSON.stringify({ id: message.id, result: message.params, error: null }));
    else if (message.method) this.listener.onNotification?.(message.params);
    else if (message.error)
      this.waiting
        .get(Number(message.id))
        ?.reject(new NucleonError("host-failed", `OVSDB refused: ${JSON.stringify(message.error)}`));
    else this.waiting.get(Number(message.id))?.resolve(message.result);
  }

  private fail(cause: unknown): void {
    if (this.failure) return;
    this.failure = unreachable(this.address, cause);
    this.socket.destroy();
    for (const { reject } of this.waiting.values()) reject(this.failure);
    this.listener.onClose?.();
  }

  /** `read` is given the reply at once, before any notification that follows it. */
  async call(
    method: string,
    params: unknown[],
    deadlineMs: number,
    read = (result: unknown): unknown => result,
  ): Promise<unknown> {
    if (this.failure) throw this.failure;
    const id = this.nextId++;
    const reply = Promise.withResolvers<unknown>();
    const timer = setTimeout(() => this.fail(`no reply within ${deadlineMs / 1000} s`), deadlineMs);
    this.waiting.set(id, { resolve: (result) => reply.resolve(read(result)), reject: reply.reject });
    this.socket.write(JSON.stringify({ id, method, params }));
    try {
      return await reply.promise;
    } finally {
      clearTimeout(timer);
      this.waiting.delete(id);
    }
  }

  close(): void {
    this.listener.onClose = undefined;
    this.fail("closed");
  }
}
