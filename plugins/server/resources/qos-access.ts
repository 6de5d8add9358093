// A member is bound by a policy that it cannot see: only an admin can have put it there.
import { field, isGuestPort } from "nucleon/internal";
import { mutable, uuid } from "../api/attributes.ts";
import type { Context } from "../api/context.ts";
import { ApiError, invalid } from "../api/errors.ts";
import { lookUp, visible } from "../api/resource.ts";
import type { Network, Port } from "../storage/tables.ts";
import { allOf, is } from "../storage/transaction.ts";
import { QOS_POLICY } from "./kinds.ts";

export const qosPolicyId = mutable(field.orNull(uuid), { plugin: "qos" });

async function requireRemovable(context: Context, id: string | null): Promise<void> {
  if (id === null || (await context.db.first("qos_policies", allOf([is("id", id), visible(context, QOS_POLICY)]))))
    return;
  throw new ApiError(
    403,
    "PolicyRemoveAuthorizationError",
    `QoS policy ${id} is not shared with the project, so only an admin may remove or override it.`,
  );
}

/** A request's `qos_policy_id`, against the one that the resource has. */
export async function checkPolicyChange(
  context: Context,
  asked: string | null | undefined,
  held: string | null = null,
): Promise<void> {
  if (asked === undefined || asked === held) return;
  await requireRemovable(context, held);
  if (asked !== null) await lookUp(context, QOS_POLICY, asked);
}

type Fields = Pick<Port, "qos_policy_id" | "device_owner">;

/** A network's policy holds only for guests' ports that have none of their own, so either change would escape it. */
export async function checkPortPolicy(
  context: Context,
  network: Network,
  port: Fields,
  before?: Fields,
): Promise<void> {
  const hasNewPolicy = port.qos_policy_id !== null && port.qos_policy_id !== before?.qos_policy_id;
  const stopsBeingGuest = !isGuestPort(port) && (!before || isGuestPort(before));
  if (hasNewPolicy || stopsBeingGuest) await requireRemovable(context, network.qos_policy_id);
  if (port.qos_policy_id !== null && !isGuestPort(port) && (hasNewPolicy || stopsBeingGuest))
    throw invalid(
      `QoS on a ${port.device_owner} port is not supported. Give the policy to guests' ports or their network.`,
    );
}
