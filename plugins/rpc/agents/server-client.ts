import { isRecord, messageOf } from "nucleon/internal";
import * as z from "zod";
import { parsed } from "../messaging/envelope.ts";
import { Topic } from "../messaging/topics.ts";
import type { Arguments } from "../messaging/transport.ts";
import type { ObjectType } from "../wire/adapter.ts";
import { unwrapped } from "../wire/objects.ts";
import type { AgentContext } from "./context.ts";

/** Bounds a reply: a distributed port has a binding for every host of its router. */
export const PORTS_PER_CALL = 32;

/** The items of an answer that could be read, and the ids of those that could not. */
export interface Listing<T> {
  items: T[];
  unreadable: string[];
}

/** Calls the server, and parses its replies. */
export class ServerClient {
  constructor(private readonly context: AgentContext) {}

  async call<T>(
    topic: string,
    version: string,
    method: string,
    args: Arguments,
    schema: z.ZodType<T, unknown>,
  ): Promise<T> {
    const answer = await this.context.backoff.call({ topic, version }, method, args);
    try {
      return parsed(schema, answer);
    } catch (error) {
      throw new Error(`in the answer to ${method}, ${messageOf(error)}`);
    }
  }

  async tell(topic: string, version: string, method: string, args: Arguments): Promise<void> {
    await this.context.backoff.call({ topic, version }, method, args);
  }

  /** Parses each item alone, so that a malformed one is logged and spoils no other. */
  read<T>(noun: string, bodies: readonly unknown[], schema: z.ZodType<T, unknown>): Listing<T> {
    const listing: Listing<T> = { items: [], unreadable: [] };
    for (const body of bodies) {
      try {
        listing.items.push(parsed(schema, body));
      } catch (error) {
        const id = isRecord(body) ? String(body.id) : "";
        listing.unreadable.push(id);
        this.context.log.warn(`ignored what the server says of ${noun} ${JSON.stringify(id)}: ${messageOf(error)}`);
      }
    }
    return listing;
  }

  async pull<T>(
    { name, pulled }: Pick<ObjectType, "name" | "pulled">,
    filter: Arguments,
    schema: z.ZodType<T, unknown>,
  ): Promise<Listing<T>> {
    const args = { resource_type: name, version: pulled, filter_kwargs: filter };
    const objects = await this.call(Topic.CORE, "1.1", "bulk_pull", args, z.array(z.unknown()));
    return this.read(name, objects.map(unwrapped), schema);
  }
}
