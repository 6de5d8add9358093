import { isRecord, messageOf } from "nucleon/internal";
import * as z from "zod";
import { type Arguments, type Notification, RemoteError, type RpcRequest } from "./transport.ts";

const CONTEXT = "_context_";

export const hexId = (): string => crypto.randomUUID().replaceAll("-", "");

/** UTC with microseconds and no zone, as Python's `strptime` expects it. */
export const pythonTime = (separator: "T" | " ", date = new Date()): string =>
  date.toISOString().replace("T", separator).replace("Z", "000");

/** Agents act as the administrator of no project. */
export const adminContext = (): Arguments => ({
  is_admin: true,
  user_id: null,
  project_id: null,
  tenant_id: null,
  roles: [],
  request_id: `req-${crypto.randomUUID()}`,
  timestamp: pythonTime(" "),
});

const wrap = (message: Arguments): Buffer =>
  Buffer.from(
    JSON.stringify({ "oslo.version": "2.0", "oslo.message": JSON.stringify({ ...message, _unique_id: hexId() }) }),
  );

const withContext = (message: Arguments, context: Arguments): Arguments => ({
  ...message,
  ...Object.fromEntries(Object.entries(context).map(([key, value]) => [CONTEXT + key, value])),
});

/** Parses JSON with an error of its own, since the parser's would quote text that may hold a token. */
function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error("it is not JSON");
  }
}

/** Checks outside data, and says in one line what is wrong with it. */
export function parsed<T>(schema: z.ZodType<T>, input: unknown): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw new Error(`${issue?.path.join(".") || "it"} is malformed: ${issue?.message}`);
}

function unwrap(body: Buffer): Arguments {
  const outer = parseJson(body.toString());
  if (!isRecord(outer)) throw new Error("it is not a JSON object");
  if (!("oslo.message" in outer)) return outer;
  if (!/^2\./.test(String(outer["oslo.version"]))) throw new Error("its envelope is not of version 2");
  const inner = parseJson(String(outer["oslo.message"]));
  if (!isRecord(inner)) throw new Error("its envelope holds no JSON object");
  return inner;
}

/** Where the answer to a call goes. */
export interface ReturnAddress {
  id: string;
  queue: string;
}

export const encodeRequest = ({ context, ...request }: RpcRequest, back?: ReturnAddress): Buffer =>
  wrap(withContext({ ...request, ...(back && { _msg_id: back.id, _reply_q: back.queue, _timeout: null }) }, context));

const requestSchema = z.object({
  method: z.string(),
  args: z.record(z.string(), z.unknown()).default({}),
  version: z.string().default("1.0"),
  _unique_id: z.string().optional(),
  _msg_id: z.string().nullish(),
  _reply_q: z.string().max(255).nullish(),
  _timeout: z.number().nullish(),
});

export interface Incoming {
  request: RpcRequest;
  uniqueId?: string;
  back?: ReturnAddress;
  /** The caller gives up unless it gets a heartbeat this often. */
  monitorTimeoutMs?: number;
}

export function decodeRequest(body: Buffer): Incoming {
  const message = unwrap(body);
  const { method, args, version, _unique_id, _msg_id, _reply_q, _timeout } = parsed(requestSchema, message);
  const context = Object.fromEntries(
    Object.entries(message).flatMap(([key, value]) =>
      key.startsWith(CONTEXT) ? [[key.slice(CONTEXT.length), value]] : [],
    ),
  );
  return {
    request: { method, args, version, context },
    uniqueId: _unique_id,
    back: _msg_id && _reply_q ? { id: _msg_id, queue: _reply_q } : undefined,
    monitorTimeoutMs: _timeout ? _timeout * 1000 : undefined,
  };
}

export const asRemoteError = (error: unknown): RemoteError =>
  error instanceof RemoteError ? error : new RemoteError("RuntimeError", messageOf(error), "nucleon");

export interface Reply {
  id: string;
  /** False for a heartbeat. */
  ending: boolean;
  result?: unknown;
  failure?: RemoteError;
}

export const encodeReply = ({ id, ending, result = null, failure }: Reply): Buffer =>
  wrap({
    result,
    failure: failure
      ? JSON.stringify({
          class: failure.exception,
          module: failure.module,
          message: failure.detail,
          tb: [],
          args: [],
          kwargs: failure.kwargs,
        })
      : null,
    ending,
    _msg_id: id,
  });

const replySchema = z.object({
  _msg_id: z.string(),
  result: z.unknown().optional(),
  failure: z.string().nullish(),
  ending: z.boolean().default(false),
});

const failureSchema = z.object({
  class: z.string(),
  module: z.string().default(""),
  message: z.string().default(""),
  kwargs: z.record(z.string(), z.unknown()).default({}),
});

export function decodeReply(body: Buffer): Reply {
  const { _msg_id: id, result, failure, ending } = parsed(replySchema, unwrap(body));
  if (!failure) return { id, ending, result };
  const raised = parsed(failureSchema, parseJson(failure));
  return { id, ending: true, failure: new RemoteError(raised.class, raised.message, raised.module, raised.kwargs) };
}

export const encodeNotification = ({ publisher, event, payload }: Notification): Buffer =>
  wrap(
    withContext(
      {
        message_id: crypto.randomUUID(),
        publisher_id: publisher,
        event_type: event,
        priority: "INFO",
        payload,
        timestamp: pythonTime(" "),
      },
      adminContext(),
    ),
  );
