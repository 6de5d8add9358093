// Conntrack helpers as the ConntrackHelper objects that Neutron's L3 agent extension gets.
import { field as f } from "nucleon/internal";
import * as z from "zod";
import type { Pulled, RouterWire } from "../rpc/sdk.ts";
import type { ConntrackHelper } from "./resources.ts";

export const wire: RouterWire<ConntrackHelper> = {
  agent: "l3",
  object: { name: "ConntrackHelper", pulled: "1.0", pushed: ["1.0"] },
  parent: "router_id",
  usedKey: "conntrack_helpers",
  onEveryHost: true,
  schema: z
    .object({ id: f.id, router_id: f.id, protocol: f.oneOf("tcp", "udp"), port: f.integer(1, 65535), helper: f.text })
    .transform((fields): Pulled<ConntrackHelper> => ({ resource: { ...fields, name: "", source: "server" } })),
};
