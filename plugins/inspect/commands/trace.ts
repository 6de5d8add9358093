import { Args, Flags } from "@oclif/core";
import { familyOf, invalidInput, type Node, NodeCommand, nameOf } from "nucleon/internal";
import { Legend } from "../legend.ts";
import { type Arrival, arrivalText, ingressPortOf, parseArrival } from "../trace/arrival.ts";
import { type Ending, type Hop, TraceContext } from "../trace/context.ts";
import { describeTrace, summaryOf } from "../trace/describe.ts";
import { destinationOf, senderAddressOf, sourceOf, unicast } from "../trace/ends.ts";
import { follow } from "../trace/follow.ts";
import { type Packet, packetAsJson, UNKNOWN_MAC } from "../trace/packet.ts";
import { fromGuest, fromOutside } from "../trace/start.ts";

const portFlag = (summary: string, exclusive: string[]) =>
  Flags.integer({ summary, helpValue: "PORT", min: 1, max: 65535, exclusive });

/** The default source port, from Linux's ephemeral range. */
const SOURCE_PORT = 49152;

type Service = Pick<Packet, "protocol" | "srcPort" | "dstPort">;

interface TraceArgs {
  port: string;
  destination: string;
  sourceIp?: string;
  ipv6?: boolean;
}

interface TraceStart {
  source: string;
  packet: Packet;
  first: Hop | Ending;
}

async function startTrace(
  trace: TraceContext,
  { port, destination, sourceIp, ipv6 }: TraceArgs,
  service: Service,
): Promise<TraceStart> {
  const { node } = trace;
  const source = sourceOf(node, port);
  const given = sourceIp ?? (typeof source === "string" ? source : undefined);
  const dst = destinationOf(node, destination, ipv6 ? 6 : given ? familyOf(given) : undefined);
  const src = given ?? (typeof source === "string" ? source : senderAddressOf(node, source, dst));
  if (familyOf(src) !== familyOf(dst))
    throw invalidInput("--ipv6", `${src} is not an IPv6 address`, "Both ends need the same IP version.");
  if (src === dst)
    throw invalidInput("DESTINATION", `${dst} is the sender's own address`, "Such a packet never leaves the guest.");
  const packet = { ...service, src, dst, ttl: 64, srcMac: UNKNOWN_MAC, dstMac: UNKNOWN_MAC };
  return typeof source === "string"
    ? { source: src, packet, first: fromOutside(trace, packet) }
    : { source: nameOf(source), packet, first: await fromGuest(trace, source, packet) };
}

/** Resumes a trace from another node. This node may not know the sender, so the arguments only label the summary. */
function resumeTrace(
  trace: TraceContext,
  asked: TraceArgs,
  service: Service,
  { crossing, ...fields }: Arrival,
): TraceStart {
  const arriving = { ...service, ...fields };
  const dst = destinationOf(trace.node, asked.destination, familyOf(arriving.dst));
  const packet = { ...arriving, ...service, dst, src: asked.sourceIp ?? arriving.src };
  return { source: asked.port, packet, first: ingressPortOf(trace, crossing, arriving) };
}

function commandOn(node: Node, { source, packet }: TraceStart, { next, packet: last }: Ending): string[] | undefined {
  if (!next) return undefined;
  const service = packet.protocol === "icmp" ? ["--icmp"] : [`--${packet.protocol}`, `${packet.dstPort}`];
  const arriving = ["--arriving", arrivalText(next.crossing, last)];
  const name = source.startsWith("-") ? (node.named("ports", source)?.id ?? packet.src) : source;
  return ["nucleon", "trace", name, packet.dst, ...service, "--source-ip", packet.src, ...arriving];
}

export class Trace extends NodeCommand {
  static override summary = "Follow a packet through this node, and say whether it arrives and what decided that.";
  static override description =
    "It asks the live switch, routing tables and iptables rules about the first packet of a connection, and does not send it. When the packet leaves for another node, it prints the command that goes on from there.";
  static override examples = [
    "<%= config.bin %> <%= command.id %> web1 10.0.2.10 --tcp 5432",
    "<%= config.bin %> <%= command.id %> web1 db1 --ipv6 --verbose",
    "<%= config.bin %> <%= command.id %> 192.0.2.7 203.0.113.20 --tcp 443",
  ];
  static override args = {
    port: Args.string({
      description: "A guest's port on this node, by name, id or address; or an address outside the cloud.",
      required: true,
      ignoreStdin: true,
    }),
    destination: Args.string({ description: "An address, or a port's name.", required: true, ignoreStdin: true }),
  };
  static override flags = {
    tcp: portFlag("A TCP connection to this port.", ["udp", "icmp"]),
    udp: portFlag("A UDP datagram to this port.", ["tcp", "icmp"]),
    icmp: Flags.boolean({ summary: "A ping. This is the default." }),
    ipv6: Flags.boolean({ summary: "Take the IPv6 address of a destination that is given by name." }),
    "source-ip": Flags.string({ summary: "Send from this address, not the port's own.", helpValue: "IP" }),
    "source-port": portFlag(`Send from this TCP or UDP port, not ${SOURCE_PORT}.`, ["icmp"]),
    arriving: Flags.string({ summary: "Go on with a packet that another node's trace printed.", helpValue: "PACKET" }),
    verbose: Flags.boolean({ summary: "Show the flow that matched in each table." }),
  };

  async run(): Promise<void> {
    const { args, flags } = await this.input(Trace);
    const dstPort = flags.tcp ?? flags.udp;
    if (!dstPort && flags["source-port"])
      throw invalidInput("--source-port", "a ping has no ports", "Add --tcp PORT or --udp PORT.");
    const service: Service = dstPort
      ? { protocol: flags.tcp ? "tcp" : "udp", srcPort: flags["source-port"] ?? SOURCE_PORT, dstPort }
      : { protocol: "icmp", srcPort: 0, dstPort: 0 };
    const sourceIp = flags["source-ip"] === undefined ? undefined : unicast("--source-ip", flags["source-ip"]);
    const arrival = flags.arriving === undefined ? undefined : parseArrival(flags.arriving);
    const asked = { ...args, sourceIp, ipv6: flags.ipv6 };

    await this.live(async (node, host) => {
      await host.ovs.requireRunning();
      const trace = new TraceContext(new Legend(node, this.engine.features), host);
      const start = arrival ? resumeTrace(trace, asked, service, arrival) : await startTrace(trace, asked, service);
      const ending = await follow(trace, start.first);
      const question = { host: node.name, ...start };
      const { verdict, next } = ending;
      const nextCommand = commandOn(node, start, ending);
      const document = {
        host: node.name,
        verdict,
        summary: summaryOf(question, ending),
        sent: packetAsJson(start.packet),
        last_seen: packetAsJson(ending.packet),
        next: next ? { host: next.host, expected: next.expected, command: nextCommand } : null,
        steps: trace.steps,
      };
      this.show(document, () => describeTrace(question, trace.steps, ending, { verbose: flags.verbose, nextCommand }));
    });
  }
}
