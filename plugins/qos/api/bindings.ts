// The `qos_policy_id` of networks and ports. A policy that a member cannot see binds it: only an admin can have put it there.
import { field, indexBy, isGuestPort, type Network, unique } from "nucleon/internal";
import {
  ApiError,
  type ApiPlugin,
  allOf,
  badRequest,
  type Computation,
  type Context,
  computed,
  constant,
  type Draft,
  evaluate,
  is,
  mutable,
  type Port,
  type ResourceHooks,
  refuseFaults,
  unsupported,
  uuid,
  visible,
} from "../../server/sdk.ts";
import { bindingFaults, withDefaultPolicy } from "../rules.ts";
import { POLICY } from "./policy-rules.ts";

async function requireRemovable(context: Context, id: string | null | undefined): Promise<void> {
  if (!id || (await context.db.first("qos_policies", allOf([is("id", id), visible(context, POLICY)])))) return;
  throw new ApiError(
    403,
    "PolicyRemoveAuthorizationError",
    `QoS policy ${id} is not shared with the project, so only an admin may remove or override it.`,
  );
}

async function checkPolicyChange(context: Context, asked: unknown, held: string | null | undefined): Promise<void> {
  if (asked !== undefined && asked !== held) await requireRemovable(context, held);
}

/** A network's policy holds only for guests' ports that have none of their own, so either change would escape it. */
async function checkPort(context: Context, asked: unknown, port: Draft<"ports">, before?: Port): Promise<void> {
  const { network_id = "", device_owner = "" } = port;
  const policy = asked === undefined ? before?.qos_policy_id : asked;
  const isGuest = isGuestPort({ device_owner });
  const hasNewPolicy = Boolean(policy) && policy !== before?.qos_policy_id;
  const stopsBeingGuest = !isGuest && (!before || isGuestPort(before));
  if (!hasNewPolicy && !stopsBeingGuest) return;
  await requireRemovable(context, (await context.db.get("networks", network_id)).qos_policy_id);
  if (policy) refuseFaults(bindingFaults({ device_owner }));
}

/** For a port that `add_router_interface` takes over. */
async function checkInterface(context: Context, { qos_policy_id }: Port): Promise<void> {
  await requireRemovable(context, qos_policy_id);
  if (qos_policy_id)
    throw badRequest("BadRequest", "QoS on a router's port is not supported. Take the policy off the port first.");
}

async function withNetworkPolicy({ db }: Context, ports: Port[]): Promise<Computation<Port>> {
  const networks = indexBy(
    await db.all("networks", { id: unique(ports.map((port) => port.network_id)) }),
    ({ id }) => id,
  );
  return ({ network_id, qos_policy_id }) => ({
    qos_policy_id,
    qos_network_policy_id: networks.get(network_id)?.qos_policy_id,
  });
}

const networks: ResourceHooks<"networks"> = {
  // An imported network that says nothing would get its project's default policy.
  attributes: { qos_policy_id: mutable(field.orNull(uuid), { exported: "even if empty" }) },
  async beforeSave(context, { qos_policy_id: asked }, network, before) {
    await checkPolicyChange(context, asked, before?.qos_policy_id);
    if (before || asked) return undefined;
    const { qos_policy_id } = await evaluate(context, (cloud) => withDefaultPolicy(network as Network, cloud));
    return { qos_policy_id };
  },
  forAgents:
    async () =>
    ({ qos_policy_id }) => ({ qos_policy_id }),
};

const ports: ResourceHooks<"ports"> = {
  attributes: { qos_network_policy_id: computed(), resource_request: constant(null, { admin: "see" }) },
  defaults: { qos_policy_id: null },
  compute: withNetworkPolicy,
  forAgents: withNetworkPolicy,
  async beforeSave(context, { qos_policy_id: asked, device_owner }, port, before) {
    await checkPolicyChange(context, asked, before?.qos_policy_id);
    const isAttached = before && device_owner === undefined && port.device_owner !== before.device_owner;
    await (isAttached ? checkInterface(context, before) : checkPort(context, asked, port, before));
    return undefined;
  },
  import: async (_, { qos_policy_id }) => ({ qos_policy_id }),
};

export const hooks: ApiPlugin["hooks"] = {
  networks,
  ports,
  floatingips: { attributes: { qos_policy_id: unsupported("QoS on a floating IP", { constant: null }) } },
};
