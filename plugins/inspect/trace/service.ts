// One node's part of a trace, for `trace` and for the agent of `site trace`.
import { type Feature, familyOf, type HostView, invalidInput, type Node, nameOf, type Port } from "nucleon/internal";
import { Legend } from "../legend.ts";
import { ingressPortOf, parseArrival } from "./arrival.ts";
import { type Ending, type Hop, type Step, TraceContext } from "./context.ts";
import type { Sent } from "./describe.ts";
import { destinationOf, senderAddressOf, sourceOf } from "./ends.ts";
import { follow } from "./follow.ts";
import { describePort, destinationPortOf, hostsOf, isHere, standsBy, surveyMigrations } from "./owners.ts";
import { type Packet, UNKNOWN_MAC } from "./packet.ts";
import type { Question } from "./question.ts";
import { externalReceiverOf, fromGuest, fromOutside } from "./start.ts";

export interface NodeTrace extends Sent {
  steps: Step[];
  ending: Ending;
  /** As in `Question`, for the next node. */
  replyDropped?: string;
}

type Start = Pick<NodeTrace, "source" | "packet"> & { first: Hop | Ending };

function resolve(
  node: Node,
  { port, destination, service, sourceIp, ipv6 }: Question,
): { sender: Port | string; packet: Packet } {
  const sender = sourceOf(node, port);
  const given = sourceIp ?? (typeof sender === "string" ? sender : undefined);
  const dst = destinationOf(node, destination, ipv6 ? 6 : given ? familyOf(given) : undefined);
  const src = given ?? (typeof sender === "string" ? sender : senderAddressOf(node, sender, dst));
  if (familyOf(src) !== familyOf(dst))
    throw invalidInput("--ipv6", `${src} is not an IPv6 address`, "Both ends need the same IP version.");
  if (src === dst)
    throw invalidInput("DESTINATION", `${dst} is the sender's own address`, "Such a packet never leaves the guest.");
  return { sender, packet: { ...service, src, dst, ttl: 64, srcMac: UNKNOWN_MAC, dstMac: UNKNOWN_MAC } };
}

async function start(trace: TraceContext, question: Question): Promise<Start> {
  const { sender, packet } = resolve(trace.node, question);
  return typeof sender === "string"
    ? { source: packet.src, packet, first: fromOutside(trace, packet) }
    : { source: nameOf(sender), packet, first: await fromGuest(trace, sender, packet) };
}

/** Resumes a trace from another node. This node may not know the sender, so the question only labels the summary. */
function resume(trace: TraceContext, { port, destination, service, sourceIp }: Question, text: string): Start {
  const { crossing, ...fields } = parseArrival(text);
  const arriving = { ...service, ...fields };
  const dst = destinationOf(trace.node, destination, familyOf(arriving.dst));
  const packet = { ...arriving, ...service, dst, src: sourceIp ?? arriving.src };
  return { source: port, packet, first: ingressPortOf(trace, crossing, arriving) };
}

export async function traceOn(
  node: Node,
  host: HostView,
  features: readonly Feature[],
  question: Question,
): Promise<NodeTrace> {
  await host.ovs.requireRunning();
  await surveyMigrations(node, host);
  const trace = new TraceContext(new Legend(node, features), host);
  const { arriving } = question;
  trace.replyDropped = question.replyDropped;
  const { first, ...sent } = arriving === undefined ? await start(trace, question) : resume(trace, question, arriving);
  const ending = await follow(trace, first);
  return { host: node.name, ...sent, ending, steps: trace.steps, replyDropped: trace.replyDropped };
}

/** The port at which a node's part of a trace begins: the sender, or the one that takes the packet from a link. */
export interface FirstPort {
  label: string;
  /** Where it may answer. */
  hosts: string[];
  isHere: boolean;
  standsBy: boolean;
}

/** Resolves a question from the stored state, on any node. */
export function locate(node: Node, question: Question): Pick<Sent, "source" | "packet"> & { firstPort?: FirstPort } {
  const described = (port: Port | undefined): FirstPort | undefined =>
    port && {
      label: describePort(node, port),
      hosts: hostsOf(node, port),
      isHere: isHere(node, port),
      standsBy: standsBy(node, port),
    };
  if (question.arriving !== undefined) {
    const { crossing: _, ...fields } = parseArrival(question.arriving);
    const packet = { ...question.service, ...fields };
    return { source: question.port, packet, firstPort: described(destinationPortOf(node, packet)) };
  }
  const { sender, packet } = resolve(node, question);
  return typeof sender === "string"
    ? { source: packet.src, packet, firstPort: described(externalReceiverOf(node, packet.dst)) }
    : { source: nameOf(sender), packet, firstPort: described(sender) };
}
