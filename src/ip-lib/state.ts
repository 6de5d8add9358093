import type { Family } from "../addresses/ip.ts";
import { retained, retainedMap, unlessChanged } from "../util/collections.ts";

export const MAIN_TABLE = 254;

export interface LinkState {
  name: string;
  index: number;
  /** `veth`, `bridge`, `tun` and so on; empty for hardware and loopback. */
  type: string;
  mac: string;
  mtu: number;
  up: boolean;
  /** It is up, and the kernel has acted on its carrier. */
  running?: boolean;
  arp: boolean;
  /** A veth's other end, as an index in that end's namespace. */
  peerIndex?: number;
  /** That end is in another namespace. */
  peerIsElsewhere?: boolean;
  /** The number by which this namespace knows that one. */
  peerNamespace?: number;
  master?: string;
  /** For a bridge: STP is on, or it has a forward delay. */
  delaysForwarding?: boolean;
}

export interface AddressState {
  device: string;
  cidr: string;
  /** It has a lifetime: DHCP or SLAAC put it there. */
  dynamic: boolean;
}

export interface RouteState {
  destination: string;
  via: string[];
  device?: string;
  table: number;
  /** Absent when it is the family's default. */
  metric?: number;
  /** Absent for an ordinary route; otherwise `blackhole`, `unreachable` and so on. */
  type?: string;
}

export interface RuleState {
  family: Family;
  priority: number;
  from?: string;
  to?: string;
  inDevice?: string;
  mark?: number;
  table: number;
}

export interface NeighbourState {
  device: string;
  ip: string;
  /** Absent for a proxy entry. */
  mac?: string;
}

/** What someone configured in one namespace. What the kernel adds by itself is left out. */
export interface NetState {
  links: Map<string, LinkState>;
  addresses: AddressState[];
  routes: RouteState[];
  rules: RuleState[];
  neighbours: NeighbourState[];
}

/** How much of a namespace to read. A host's routing table can be huge, and is seldom needed. */
export type Depth = "addresses" | "everything";

export const emptyNetState = (): NetState => ({
  links: new Map(),
  addresses: [],
  routes: [],
  rules: [],
  neighbours: [],
});

/** `fresh`, with the objects of `last` in place of those that equal them. */
export const retainedNet = (last: NetState | undefined, fresh: NetState): NetState =>
  last
    ? unlessChanged(last, {
        links: retainedMap(last.links, fresh.links),
        addresses: retained(last.addresses, fresh.addresses),
        routes: retained(last.routes, fresh.routes),
        rules: retained(last.rules, fresh.rules),
        neighbours: retained(last.neighbours, fresh.neighbours),
      })
    : fresh;

export const isKernelAddress = (cidr: string): boolean =>
  cidr === "127.0.0.1/8" || cidr === "::1/128" || /^fe80::(?!a9fe:a9fe\/)/.test(cidr);

export const unusualMetric = (family: Family, metric: number | undefined): number | undefined =>
  !metric || (family === 6 && metric === 1024) ? undefined : metric;
