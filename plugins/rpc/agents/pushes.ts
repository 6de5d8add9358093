import * as z from "zod";
import type { Endpoint } from "../messaging/transport.ts";
import { unwrapped } from "../wire/objects.ts";
import type { AgentContext } from "./context.ts";
import { on } from "./handlers.ts";
import { ServerClient } from "./server-client.ts";

/**
 * Neutron pushes each changed resource to an exchange that is named for the object's version. An agent's report asks for
 * the first version here, which later releases convert to. A server may take a minute to heed that, but always pushes its
 * own version too: the others are those of Neutron 21 to 26.
 */
const VERSIONS = {
  Port: ["1.4", "1.7", "1.8", "1.9", "1.10"],
  Network: ["1.0", "1.1", "1.2"],
  Subnet: ["1.0", "1.1", "1.2"],
  // Neutron cannot convert a deleted group to anything older.
  SecurityGroup: ["1.2", "1.5", "1.6"],
  SecurityGroupRule: ["1.0", "1.2", "1.3"],
  AddressGroup: ["1.0", "1.2"],
  QosPolicy: ["1.8", "1.10"],
  PortForwarding: ["1.3"],
  ConntrackHelper: ["1.0"],
  NDPProxy: ["1.0"],
} as const;

export type PushedType = keyof typeof VERSIONS;

/** The `resource_versions` of an agent's report. */
export const versionsToAsk = (...types: PushedType[]): Record<string, string> =>
  Object.fromEntries(types.map((type) => [type, VERSIONS[type][0]]));

/**
 * The endpoints for a type's pushes. One may come twice, in two versions; that of a deletion has little more than the
 * id.
 */
export function pushEndpoints<T>(
  context: AgentContext,
  type: PushedType,
  schema: z.ZodType<T, unknown>,
  onPush: (resource: T, isDeleted: boolean) => void,
): Endpoint[] {
  const push = on({ resource_list: z.array(z.unknown()), event_type: z.string().optional() }, (args) => {
    for (const resource of new ServerClient(context).read(type, args.resource_list.map(unwrapped), schema).items)
      onPush(resource, args.event_type === "deleted");
  });
  return VERSIONS[type].map((version) => ({
    topic: `neutron-vo-${type}-${version}`,
    host: context.host,
    fanoutOnly: true,
    methods: { push },
  }));
}
