import type { Migration, Stored } from "../server/sdk.ts";
import type { ConntrackHelper } from "./resources.ts";

export type HelperRow = Stored<ConntrackHelper, "name">;

declare module "../server/sdk.ts" {
  interface Rows {
    conntrack_helpers: HelperRow;
  }
}

export const migrations: Migration[] = [
  ({ standard, required }) => [
    `create table conntrack_helpers (${standard}, router_id ${required} references routers, protocol ${required},
      port integer not null, helper ${required})`,
    "create index conntrack_helpers_by_router on conntrack_helpers (router_id)",
  ],
];
