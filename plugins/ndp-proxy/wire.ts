// NDP proxies as the NDPProxy objects that Neutron's L3 agent extension gets.
import { field as f } from "nucleon/internal";
import * as z from "zod";
import { identity, label, type Pulled, type RouterWire } from "../rpc/sdk.ts";
import type { NdpProxy } from "./resources.ts";

export const wire: RouterWire<NdpProxy> = {
  agent: "l3",
  object: { name: "NDPProxy", pulled: "1.0", pushed: ["1.0"] },
  parent: "router_id",
  usedKey: "enable_ndp_proxy",
  routerFields: z.object({ enable_ndp_proxy: z.literal(true) }),
  schema: z
    .object({ ...identity, description: label, router_id: f.id, port_id: f.id, ip_address: f.ip })
    .transform((fields): Pulled<NdpProxy> => ({ resource: { ...fields, source: "server" } })),
  target: ({ port_id, ip_address }) => ({ portId: port_id, ip: ip_address }),
};
