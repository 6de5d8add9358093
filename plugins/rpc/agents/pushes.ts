import * as z from "zod";
import type { Endpoint } from "../messaging/transport.ts";
import type { ObjectType } from "../wire/adapter.ts";
import { unwrapped } from "../wire/objects.ts";
import type { AgentContext } from "./context.ts";
import { on } from "./handlers.ts";
import { ServerClient } from "./server-client.ts";

type PushedType = Pick<ObjectType, "name" | "pushed">;

/** The `resource_versions` of an agent's report. */
export const versionsToAsk = (types: readonly PushedType[]): Record<string, string> =>
  Object.fromEntries(types.map(({ name, pushed }) => [name, pushed[0]]));

/**
 * The endpoints for a type's pushes: Neutron has a fanout for each object version. A push may therefore come twice.
 * That of a deletion may have little more than the id.
 */
export function pushEndpoints<T>(
  context: AgentContext,
  { name, pushed }: PushedType,
  schema: z.ZodType<T, unknown>,
  onPush: (resource: T, isDeleted: boolean) => void,
): Endpoint[] {
  const push = on({ resource_list: z.array(z.unknown()), event_type: z.string().optional() }, (args) => {
    for (const resource of new ServerClient(context).read(name, args.resource_list.map(unwrapped), schema).items)
      onPush(resource, args.event_type === "deleted");
  });
  return pushed.map((version) => ({
    topic: `neutron-vo-${name}-${version}`,
    host: context.host,
    fanoutOnly: true,
    methods: { push },
  }));
}
