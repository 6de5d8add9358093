import type { Migration, Stored } from "../server/sdk.ts";
import type { SubPort, Trunk, TrunkStatus } from "./resources.ts";

export type TrunkRow = Stored<Trunk> & { status: TrunkStatus };
export type SubPortRow = Stored<SubPort, "name">;

declare module "../server/sdk.ts" {
  interface Rows {
    trunks: TrunkRow;
    sub_ports: SubPortRow;
  }
}

export const migrations: Migration[] = [
  ({ named, standard, required, flag }) => [
    `create table trunks (${named}, port_id ${required} unique references ports, admin_state_up ${flag},
      status ${required})`,
    "create index trunks_by_project on trunks (project_id)",
    `create table sub_ports (${standard}, trunk_id ${required} references trunks,
      port_id ${required} unique references ports, segmentation_type ${required}, segmentation_id integer not null,
      unique (trunk_id, segmentation_id))`,
  ],
];
