// Asks the server on behalf of `port attach`, `port detach` and `port xml`.
import { destinationOf, invalidInput, NucleonError, quote } from "nucleon/internal";
import * as z from "zod";
import type { PortRequest, ServerPort } from "../../attach/index.ts";
import { Topic } from "../messaging/topics.ts";
import { networkObject, OBJECTS, type PulledPort, portObject } from "../wire/objects.ts";
import type { AgentContext } from "./context.ts";
import { type Listing, ServerClient } from "./server-client.ts";

const verdict = z.object({ refusal: z.string().nullable() });

/** A UUID is never taken for a name, or a tenant could name a port after the id of one that was deleted. */
async function pullNamed(server: ServerClient, reference: string): Promise<Listing<PulledPort>> {
  const byId = await server.pull(OBJECTS.Port, { id: [reference.toLowerCase()] }, portObject);
  const isFinal =
    byId.items.length + byId.unreadable.length > 0 || reference === "" || z.guid().safeParse(reference).success;
  return isFinal ? byId : server.pull(OBJECTS.Port, { name: [reference] }, portObject);
}

async function find(server: ServerClient, self: string, reference: string): Promise<ServerPort | undefined> {
  const { items, unreadable } = await pullNamed(server, reference);
  const ids = [...items.map(({ port }) => port.id), ...unreadable];
  if (ids.length > 1)
    throw invalidInput("NAME", `more than one port is named ${quote(reference)}`, `Use its id: ${ids.join(", ")}.`);
  if (unreadable.length > 0) throw new Error(`the server's description of port ${unreadable[0]} cannot be read`);
  if (!items[0]) return undefined;
  const { port, segments, isActive, standbyHosts } = items[0];
  const [network] = (await server.pull(OBJECTS.Network, { id: [port.network_id] }, networkObject)).items;
  const host = port["binding:host_id"];
  return (
    network && {
      ...port,
      mtu: network.fields.mtu,
      up: port.admin_state_up,
      host,
      destination: standbyHosts.includes(self) ? self : destinationOf(port),
      isBound: segments.has(host),
      isActive,
    }
  );
}

/** Only nucleon's server has the calls that bind. They name this host, whoever asks. */
export async function answerPortRequest(
  context: AgentContext,
  { action, port }: PortRequest,
): Promise<ServerPort | undefined> {
  const server = new ServerClient(context);
  if (action === "find") return find(server, context.host, port);
  const { refusal } = await server.call(
    Topic.CORE,
    "1.0",
    `${action}_port`,
    { host: context.host, port_id: port },
    verdict,
  );
  if (refusal)
    throw new NucleonError(
      "in-use",
      `the server does not ${action} port ${port}: ${refusal}`,
      "See `openstack port show`, as an admin.",
    );
  return undefined;
}
