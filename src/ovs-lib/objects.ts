import type { Flow } from "./flow.ts";

/** A port with this VLAN tag passes no traffic. */
export const DEAD_VLAN = 4095;

/** The columns of a trunk of the dead VLAN alone. Unlike its access ports, it exchanges no untagged frame with them. */
export const DEAD_TRUNK = { vlan_mode: "trunk", trunks: [DEAD_VLAN] };

/** A bridge in secure mode that speaks OpenFlow 1.0 and 1.3. Bridges get their flows in the order in which they are described. */
export interface BridgeObject {
  kind: "bridge";
  name: string;
  datapathType: string;
  /** Without one, a controller that is already there stays. */
  controller?: string;
  otherConfig?: Record<string, string>;
  /** Other programs' flows are deleted too. */
  exclusive?: boolean;
  /** It is a plain VLAN switch instead: in standalone mode, and with no flows of ours. */
  switchesItself?: boolean;
  /** NORMAL does IGMP and MLD snooping. */
  snoopsMulticast?: true;
  /** Neutron's agents have no use for it, so it goes when the node is given back. */
  oursAlone?: true;
}

/** A port with one interface, or a bond. Several objects for one port add up. */
export interface SwitchPortObject {
  kind: "switch-port";
  bridge: string;
  name: string;
  /**
   * `ours`: removed when no longer described, even if it was found there.
   * `shared`: made if missing; if it was found there, it is put back as it was.
   * `guest`: someone else plugs and unplugs it; only the fields given here are ours.
   */
  ownership: "ours" | "shared" | "guest";
  /** The interface's type; empty for a plain device. Left out, it is not touched. */
  type?: string;
  options?: Record<string, string>;
  externalIds?: Record<string, string>;
  /** The BFD session of a tunnel. */
  bfd?: Record<string, string>;
  /** Further columns of the Interface table. */
  columns?: Record<string, string | number>;
  /** Further columns of the Port table. */
  portColumns?: Record<string, string | number[]>;
  /** The NICs of a bond, whose name must be `bondNameOf` its bridge. No flow can name a bond: only NORMAL uses it. */
  members?: readonly string[];
  /** As for a bridge. */
  oursAlone?: true;
  /** It is its bridge's way to the physical network. */
  isUplink?: boolean;
  tag?: number;
  /** Anti-spoofing flows restrict it to its port's MACs, so it needs no MAC learning. */
  antiSpoofed?: boolean;
  otherConfig?: Record<string, string>;
}

export interface FlowsObject {
  kind: "flows";
  bridge: string;
  /** What the flows serve, such as "network web". */
  owner: string;
  /** Their cookie is made from this, or else from `owner`. */
  ownerId?: string;
  flows: readonly Flow[];
}

/** An OpenFlow meter: it drops what exceeds its rate, on any datapath. */
export type MeterObject = { kind: "meter"; bridge: string; id: number } & (
  | { kbps: number; burstKbits: number }
  | { pps: number; burstPackets: number }
);

/** A port whose NICs send through queues. */
export interface ShapedPort {
  name: string;
  nics: readonly string[];
  /** The rate of each NIC, which the queues share. */
  kbps: number;
  /** Its datapath ignores `set_queue`, so frames are sorted by their source instead. */
  needsFilters: boolean;
}

/** A queue that is served first up to its rate, and beyond that shares what is left. `set_queue` selects it by its id. */
export interface QueueObject {
  kind: "queue";
  uplink: ShapedPort;
  id: number;
  kbps: number;
  /** Its frames' sources and VLAN on the wire. */
  macs: readonly string[];
  vlan: number | null;
}

/** A bridge that must lose the policing, queues and meters of Neutron's OVS agent. */
export interface NeutronQosObject {
  kind: "neutron-qos";
  bridge: string;
}

/** A frame to send by packet-out: once, or in every run until `untilFlow` exists. */
export interface FrameObject {
  kind: "frame";
  bridge: string;
  port: string;
  /** In hex. */
  bytes: string;
  /** A `dump-flows` filter for the flow that the bridge learns from the reply. */
  untilFlow?: string;
}

/** An `ovs-appctl` command that only some builds of OVS have, and whose effect ends when ovs-vswitchd restarts. */
export interface SwitchCallObject {
  kind: "switch-call";
  args: readonly [command: string, ...string[]];
  /** The warning for a switch that lacks the command. It is given once. */
  ifNotOffered: string;
}

/** A resource as the owner of flows. Two of one name have a cookie each. */
export type FlowOwner = Pick<FlowsObject, "owner" | "ownerId">;

export const flows = (bridge: string, owner: string | FlowOwner, list: Iterable<Flow>): FlowsObject => ({
  kind: "flows",
  bridge,
  ...(typeof owner === "string" ? { owner } : owner),
  flows: [...list],
});

export const patchPair = (bridgeA: string, a: string, bridgeB: string, b: string): SwitchPortObject[] => [
  { kind: "switch-port", bridge: bridgeA, name: a, ownership: "shared", type: "patch", options: { peer: b } },
  { kind: "switch-port", bridge: bridgeB, name: b, ownership: "shared", type: "patch", options: { peer: a } },
];
