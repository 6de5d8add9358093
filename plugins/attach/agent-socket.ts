// How a command reaches the server: through the node's agent, which alone has the transport. Each connection carries
// one line of JSON each way. The socket is in the state folder, so only who may change the node can use it.
import { rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { field, messageOf, NucleonError, type Store } from "nucleon/internal";
import * as z from "zod";

const MAX_REQUEST_BYTES = 4096;

const portRequest = z.object({ action: z.enum(["find", "bind", "unbind"]), port: z.string() });
/** `port` is a name or an id. The agent binds only to its own host, and unbinds only from it. */
export type PortRequest = z.output<typeof portRequest>;

const serverPort = z.object({
  id: field.id,
  name: z.string(),
  mac_address: field.mac,
  device_owner: z.string(),
  mtu: z.number(),
  up: z.boolean(),
  /** Empty while it is unbound. */
  host: z.string(),
  /** The host that it is migrating to. */
  destination: z.string().optional(),
  /** The binding has succeeded, so the host's agent wires the port. */
  isBound: z.boolean(),
  isActive: z.boolean(),
});
export type ServerPort = z.output<typeof serverPort>;

const answer = z.union([
  z.object({ port: serverPort.nullable() }),
  z.object({
    error: z.object({
      code: z.enum(["in-use", "invalid-input", "peer-failed"]).catch("peer-failed"),
      message: z.string(),
      hint: z.string().optional(),
    }),
  }),
]);

const socketOf = ({ dir }: Store): string => join(dir, "agent.sock");

type Handler = (request: PortRequest) => Promise<ServerPort | undefined>;

async function answerTo(line: string, handle: Handler): Promise<object> {
  try {
    return { port: (await handle(portRequest.parse(JSON.parse(line)))) ?? null };
  } catch (error) {
    const { code, hint } = error instanceof NucleonError ? error : { code: "peer-failed", hint: undefined };
    return { error: { code, message: messageOf(error), hint } };
  }
}

/** For the node's one daemon. Returns the way to stop. */
export function servePortRequests(store: Store, handle: Handler, onError: (error: unknown) => void): () => void {
  const path = socketOf(store);
  const server = createServer((socket) => {
    let text = "";
    socket.setEncoding("utf8").on("error", () => {});
    socket.on("data", async (data) => {
      text += data;
      if (text.length > MAX_REQUEST_BYTES) socket.destroy();
      else if (text.endsWith("\n")) socket.end(JSON.stringify(await answerTo(text, handle)));
    });
  });
  try {
    rmSync(path, { force: true });
    server.on("error", onError).listen(path).unref();
  } catch (error) {
    onError(error);
  }
  return () => void server.close();
}

const noAgent = (reason: string): NucleonError =>
  new NucleonError(
    "peer-failed",
    `this node follows a server, and its agent ${reason}`,
    "Check that `nucleon rpc listen` or `nucleon server --with-agents` runs here, and has reached the server.",
  );

/** Undefined when the server has no such port. */
export async function askAgent(
  store: Store,
  request: PortRequest,
  seconds: number,
  signal?: AbortSignal,
): Promise<ServerPort | undefined> {
  signal?.throwIfAborted();
  const { promise, resolve, reject } = Promise.withResolvers<string>();
  const timer = setTimeout(() => reject(noAgent(`has had no answer for ${seconds} s`)), seconds * 1000);
  const interrupt = (): void => reject(signal?.reason);
  signal?.addEventListener("abort", interrupt);
  let text = "";
  const socket = connect({ path: socketOf(store) }, () => socket.write(`${JSON.stringify(request)}\n`))
    .setEncoding("utf8")
    .on("data", (data) => (text += data))
    .on("error", () => reject(noAgent("is not running")))
    .on("close", () => (text ? resolve(text) : reject(noAgent("gave no answer"))));
  try {
    const reply = answer.parse(JSON.parse(await promise));
    if ("port" in reply) return reply.port ?? undefined;
    throw new NucleonError(reply.error.code, reply.error.message, reply.error.hint);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", interrupt);
    socket.destroy();
  }
}
