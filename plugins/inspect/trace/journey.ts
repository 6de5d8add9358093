import type { HostView, Node } from "nucleon/internal";
import type { Legend } from "../legend.ts";
import type { Packet, Tunnel } from "./packet.ts";

/** One thing that happened to the packet, in a `place`: a port, a bridge, a namespace, or the wire. */
export type Step = { place: string; text: string } & (
  | {
      kind: "table";
      table: number;
      table_name: string | null;
      /** Null when no flow matched. */
      priority: number | null;
      match: string;
      actions: string;
      owner: string | null;
    }
  | { kind: "security"; port: string; direction: "ingress" | "egress"; allowed: boolean; rule_id: string | null }
  | { kind: "router"; router: string }
  | { kind: "route"; destination: string; via: string | null }
  | { kind: "nat"; field: "source" | "destination"; from: string; to: string }
  | { kind: "iptables"; table: string; chain: string; rule: string }
  | { kind: "neighbour"; ip: string; mac: string | null }
  | { kind: "tunnel"; type: string; key: number; endpoint: string; host: string | null }
  | { kind: "device"; device: string }
  | { kind: "conntrack" | "switching" }
);

/** How a packet gets from one node to the next. */
export type Crossing = { tunnel: Tunnel } | { physnet: string };

export interface Ending {
  verdict: "delivered" | "unanswered" | "dropped" | "leaves" | "unknown";
  /** The rest of the last sentence. */
  why: string;
  packet: Packet;
  /** The host of the cloud that gets the packet, and what the stored state says of its fate there. */
  next?: { host: string; crossing: Crossing; expected: "delivered" | "unanswered" | "dropped" | null };
}

/** Where the packet is about to go in. `device` is a port of the switch, or a link of the namespace. */
export type Hop = { device: string; packet: Packet } & (
  | { into: "switch"; tunnel?: Tunnel }
  | { into: "namespace"; netns: string }
  | { into: "guest" }
);

export const dropped = (packet: Packet, why: string): Ending => ({ verdict: "dropped", why, packet });

export const isEnding = <T extends object>(outcome: T | Ending): outcome is Ending => "verdict" in outcome;

export const DRIFT = "`nucleon status` shows how the node differs from its stored state";

/** The node under a trace, and what has been seen so far. */
export class Journey {
  readonly node: Node;
  readonly steps: Step[] = [];
  /** Why a stateless filter that let the packet pass will stop its answer. */
  answerRefused: string | undefined;

  constructor(
    readonly legend: Legend,
    readonly host: HostView,
  ) {
    this.node = legend.node;
  }

  add(step: Step): void {
    this.steps.push(step);
  }

  translate(place: string, field: "source" | "destination", from: string, to: string, by: string): void {
    if (from !== to)
      this.add({ place, kind: "nat", field, from, to, text: `NAT: ${field} ${from} becomes ${to} (${by})` });
  }
}
