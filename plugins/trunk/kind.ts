import { field as f, once, type ResourceKind } from "nucleon/internal";
import type { ApiPlugin } from "../server/sdk.ts";
import type { SubPort, Trunk } from "./resources.ts";
import { completePort, completeSubPort, parentFaults, subPortFaults, trunkFaults } from "./rules.ts";
import { subPortView, trunkView } from "./views.ts";

const api = async (): Promise<ApiPlugin> => (await import("./api.ts")).api;

const trunkKind = {
  collection: "trunks",
  singular: "trunk",
  schema: once(() =>
    f.mapping({ ...f.identity, port_id: f.reference, admin_state_up: f.boolean.default(true) }, f.bookkeeping),
  ),
  references: { port_id: { to: "ports", onDelete: "refuse" } },
  check: trunkFaults,
  view: trunkView,
  api,
} satisfies ResourceKind<Trunk>;

const subPortKind = {
  collection: "sub_ports",
  singular: "sub_port",
  schema: once(() =>
    f.mapping(
      {
        ...f.identity,
        trunk_id: f.orDerived(f.reference),
        port_id: f.reference,
        segmentation_type: f.oneOf("vlan", "inherit").default("vlan"),
        segmentation_id: f.orDerived(f.integer(1, 4094)),
      },
      f.readOnly("mac_address"),
    ),
  ),
  references: {
    trunk_id: { to: "trunks", onDelete: "cascade" },
    port_id: { to: "ports", onDelete: "refuse" },
  },
  nested: { by: "trunk_id", as: "sub_ports" },
  seed: ({ trunk_id, port_id }) => `${trunk_id}/${port_id}`,
  title: ({ segmentation_id: vlan }) => `of VLAN ${vlan ?? "unknown"}`,
  complete: completeSubPort,
  check: subPortFaults,
  extensions: {
    ports: {
      fields: () => ({ trunk_details: f.orDerived(f.mapping({ trunk_id: f.id }, f.readOnly("sub_ports"))) }),
      complete: completePort,
      check: parentFaults,
    },
  },
  view: subPortView,
  api,
} satisfies ResourceKind<SubPort>;

export const kinds: ResourceKind[] = [trunkKind, subPortKind];
