import * as z from "zod";
import { parsed } from "../messaging/envelope.ts";
import type { Endpoint, Handler } from "../messaging/transport.ts";

/** A handler whose arguments are parsed first. */
export function on<Shape extends z.ZodRawShape>(
  shape: Shape,
  handle: (args: z.output<z.ZodObject<Shape>>) => void,
): Handler {
  const schema = z.object(shape);
  return (args) => void handle(parsed(schema, args));
}

export const onPayload = <Shape extends z.ZodRawShape>(
  shape: Shape,
  handle: (payload: z.output<z.ZodObject<Shape>>) => void,
): Handler => on({ payload: z.object(shape) }, ({ payload }) => handle(payload));

/** An endpoint for one of the server's fanouts to all layer 2 agents. */
export const broadcast = (host: string, subject: string, methods: Endpoint["methods"]): Endpoint => ({
  topic: `q-agent-notifier-${subject}`,
  host,
  fanoutOnly: true,
  methods,
});
