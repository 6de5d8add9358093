// Traces a packet through a router's or DHCP server's namespace, with `ip route get` for the route.
import { familyOf, type NetState, nameOf, type Port, type ReadingArgv, type Router, Wrap } from "nucleon/internal";
import * as z from "zod";
import { gatewayPortOf, SCOPE_CHAIN } from "../../l3/index.ts";
import { DRIFT, dropped, type Ending, type Hop, isEnding, type TraceContext } from "./context.ts";
import { FORWARD, INPUT, Netfilter, PREROUTING } from "./netfilter.ts";
import { resolveNextHop } from "./owners.ts";
import { type Packet, protocolNumberOf, serviceOf, UNKNOWN_MAC } from "./packet.ts";
import type { NetfilterPacket } from "./rule-match.ts";
import { crossesScopes } from "./scopes.ts";

const routes = z.array(
  z.object({
    type: z.string().optional(),
    dst: z.string(),
    gateway: z.string().optional(),
    dev: z.string().optional(),
    table: z.string().optional(),
  }),
);
const neighbours = z.array(z.object({ lladdr: z.string().optional(), state: z.array(z.string()).default([]) }));

type Route = z.infer<typeof routes>[number];

const ROLES: Readonly<Record<string, string>> = {
  snat: "the SNAT of",
  fip: "the floating IPs of",
  qdhcp: "the DHCP server of",
};

class NamespaceTrace {
  /** "router edge", "the SNAT of router edge". */
  private readonly who: string;

  constructor(
    private readonly trace: TraceContext,
    private readonly netns: string,
    private readonly state: NetState,
  ) {
    const owner = trace.legend.desired.namespaces.get(netns);
    this.who = owner ? [ROLES[netns.split("-")[0] as string], owner].filter(Boolean).join(" ") : `namespace ${netns}`;
  }

  private run(argv: ReadingArgv) {
    return this.trace.host.exec.run(argv, { netns: this.netns, mayFail: true });
  }

  /** Looks the route up twice: `fibmatch` gives the FIB entry, and the plain lookup this packet's ECMP next hop. */
  private async route({ packet, inDevice, mark }: NetfilterPacket): Promise<Route | Ending> {
    const { src, dst, protocol, srcPort, dstPort } = packet;
    const ports = protocol === "icmp" ? [] : ["sport", `${srcPort}`, "dport", `${dstPort}`];
    const selectors = ["from", src, "iif", inDevice, "mark", `${mark}`, "ipproto", `${protocolNumberOf(packet)}`];
    const get: ReadingArgv = ["ip", "-json", "route", "get", dst, ...selectors, ...ports];
    const key = familyOf(dst) === 4 ? `net/ipv4/conf/${inDevice}/forwarding` : "net/ipv6/conf/all/forwarding";
    const [chosen, matched, sysctls] = await Promise.all([
      this.run(get),
      this.run([...get, "fibmatch"]),
      this.trace.host.ip.readSysctls(this.netns, [key]),
    ]);
    const [hop, entry] = [chosen, matched].map(({ status, stdout }) =>
      status === 0 ? routes.parse(JSON.parse(stdout))[0] : undefined,
    );
    if (hop?.type !== "local" && sysctls.get(key) === "0")
      return dropped(packet, `${this.who} does not forward packets`);
    if (hop && hop.type !== "unreachable") return { ...hop, dst: entry?.dst ?? hop.dst };
    const answer = chosen.stderr.trim().replace("RTNETLINK answers: ", "");
    if (hop || /unreachable|No route/.test(answer)) return dropped(packet, `${this.who} has no route to ${dst}`);
    const cause = "a blackhole or prohibit route, or a source that fails the reverse path check";
    return dropped(packet, `${this.who} will not route it (${answer}: ${cause})`);
  }

  private async deliverLocally(filter: Netfilter): Promise<Ending> {
    const refused = await filter.pass(INPUT);
    if (refused) return refused;
    const { packet } = filter.state;
    if (packet.protocol === "icmp") return { verdict: "delivered", why: `${this.who} answers it`, packet };
    const { status, stdout } = await this.run(["ss", "-Hln", `--${packet.protocol}`, `sport = :${packet.dstPort}`]);
    return status === 0 && stdout.trim() === ""
      ? { verdict: "unanswered", why: `nothing listens on ${serviceOf(packet)} in ${this.who}`, packet }
      : { verdict: "delivered", why: `${this.who} takes it on ${serviceOf(packet)}`, packet };
  }

  private async sendOut(device: string, ip: string, packet: Packet): Promise<Hop | Ending> {
    const { trace, netns } = this;
    const { legend, node } = trace;
    const { stdout } = await this.run(["ip", "-json", "neighbour", "show", "to", ip, "dev", device]);
    const [entry] = neighbours.parse(JSON.parse(stdout || "[]"));
    const network = node.lookup("networks", legend.portOf(device)?.network_id);
    const sent = { ...packet, srcMac: this.state.links.get(device)?.mac ?? packet.srcMac, ttl: packet.ttl - 1 };
    const framed = resolveNextHop(trace, { place: netns, network, ip, cached: entry?.lladdr }, sent);
    if (isEnding(framed)) return framed;
    if (framed.dstMac === UNKNOWN_MAC && entry?.state.includes("FAILED"))
      return dropped(packet, `${ip} did not answer when ${this.who} last asked for its MAC`);

    const peer = legend.desired.inside(netns, "link").find(({ name }) => name === device)?.peer;
    if (peer?.netns) return { into: "namespace", netns: peer.netns, device: peer.name, packet: framed };
    if (node.facts.switch.ports.has(device)) return { into: "switch", device, packet: framed };
    return { verdict: "unknown", why: `it leaves ${this.who} by ${device}, which is not on the switch`, packet };
  }

  private get router(): Router | undefined {
    return this.trace.node.lookup("routers", this.netns.replace(/^(qrouter|snat)-/, ""));
  }

  /** The router's port behind a device. The veth to `fip-` has none, and stands for the gateway. */
  private portAt(device: string): Port | undefined {
    return this.trace.legend.portOf(device) ?? (this.router && gatewayPortOf(this.trace.node, this.router));
  }

  private recordEntry(device: string): void {
    const { trace, netns: place, router } = this;
    const text = `${this.who}${router ? `, ${router.distributed ? "distributed" : "central"}` : ""}, in by ${device}`;
    trace.add(
      router ? { place, kind: "router", router: nameOf(router), text } : { place, kind: "device", device, text },
    );
  }

  async follow(device: string, arriving: Packet): Promise<Hop | Ending> {
    const { trace, netns: place, state } = this;
    const link = state.links.get(device);
    if (!link?.up) return dropped(arriving, `${device} of ${this.who} is ${link ? "down" : "missing"}; ${DRIFT}`);
    this.recordEntry(device);
    const filter = await Netfilter.of(trace, { netns: place, place, inDevice: device }, arriving, state.addresses);
    const route = (await filter.pass(PREROUTING)) ?? (await this.route(filter.state));
    if (isEnding(route)) return route;
    if (route.type === "local") return this.deliverLocally(filter);

    const { dst: destination, gateway, dev = "", table } = route;
    const text = `route ${destination}${gateway ? ` via ${gateway}` : ""} dev ${dev}${table ? ` table ${table}` : ""}`;
    trace.add({ place, kind: "route", destination, via: gateway ?? null, text });
    if (arriving.ttl <= 1) return dropped(arriving, `its TTL expires in ${this.who}: the routes form a loop`);
    filter.state.outDevice = dev;
    const refused = await filter.pass(FORWARD);
    const { packet } = filter.state;
    if (filter.droppedIn === `${Wrap.L3}-${SCOPE_CHAIN}`)
      return dropped(packet, crossesScopes(trace.node, this.who, packet, this.portAt(device), this.portAt(dev)));
    return refused ?? this.sendOut(dev, gateway ?? packet.dst, packet);
  }
}

export async function throughNamespace(
  trace: TraceContext,
  { netns, device, packet }: Hop & { into: "namespace" },
): Promise<Hop | Ending> {
  if (!trace.node.facts.namespaces.get(netns)) return dropped(packet, `the namespace ${netns} is missing; ${DRIFT}`);
  return new NamespaceTrace(trace, netns, await trace.host.ip.read(netns, "addresses")).follow(device, packet);
}
