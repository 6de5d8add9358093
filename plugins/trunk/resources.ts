import type { CloudReader, Resource } from "nucleon/internal";

/** A guest's NIC that carries its parent port untagged, and each of its subports under a VLAN tag. */
export interface Trunk extends Resource {
  /** The parent port. */
  port_id: string;
  /** As in Neutron, false only locks the trunk against changes by the API. Its traffic flows. */
  admin_state_up: boolean;
}

/** A port's place in a trunk. A file writes it in the trunk's `sub_ports`. */
export interface SubPort extends Resource {
  trunk_id: string;
  port_id: string;
  segmentation_type: "vlan";
  /** The tag between the guest and its node. It never leaves the node. */
  segmentation_id: number;
}

declare module "nucleon" {
  interface ResourceOf {
    trunks: Trunk;
    sub_ports: SubPort;
  }
  interface Port {
    /** Only as a saved body has it. A resolved port never does. */
    trunk_details?: { trunk_id: string };
  }
}

/** A server's word on a trunk. It is BUILD while its subports are being bound, and DEGRADED if only some work. */
export const TRUNK_STATUSES = ["ACTIVE", "BUILD", "DEGRADED", "DOWN", "ERROR"] as const;
export type TrunkStatus = (typeof TRUNK_STATUSES)[number];

/** The `device_owner` of a port that is a subport. */
export const SUBPORT_OWNER = "trunk:subport";

export const subPortsOf = (cloud: CloudReader, trunk: Pick<Trunk, "id">): readonly SubPort[] =>
  cloud.where("sub_ports", "trunk_id", trunk.id);

/** The trunk whose parent the port is. */
export const trunkOn = (cloud: CloudReader, portId: string): Trunk | undefined =>
  cloud.where("trunks", "port_id", portId)[0];

/** The trunk that has the port as a subport. */
export const trunkCarrying = (cloud: CloudReader, portId: string): Trunk | undefined =>
  cloud.lookup("trunks", cloud.where("sub_ports", "port_id", portId)[0]?.trunk_id);
