// `port attach` and `port detach` on a node. Its agent takes only a guest's port that no host has, and gives up only its own.
import { field, isGuestPort } from "nucleon/internal";
import type { Calls } from "../api/types.ts";
import { bindingOf } from "../resources/binding.ts";
import { savePort } from "../resources/port-store.ts";
import { host, writes } from "./call.ts";

const args = { host, port_id: field.id };

export const bindingCalls: Calls = {
  bind_port: writes(args, async (context, asked) => {
    const port = await context.db.find("ports", asked.port_id);
    if (!port) return { refusal: "it has been deleted" };
    if (!isGuestPort(port)) return { refusal: "it is not a guest's" };
    const holder = port["binding:host_id"];
    if (holder !== "" && holder !== asked.host) return { refusal: `it is bound to host ${holder}` };
    const binding = { "binding:host_id": asked.host };
    if ((await bindingOf(context, { ...port, ...binding }))["binding:vif_type"] !== "ovs")
      return { refusal: `no live Open vSwitch agent on ${asked.host} reaches its network` };
    await savePort(context, port, binding);
    return { refusal: null };
  }),

  unbind_port: writes(args, async (context, asked) => {
    const port = await context.db.find("ports", asked.port_id);
    // A port that is migrating stays with its destination.
    if (port && isGuestPort(port) && port["binding:host_id"] === asked.host) {
      const { migrating_to: _, ...profile } = port["binding:profile"];
      await savePort(context, port, { "binding:host_id": port.migrating_to, "binding:profile": profile });
    }
    return { refusal: null };
  }),
};
