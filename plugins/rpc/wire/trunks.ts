// Trunks as Neutron's versioned objects. Both have had one version since before Neutron 21.
import { deriveId, field as f } from "nucleon/internal";
import * as z from "zod";
import type { SubPort, Trunk } from "../../trunk/index.ts";
import type { ObjectType } from "./adapter.ts";
import { identity, label, or, readable } from "./fields.ts";

export const TRUNK: ObjectType = { name: "Trunk", pulled: "1.1", pushed: ["1.1"] };
export const SUBPORT: ObjectType = { name: "SubPort", pulled: "1.0", pushed: ["1.0"] };

export interface KnownTrunk {
  trunk: Trunk;
  subPorts: readonly SubPort[];
  /** Whether every subport could be read. */
  isComplete: boolean;
}

export const subPortPush = z.object({ trunk_id: f.id, port_id: f.id });
export const trunkPush = z.object({ port_id: f.id });

const subPortObject = subPortPush
  .extend({ segmentation_type: f.oneOf("vlan"), segmentation_id: f.integer(1, 4094) })
  .transform(
    (fields): SubPort => ({ ...fields, id: deriveId("sub_ports", fields.port_id), name: "", source: "server" }),
  );

export const trunkObject = z
  .object({
    ...identity,
    port_id: f.id,
    admin_state_up: or(f.boolean, true),
    status: label,
    sub_ports: readable(subPortObject),
  })
  .transform(({ status, sub_ports: { items, isComplete }, ...fields }): { known: KnownTrunk; status: string } => ({
    known: {
      trunk: { ...fields, source: "server" },
      subPorts: items.sort((a, b) => a.segmentation_id - b.segmentation_id),
      isComplete,
    },
    status,
  }));
