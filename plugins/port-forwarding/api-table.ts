import type { Migration, Stored } from "../server/sdk.ts";
import type { PortForwarding } from "./resources.ts";

/** A single port is null for a range of several. */
export type ForwardingRow = Stored<PortForwarding, "name"> & Record<"external_port" | "internal_port", number | null>;

declare module "../server/sdk.ts" {
  interface Rows {
    port_forwardings: ForwardingRow;
  }
}

export const migrations: Migration[] = [
  ({ standard, required }) => [
    `create table port_forwardings (${standard}, floatingip_id ${required} references floatingips, protocol ${required},
      external_port integer, external_port_range ${required}, internal_port_id ${required} references ports,
      internal_ip_address ${required}, internal_port integer, internal_port_range ${required})`,
    "create index port_forwardings_by_floatingip on port_forwardings (floatingip_id)",
    "create index port_forwardings_by_port on port_forwardings (internal_port_id)",
  ],
];
