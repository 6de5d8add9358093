import { NucleonError, type Route } from "nucleon/internal";
import type { Datapath } from "./datapath.ts";

/** A NIC, and the switch of the fabric that it is cabled to. */
export interface Cable {
  device: string;
  switch: string;
  /** The name of the cable's other end. */
  far: string;
  mtu: number;
  /** The NIC belongs to Open vSwitch, so the kernel's ARP and IPv6 are off on it. */
  silent?: boolean;
  /** The switch's LACP group that it ends in. */
  lag?: string;
}

/** What `lab cut` did to a cable. An empty one is whole. */
export interface Cut {
  /** Nothing passes. A pulled cable has no carrier, and a silent one keeps it. */
  link?: "pulled" | "silent";
  /** The one host that it cannot reach. */
  from?: string;
}

export interface Address {
  device: string;
  cidr: string;
}

/** A bridge that the lab itself makes in a machine's Open vSwitch. */
export interface Bridge {
  name: string;
  uplink?: string;
  /** It forwards nothing until somebody gives it flows. */
  secure?: boolean;
  vlans?: { device: string; tag: number }[];
}

/** A guest's one NIC, a veth. The end named `tap` is in its node, or parked in the fabric while it has none. */
export interface GuestPort {
  id: string;
  mac: string;
  mtu: number;
  tap: string;
  /** The node that it is plugged into or, for a subport, the guest whose NIC carries it. */
  node?: string;
  /** A subport's tag. */
  vlan?: number;
  /** A trunk's bridge. It is made when the guest is plugged in, and deleted when it leaves, as by os-vif. */
  bridge?: string;
  /** While it migrates: the node of its second tap, and that tap's far end in the fabric. */
  migration?: { node: string; wire: string };
  /** Every address that the cloud file gives the port. */
  addresses: string[];
  /** Its subnet has a DHCPv4 server. */
  dhcp: boolean;
}

/** One sealed machine, as it is wanted. */
export interface Machine {
  name: string;
  kind: "fabric" | "node" | "host" | "outside" | "guest";
  cables: Cable[];
  bridges: Bridge[];
  addresses: Address[];
  /** With no next hop, the destination is on the link. */
  routes: (Omit<Route, "nexthop"> & { device: string; nexthop?: string })[];
  /** Where its switch's database also listens, such as `ptcp:6640:127.0.0.1`. */
  manager?: string;
  /** Its guests are plugged in behind Linux bridges. */
  hybrid?: boolean;
  /** The bridge that its guests are plugged into, if not its first. */
  policyBridge?: string;
  port?: GuestPort;
  /** The host has no power. `taps` are those that its OVSDB had then, whose guests may since have left. */
  off?: { taps: string[] };
  /** The fabric's record holds the datapath of the whole lab. Without one, that is netdev. */
  datapath?: Datapath;
}

export const FABRIC = "fabric";
export const OUTSIDE = "outside";
export const MANAGEMENT_DEVICE = "mgmt0";
export const UNDERLAY_BRIDGE = "br-ul";
export const GUEST_DEVICE = "eth0";
/** In a guest: tags for its subports. */
export const TAGGING_BRIDGE = "br-vlans";

export const bareMachine = (name: string, kind: Machine["kind"]): Machine => ({
  name,
  kind,
  cables: [],
  bridges: [],
  addresses: [],
  routes: [],
});

export function requireOn<T extends Machine>(machine: T): T {
  if (!machine.off) return machine;
  throw new NucleonError("host-failed", `${machine.name} is off`, `Boot it with \`nucleon lab on ${machine.name}\`.`);
}

/** Valid both as a host name and as a folder's name. */
export const isLabName = (name: string): boolean => /^\w[\w.-]{0,62}$/.test(name);
export const NAME_RULE =
  "Use up to 63 letters, digits, dots, dashes and underscores, and start with a letter or digit.";

export const tapOf = (portId: string): string => `tap${portId.replace(/[^\w-]/g, "_").slice(0, 11)}`;
