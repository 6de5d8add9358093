import type { Migration, Stored } from "../server/sdk.ts";
import type { NdpProxy } from "./resources.ts";

export type ProxyRow = Stored<NdpProxy>;

declare module "../server/sdk.ts" {
  interface Rows {
    ndp_proxies: ProxyRow;
  }
}

export const migrations: Migration[] = [
  ({ named, required, flag }) => [
    `create table ndp_proxies (${named}, router_id ${required} references routers, port_id ${required} references ports,
      ip_address ${required})`,
    "create index ndp_proxies_by_router on ndp_proxies (router_id)",
    "create index ndp_proxies_by_port on ndp_proxies (port_id)",
    `alter table routers add column enable_ndp_proxy ${flag} default false`,
  ],
];
