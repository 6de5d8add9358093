import { macFromBytes } from "../addresses/mac.ts";
import type { TunnelType } from "../config/core-options.ts";
import type { CloudIndex } from "../model/cloud-index.ts";
import type { ResourceRef } from "../model/omit.ts";
import type { Placement } from "../model/placement.ts";
import { digest } from "../util/text.ts";

/** Every node probes from a MAC of its own in this range, so that no switch learns one that lives elsewhere. */
export const PROBE_MACS = "0e:6e:75:00:00:00/ff:ff:ff:00:00:00";
export const probeMacOf = (seed: string): string =>
  macFromBytes(Buffer.from(`0e6e75${digest(seed).slice(0, 6)}`, "hex"));

/** A node returns a frame with key 0 and this destination to the peers that it knows. */
export const HELLO_MAC = "0e:6e:76:00:00:00";

/** Where a network leaves the node. Probes start there, so nothing of the node's own can answer them. */
export type Outlet = { bridge: string } & (
  | { type: TunnelType; key: number }
  | {
      type: "physical";
      /** The port towards br-int, if the bridge has one. */
      inPort?: string;
      vlan?: number;
    }
);

export interface Tunnel {
  host: string;
  ip: string;
  type: TunnelType;
  bridge: string;
  port: string;
  /** GRE has none. */
  udpPort?: number;
}

/** An address for which this node answers. */
export interface Claim {
  ip: string;
  networkId: string;
  outlet: Outlet;
  /** Such as "the gateway of router edge". */
  label: string;
  /** The port or floating IP that has it. */
  resource: ResourceRef;
  routerId?: string;
  /** The namespace in which it is an address. */
  netns?: string;
  /** Its subnet, if IPAM could have given it to another port. */
  poolOf?: string;
}

/** Where a cloud file leaves addresses on tunnel networks to IPAM. Another version of it may have given out others. */
export interface Unpinned {
  hosts: string[];
  subnets: string[];
}

/** Each address is probed before it comes up. */
export interface ClaimsObject {
  kind: "claims";
  claims: readonly Claim[];
}

/** How the node probes for its claims. It has one such object. */
export interface ProbeObject {
  kind: "probe";
  host: string;
  mac: string;
  tunnels: readonly Tunnel[];
  /** The clouds on either side of the run. Without them nothing is probed. */
  clouds?: Clouds;
  /** A way back probes only for what the node has not had since it booted, and had before. */
  returns: boolean;
  /** Known only in a run that reads a file. */
  unpinned?: Unpinned;
}

export interface Clouds {
  before: CloudIndex;
  after: Placement;
  /** Other nodes may be making the same change right now. */
  isEdit: boolean;
}
