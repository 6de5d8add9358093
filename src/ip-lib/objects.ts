import type { Family } from "../addresses/ip.ts";

/** Without `netns`, an object is on the host itself. */
export interface InNamespace {
  netns?: string;
}

/** A namespace of ours. Addresses, routes, rules, and permanent or proxy neighbours that nobody described are removed. */
export interface NamespaceObject {
  kind: "namespace";
  netns: string;
  owner: string;
}

/**
 * A VRRP daemon holds the namespace's addresses and routes, except those of `device`, on which it speaks. They are
 * there only while `vip` is.
 */
export interface VirtualRouterObject {
  kind: "virtual-router";
  netns: string;
  device: string;
  vip: string;
}

export interface LinkObject extends InNamespace {
  kind: "link";
  name: string;
  /** An `existing` link is created by someone else. A `bridge` has no STP and no forward delay. */
  type: "veth" | "bridge" | "existing";
  peer?: InNamespace & { name: string };
  mac?: string;
  mtu?: number;
  /** True unless stated. */
  up?: boolean;
  arp?: boolean;
  /** Set when the link is created. Otherwise OVS sets it, and then reconfigures itself for the link change. */
  promiscuous?: boolean;
  /** The Linux bridge that the link is a port of. */
  master?: string;
  /** Turns TX checksum offload off, since the userspace datapath forwards frames without completing their checksums. */
  softwareChecksums?: boolean;
}

export interface AddressObject extends InNamespace {
  kind: "address";
  device: string;
  cidr: string;
  /** How many gratuitous ARPs to send when the address appears. */
  announce?: number;
}

/** The gratuitous ARPs to send for one address. */
export interface Announcement {
  device: string;
  ip: string;
  rounds: number;
}

export interface RouteObject extends InNamespace {
  kind: "route";
  destination: string;
  /** For a route without a next hop, as `ip route` names it. After `throw`, the lookup goes on with the next rule. */
  type?: string;
  /** Next hops, ECMP if several. None means directly connected on `device`. */
  via?: string[];
  device?: string;
  table?: number;
  /** For a host route that `device` answers by proxy ARP: how many gratuitous ARPs it sends when the route gets a next hop. */
  announce?: { device: string; rounds: number };
}

export interface RuleObject extends InNamespace {
  kind: "rule";
  family: Family;
  priority: number;
  from?: string;
  to?: string;
  inDevice?: string;
  /** Only packets with exactly this firewall mark. */
  mark?: number;
  table: number;
}

export interface NeighbourObject extends InNamespace {
  kind: "neighbour";
  device: string;
  ip: string;
  /** Without one it is a proxy entry: the device answers for the address, which lies behind it. */
  mac?: string;
}

export interface SysctlObject extends InNamespace {
  kind: "sysctl";
  /** With slashes, since device names may hold dots: `net/ipv4/ip_forward`. */
  key: string;
  value: string;
  /** A key that the kernel lacks is skipped, unless this names the module that must provide it. */
  module?: string;
  /** A greater number will do too. */
  atLeast?: boolean;
}

/** A kernel module that nothing loads by itself. It is loaded if it is installed, and never unloaded. */
export interface ModuleObject {
  kind: "module";
  name: string;
}

/** The addresses and routes of one of the host's NICs live on this bridge, for as long as this is described. */
export interface HandoverObject {
  kind: "handover";
  device: string;
  bridge: string;
}

/** Selects conntrack entries. Every field that is given must match. */
export interface ConnectionFilter {
  family: Family;
  zone?: number;
  protocol?: number;
  /** These four are addresses or CIDRs. */
  source?: string;
  destination?: string;
  replySource?: string;
  replyDestination?: string;
  /** The original direction's, from the first to the last. These three need a `protocol` that has ports. */
  sourcePorts?: [first: number, last: number];
  destinationPorts?: [first: number, last: number];
  /** Only entries that have seen no reply. */
  unreplied?: true;
}

/** Connections that owe their life to something: they are ended when this object is no longer described. */
export interface ConnectionsObject extends InNamespace {
  kind: "connections";
  id: string;
  filters: ConnectionFilter[];
  /** Connections from before it, which would never meet its rules. They are ended when it first appears. */
  displaces?: ConnectionFilter[];
}

type VethEnd = Omit<LinkObject, "kind" | "type" | "peer">;

export const veth = (a: VethEnd, b: VethEnd): LinkObject[] => [
  { kind: "link", type: "veth", ...a, peer: { name: b.name, netns: b.netns } },
  { kind: "link", type: "veth", ...b, peer: { name: a.name, netns: a.netns } },
];

export const sysctls = (netns: string | undefined, values: Record<string, string | number>): SysctlObject[] =>
  Object.entries(values).map(([key, value]) => ({ kind: "sysctl", netns, key, value: String(value) }));

/** Keeps the host's own IPv6 stack off a link that carries other people's frames. */
export const withoutIpv6 = (name: string): SysctlObject[] =>
  sysctls(undefined, { [`net/ipv6/conf/${name}/disable_ipv6`]: 1 });

/** A device that must lose the policers of Neutron's L3 agent. */
export interface NeutronTcObject extends Required<InNamespace> {
  kind: "neutron-tc";
  device: string;
}
