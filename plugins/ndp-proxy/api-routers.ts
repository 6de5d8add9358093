// A router's `enable_ndp_proxy` in the server's API, and what its proxies need of the router.
import { field, isRecord, isRouterPort, unique } from "nucleon/internal";
import { rescopedRouters, scopeOfNetwork } from "../address-scopes/index.ts";
import {
  type Context,
  conflict,
  differsIn,
  evaluate,
  flag,
  type Importer,
  type ResourceHooks,
  refuseFaults,
  resourcesOf,
  versionsOf,
} from "../server/sdk.ts";
import { enabledByDefault } from "./options.ts";
import type { NdpProxy } from "./resources.ts";
import { proxyFaults, routerFaults } from "./rules.ts";

export const routerHooks: ResourceHooks<"routers"> = {
  attributes: { enable_ndp_proxy: flag(field.orDerived(field.boolean)) },
  defaults: { enable_ndp_proxy: false },
  /** Unless the request says, it ends with the gateway, and a new router's follows the option. */
  async beforeSave(context, { enable_ndp_proxy: asked, external_gateway_info: gateway }, _, before) {
    if (asked !== undefined || gateway === undefined) return undefined;
    if (!isRecord(gateway)) return { enable_ndp_proxy: false };
    if (before || !context.config.get(enabledByDefault)) return undefined;
    const scope = await evaluate(context, (cloud) => scopeOfNetwork(cloud, String(gateway.network_id), 6));
    return { enable_ndp_proxy: scope !== undefined };
  },
  import: async () => ({ enable_ndp_proxy: false }),
};

/** An imported router gets its gateway late, and can be turned on only then. */
export const enableImported = (importer: Importer): Promise<void> =>
  importer.each("routers", async ({ id, enable_ndp_proxy }) => {
    const { db } = importer.context;
    if (enable_ndp_proxy) await db.update("routers", await db.get("routers", id), { enable_ndp_proxy });
  });

async function guardRouter(context: Context, id: string): Promise<void> {
  const { db } = context;
  const router = await db.find("routers", id);
  if (!router) return;
  const proxies = (await resourcesOf(
    context,
    "ndp_proxies",
    await db.all("ndp_proxies", { router_id: id }),
  )) as NdpProxy[];
  const [broken] = await evaluate(context, (cloud) =>
    proxies.flatMap((proxy) => [...proxyFaults(proxy, cloud)].map(({ code }) => ({ proxy, code }))),
  );
  if (broken?.code === "InvalidAddress")
    throw conflict("RouterInterfaceInUseByNDPProxy", `NDP proxy ${broken.proxy.id} needs the interface.`);
  if (broken)
    throw conflict(
      "RouterGatewayInUseByNDPProxy",
      `NDP proxy ${broken.proxy.id} needs the gateway, and its address scope.`,
    );
  refuseFaults(await evaluate(context, (cloud) => [...routerFaults(router, cloud)]));
}

/** Refuses a write that leaves a router without the gateway, an interface or the address scope that it needs. */
export async function guardRouters(context: Context): Promise<void> {
  const { db } = context;
  const ports = db.changes("ports").filter((change) => differsIn(change, "fixed_ips", "device_id"));
  const owners = ports.flatMap(versionsOf).flatMap((port) => (isRouterPort(port) ? port.device_id : []));
  for (const id of unique([...owners, ...(await rescopedRouters(context))])) await guardRouter(context, id);
}
