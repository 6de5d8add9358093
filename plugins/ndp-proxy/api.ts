// NDP proxies in the server's API, and for its agents.
import { field, isGuestPort } from "nucleon/internal";
import {
  type ApiPlugin,
  type Context,
  conflict,
  differsIn,
  fixed,
  fromKind,
  lookUpOwn,
  named,
  PORT,
  pick,
  pulledRows,
  pushChanges,
  type ResourceType,
  ROUTER,
  revised,
  uuid,
  versioned,
} from "../server/sdk.ts";
import { enableImported, guardRouters, routerHooks } from "./api-routers.ts";
import { migrations, type ProxyRow } from "./api-table.ts";

const asDeclared = {
  path: "ndp_proxies",
  missing: "NDPProxyNotFound",
  common: { ...named, ...revised },
  attributes: { router_id: fixed(uuid), port_id: fixed(uuid), ip_address: fixed(field.orDerived(field.ip)) },
};

/** A file may have proxies on a router that is turned off, since that can be done once they exist. */
const imported = fromKind("ndp_proxies", asDeclared);

const proxies: ResourceType<"ndp_proxies"> = fromKind("ndp_proxies", {
  ...asDeclared,
  async prepare(context, row, _, before) {
    if (before) return row;
    const router = await lookUpOwn(context, ROUTER, row.router_id);
    await lookUpOwn(context, PORT, row.port_id);
    if (!router.enable_ndp_proxy)
      throw conflict("RouterNDPProxyNotEnable", `Router ${router.id} needs enable_ndp_proxy first.`);
    return row;
  },
  import: (importer, proxy) => importer.request(imported, proxy),
});

/** A proxy goes with its address, which another project's port could get next. */
async function followPorts(context: Context): Promise<void> {
  for (const { id, before, after } of context.db.changes("ports"))
    if (before && after && differsIn({ before, after }, "fixed_ips", "device_owner"))
      for (const row of await context.db.all("ndp_proxies", { port_id: id }))
        if (!isGuestPort(after) || !after.fixed_ips.some(({ ip_address }) => ip_address === row.ip_address))
          await proxies.remove(context, row);
}

const objectOf = (row: ProxyRow): object =>
  versioned(
    "NDPProxy",
    "1.0",
    pick(row, "id", "name", "project_id", "description", "router_id", "port_id", "ip_address"),
  );

export const api: ApiPlugin = {
  name: "ndp_proxy",
  requires: ["router"],
  extensions: { "l3-ndp-proxy": "NDP proxies", "l3-ext-ndp-proxy": "enable_ndp_proxy on routers" },
  migrations,
  columns: { boolean: ["enable_ndp_proxy"] },
  resources: [proxies],
  hooks: { routers: routerHooks },
  async beforeCommit(context) {
    await followPorts(context);
    await guardRouters(context);
  },
  afterImport: enableImported,
  pulls: {
    NDPProxy: async (context, filter) => (await pulledRows(context, "ndp_proxies", filter, "router_id")).map(objectOf),
  },
  notify: (_, out) => pushChanges(out, "ndp_proxies", "NDPProxy-1.0", objectOf),
};
