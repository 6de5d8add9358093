// Interprets the table lookups of an `ofproto/trace`: filtering, routing, NAT and the cause of a drop.
import { ipFromNumber, isRouterPort, labelOf, type Port, Stage, withTableNames } from "nucleon/internal";
import { FILTERED_PORT, Fw } from "../../firewall/index.ts";
import { GuardTable } from "../../metadata/index.ts";
import { ARRIVAL, FAULT, Fault, ROUTER_BRIDGE, RouterTable } from "../../vpc/index.ts";
import { DRIFT, dropped, type Ending, type TraceContext } from "./context.ts";
import type { Packet } from "./packet.ts";
import { crossesScopes } from "./scopes.ts";
import { type Direction, recordVerdict, spoofingReason } from "./security.ts";
import { isFork, type Lookup, type Pass } from "./switch-report.ts";

const ROUTING: readonly number[] = [RouterTable.V2_ROUTING, RouterTable.V2_DEFAULT_ROUTING, RouterTable.MULTIPATH];
const ANTI_SPOOFING: readonly number[] = [Fw.SOURCE, Fw.UNADDRESSED];

/** The value that a lookup's actions give to a field. */
const assigned = ({ actions }: Lookup, fields: string): string | undefined =>
  new RegExp(`set_field:([^,]+)->(?:${fields})(,|$)`).exec(actions.join(","))?.[1];

const drops = (lookup: Lookup): boolean => !lookup.flow || (lookup.actions.includes("drop") && !isFork(lookup));

/** The next hop that a route of br-router names. All ones stands for the router itself. */
function nextHopOf(lookup: Lookup): string | null {
  const [ipv4, ipv6] = [assigned(lookup, "reg1"), assigned(lookup, "xxreg3")];
  if (ipv6) return ipFromNumber(BigInt(ipv6), 6);
  return ipv4 && ipv4 !== "0xffffffff" ? ipFromNumber(BigInt(ipv4), 4) : null;
}

/**
 * Whether a lookup is on the "too big" branch of an MTU check, which is reported too although a traced packet is
 * assumed to fit. A real fault ends the analysis earlier.
 */
const isForLargerPackets = ({ bridge, table, flow }: Lookup): boolean =>
  bridge === ROUTER_BRIDGE &&
  (table === RouterTable.SLOW_PATH || (table === RouterTable.MEASURED && flow?.match.includes(FAULT) === true));

export class FlowAnalysis {
  /** Set when a router on br-router answers the packet itself, or hands it to the slow path. */
  answered: Ending | undefined;
  flooded = false;
  /** The ports whose filters refused the packet, and why. */
  readonly refusals = new Map<Port, string>();
  private readonly lookups: Lookup[] = [];
  private subject: Port | undefined;
  private direction: Direction = "egress";
  private router = "the router";

  constructor(
    private readonly trace: TraceContext,
    /** The packet with the flows' rewrites so far. */
    public packet: Packet,
    passes: readonly Pass[],
  ) {
    for (const { fields, lookups, recirculation } of passes) {
      const field = (name: string): string | undefined => fields.get(`nw_${name}`) ?? fields.get(`ipv6_${name}`);
      this.packet = { ...this.packet, src: field("src") ?? packet.src, dst: field("dst") ?? packet.dst };
      if (recirculation) this.resume(fields, lookups[0]?.bridge ?? "");
      for (const lookup of lookups.filter((one) => !isForLargerPackets(one))) {
        this.read(lookup);
        if (this.answered) return;
      }
    }
  }

  private portAt(ofport: number): Port | undefined {
    const { legend, node } = this.trace;
    return legend.portOf(legend.deviceAt(node.integrationBridge, ofport)?.name ?? "");
  }

  private resume(fields: ReadonlyMap<string, string>, place: string): void {
    this.subject = this.portAt(Number(fields.get(FILTERED_PORT)) & 0xffff);
    const text = `conntrack, zone ${fields.get("ct_zone") ?? 0}: a new connection`;
    this.trace.add({ place, kind: "conntrack", text });
  }

  private ownerOf({ flow }: Lookup): string | null {
    return flow ? this.trace.legend.ownerOf(flow.cookie) : null;
  }

  private nameOf({ bridge, table }: Lookup): string {
    return `table ${table} ${this.trace.legend.tableName(bridge, table) ?? ""}`.trimEnd();
  }

  private shown(lookup: Lookup): { match: string; actions: string; text: string } {
    const { legend } = this.trace;
    const { bridge, flow } = lookup;
    const match = legend.withPortNames(bridge, flow?.match ?? "");
    const all = lookup.actions.filter((action) => action !== "drop" || !isFork(lookup));
    const actions = legend.withPortNames(bridge, all.join(","));
    const named = withTableNames(bridge, actions, legend.tableName);
    const text = flow ? `priority=${flow.priority}${match && `,${match}`} actions=${named}` : "no flow matches";
    return { match, actions, text };
  }

  private read(lookup: Lookup): void {
    const { trace } = this;
    const { bridge: place, table, flow, notes } = lookup;
    const owner = this.ownerOf(lookup);
    const table_name = trace.legend.tableName(place, table) ?? null;
    const priority = flow?.priority ?? null;
    this.lookups.push(lookup);
    trace.add({ place, kind: "table", table, table_name, priority, owner, ...this.shown(lookup) });

    if (owner && place === trace.node.integrationBridge) this.readFirewall(lookup);
    if (owner && place === ROUTER_BRIDGE) this.readRouter(lookup, owner);
    for (const [field, key] of [
      ["source", "src"],
      ["destination", "dst"],
    ] as const) {
      const address = assigned(lookup, `ip_${key}|ipv6_${key}`) ?? this.packet[key];
      trace.translate(place, field, this.packet[key], address, owner ?? "another program's flow");
      this.packet = { ...this.packet, [key]: address };
    }
    const dstMac = assigned(lookup, "eth_dst");
    if (dstMac) this.packet = { ...this.packet, dstMac };
    const isUnknownMac = place === trace.node.integrationBridge && table === Stage.UNKNOWN_MAC && priority === 1;
    if (isUnknownMac && lookup.actions.filter((action) => action.startsWith("output:")).length > 1) this.flood(place);
    // A VLAN of a trunk's bridge has only two ports.
    if (!trace.legend.isInFront(place) && notes.some((note) => note.endsWith("flooding"))) this.flood(place);
  }

  private flood(place: string): void {
    this.flooded = true;
    this.trace.add({ place, kind: "switching", text: "the destination's MAC is not learned, so it is flooded" });
  }

  private readFirewall(lookup: Lookup): void {
    const { bridge: place, table, actions } = lookup;
    const subject = assigned(lookup, FILTERED_PORT);
    if (subject) this.subject = this.portAt(Number(subject) & 0xffff);
    if (table === Stage.FROM_PORT) this.direction = "egress";
    if (table === Stage.DELIVER) this.direction = "ingress";
    const { subject: port, direction } = this;
    const isForbidden = table === Fw.SENT && drops(lookup);
    if (!port || !(table === Fw.VERDICT || isForbidden)) return;
    const allowed = actions.some((action) => action.startsWith("resubmit"));
    const why = recordVerdict(this.trace, { place, port, direction, allowed }, this.packet);
    if (why) this.refusals.set(port, why);
  }

  private readRouter(lookup: Lookup, owner: string): void {
    const { bridge: place, table, flow } = lookup;
    if (assigned(lookup, "icmp_type|icmpv6_type") !== undefined)
      this.answered = { verdict: "delivered", why: `${this.router} answers it`, packet: this.packet };
    if (lookup.actions.includes(`resubmit(,${RouterTable.SLOW_PATH})`)) {
      this.answered = this.inSlowPath(Number(assigned(lookup, FAULT)));
      return;
    }
    if (!owner.startsWith("router ")) return;
    if (table === RouterTable.V2_GW_EGRESS) {
      this.router = owner;
      const router = owner.slice("router ".length);
      this.trace.add({ place, kind: "router", router, text: `${owner}, distributed, in flows` });
    }
    if (!ROUTING.includes(table) || lookup.actions.some((action) => action.startsWith("multipath"))) return;
    const destination = /(?:nw|ipv6)_dst=([^,]+)/.exec(flow?.match ?? "")?.[1] ?? "default";
    const via = nextHopOf(lookup);
    this.trace.add({
      place,
      kind: "route",
      destination,
      via,
      text: `route ${destination}${via ? ` via ${via}` : ""}`,
    });
  }

  private inSlowPath(fault: number): Ending {
    const { packet, router } = this;
    const noMac = `${router} knows no MAC for its next hop to ${packet.dst}`;
    if (fault === Fault.UNRESOLVED)
      return { verdict: "unknown", why: `${noMac}, and would resolve it by ARP or ND`, packet };
    if (fault === Fault.TTL_EXCEEDED) return dropped(packet, `its TTL expires in ${router}: the routes form a loop`);
    if (fault === Fault.NO_ROUTE) return dropped(packet, `${router} has no route to ${packet.dst}`);
    return dropped(packet, fault === Fault.FOR_ROUTER ? `${router} is made of flows, and answers only pings` : noMac);
  }

  /** A router's port on the network that a flow of br-router names by its local VLAN. */
  private routerPortOn(match: string, field: string): Port | undefined {
    const { node } = this.trace;
    const vlan = Number(new RegExp(`${field}=(\\w+)`).exec(match)?.[1]);
    const [network = ""] =
      Object.entries(node.model.allocations["local-vlan"] ?? {}).find(([, tag]) => tag === vlan) ?? [];
    return node.portsOn(network).find(isRouterPort);
  }

  private routerFault({ table, flow }: Lookup): string | undefined {
    if (flow && table === RouterTable.CHECK) {
      const [from, to] = [ARRIVAL, "dl_vlan"].map((field) => this.routerPortOn(flow.match, field));
      return crossesScopes(this.trace.node, this.router, this.packet, from, to);
    }
    const range = /(?:nw|ipv6)_dst=([^,]+)/.exec(flow?.match ?? "")?.[1];
    return range && `${this.router} forwards nothing to ${range}, a range that the node's options reserve`;
  }

  private ourFault(lookup: Lookup): string | undefined {
    const { bridge, table } = lookup;
    if (bridge === ROUTER_BRIDGE) return this.flooded ? undefined : this.routerFault(lookup);
    if (bridge === this.trace.node.integrationBridge && table === GuardTable.METADATA_SOURCE)
      return `metadata's anti-spoofing drops it, as ${this.packet.src} is not a fixed address of the port that sends it`;
    const isSpoofed = bridge === this.trace.node.integrationBridge && ANTI_SPOOFING.includes(table);
    return isSpoofed && this.subject ? spoofingReason(this.subject, this.packet) : undefined;
  }

  /** The notes of `ofproto/trace` that match, such as that a tunnel has no route. */
  notesMatching(pattern: RegExp): string[] {
    return this.lookups.flatMap(({ notes }) => notes.filter((note) => pattern.test(note)));
  }

  /** Why the packet was not delivered. `meantFor` is the port with its destination MAC. */
  loss(meantFor: Port | undefined): Ending {
    const { packet } = this;
    const refused = (meantFor && this.refusals.get(meantFor)) ?? [...this.refusals.values()][0];
    if (refused) return dropped(packet, refused);

    const foreign = this.lookups.findLast((one) => one.flow && drops(one) && this.ownerOf(one) === null);
    const last = foreign ?? this.lookups.at(-1);
    if (!last) return dropped(packet, "the switch does not look at it");
    const where = `${last.bridge}, ${this.nameOf(last)}`;
    const flow = this.shown(last).text;
    if (foreign) return dropped(packet, `another program's flow drops it in ${where} (${flow})`);
    if (!last.flow) return dropped(packet, `no flow matches it in ${where}; ${DRIFT}`);
    const fault = drops(last) ? this.ourFault(last) : undefined;
    if (fault) return dropped(packet, fault);
    if (this.flooded)
      return dropped(
        packet,
        `it is flooded, and no copy gets to ${meantFor ? labelOf("ports", meantFor) : "a receiver"}`,
      );
    return dropped(packet, `it ends in ${where} (${last.notes.at(-1) ?? flow})`);
  }
}
