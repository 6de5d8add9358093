// One passage through Open vSwitch, over as many bridges as patch ports join.
import { isGuestPort, labelOf, listSome, opt, type Port, type PortState } from "nucleon/internal";
import { layoutOf } from "../../br/index.ts";
import { decide } from "../../firewall/index.ts";
import { type Exit, exitsOf, parseDatapathPorts } from "./datapath.ts";
import { FlowStory } from "./flow-story.ts";
import { type Crossing, dropped, type Ending, type Hop, type Journey } from "./journey.ts";
import { absenceOf, addresseeOf, answersTo, describePort, isHere } from "./owners.ts";
import { flowFields, type Packet, probeOf, type Tunnel, UNKNOWN_MAC } from "./packet.ts";
import { grounds, isFinalStop, refusal, refusedAnswer } from "./security.ts";
import { type Pass, parseSwitchReport } from "./switch-report.ts";

const NO_NEIGHBOUR = /neighbor cache miss for (\S+)/;
const NO_ROUTE = /native tunnel routing failed/;
const TRIES = 4;

/** The userspace datapath asks for an endpoint's MAC when a trace needs it, so a second look may get further. */
async function ask({ host, node }: Journey, entry: PortState, packet: Packet, tunnel?: Tunnel): Promise<Pass[]> {
  const outer = tunnel?.remote.includes(":") ? "tun_ipv6" : "tun";
  const fields = [
    `in_port=${entry.ofport}`,
    ...(tunnel ? [`tun_id=${tunnel.key},${outer}_src=${tunnel.remote},${outer}_dst=${node.option(opt.localIp)}`] : []),
    ...flowFields(packet),
  ];
  for (let tries = 1; ; tries++) {
    const report = await host.ovs.appctl("ofproto/trace", entry.bridge, fields.join(","));
    if (tries === TRIES || !NO_NEIGHBOUR.test(report)) return parseSwitchReport(report);
    await Bun.sleep(100 * tries);
  }
}

function physnetOf({ node }: Journey, { device = "", tunnel }: Exit, passes: readonly Pass[]): string | undefined {
  if (tunnel) return undefined;
  const port = node.facts.switch.ports.get(device);
  // A bond's NICs are not ports of their own.
  const bridges = port ? [port.bridge] : passes.flatMap(({ lookups }) => lookups.map(({ bridge }) => bridge));
  return [...node.option(opt.bridgeMappings)].find(([, bridge]) => bridges.includes(bridge) && device !== bridge)?.[0];
}

/** The stored state is all that this node knows of another. A server does not tell it the rules of others' ports. */
function outlook({ node }: Journey, port: Port | undefined, packet: Packet) {
  if (!port) return { expected: null, more: "" };
  if (!isGuestPort(port) || node.model.serverDriven)
    return { expected: null, more: `, on its way to ${describePort(node, port)}` };
  const decision = decide(node, port, "ingress", probeOf(packet, "ingress"));
  const { allowed, reason } = decision;
  const unanswered = refusedAnswer(node, port, "ingress", packet);
  const label = labelOf("ports", port);
  if (!allowed) return { expected: "dropped", more: `, where ${refusal(port, "ingress", reason)}` } as const;
  if (unanswered) return { expected: "unanswered", more: `, where its answer is refused: ${unanswered}` } as const;
  const expected = isFinalStop(port, packet) ? "delivered" : null;
  return { expected, more: `, where ${label} should take it ${grounds(decision)}` } as const;
}

function leave(journey: Journey, packet: Packet, why: string, host: string | undefined, crossing: Crossing): Ending {
  const port = addresseeOf(journey.node, packet);
  const { expected, more } = outlook(journey, port?.["binding:host_id"] === host ? port : undefined, packet);
  return { verdict: "leaves", why: why + more, packet, next: host ? { host, crossing, expected } : undefined };
}

function byTunnel(journey: Journey, { type, remote, key }: Tunnel, packet: Packet): Ending {
  const { node, legend } = journey;
  const host = legend.hostAt(remote);
  const way = `for ${host ? `host ${host} (${remote})` : remote} by ${type} with key ${key}`;
  const place = "underlay";
  journey.add({ place, kind: "tunnel", type, key, endpoint: remote, host: host ?? null, text: `leaves ${way}` });
  return leave(journey, packet, way, host, { tunnel: { type, key, remote: node.option(opt.localIp) ?? "" } });
}

function byWire(journey: Journey, { device, packet }: Exit, physnet: string, port: Port | undefined): Ending {
  const { node } = journey;
  if (node.facts.host.links.get(device ?? "")?.up === false) return dropped(packet, `the NIC ${device} is down`);
  const host = port?.["binding:host_id"];
  const tag = packet.vlan === undefined ? "" : `, VLAN ${packet.vlan}`;
  const way = `${host ? `for host ${host} ` : ""}by ${device ?? "a bond"} (${physnet}${tag})`;
  journey.add({ place: physnet, kind: "device", device: device ?? "", text: `leaves ${way}` });
  return leave(journey, packet, way, host, { physnet });
}

/** The copy that a guest or a namespace of this node would take as its own. */
function localTaker({ legend, node }: Journey, { device = "", packet }: Exit): Hop | undefined {
  const [port, netns] = [legend.portOf(device), legend.namespaceOf(device)];
  if (!port || !answersTo(port, packet.dstMac)) return undefined;
  if (netns) return { into: "namespace", netns, device, packet };
  // Another agent's namespace is known only by its name.
  const foreign = isGuestPort(port) ? undefined : namespaceNameOf(port);
  return foreign && node.facts.namespaces.has(foreign)
    ? { into: "namespace", netns: foreign, device, packet }
    : { into: "guest", device, packet };
}

const namespaceNameOf = ({ device_owner: owner, device_id: id, network_id }: Port): string =>
  owner.endsWith(":dhcp") ? `qdhcp-${network_id}` : `${owner.endsWith("_snat") ? "snat" : "qrouter"}-${id}`;

/** A veth or a Linux bridge may stand in for the patch ports between two bridges. */
function linkedPort({ node }: Journey, { device = "", packet }: Exit, entry: PortState): Hop | undefined {
  const { physical } = layoutOf(node);
  const pair = physical.map(({ intPort, phyPort }) => [intPort, phyPort]).find((ends) => ends.includes(device));
  const peer = pair?.find((end) => end !== device);
  return peer && device !== entry.name ? { into: "switch", device: peer, packet } : undefined;
}

function lostInUnderlay(journey: Journey, story: FlowStory, packet: Packet, host?: string): Ending | undefined {
  const silent = story.remarked(NO_NEIGHBOUR).map((remark) => NO_NEIGHBOUR.exec(remark)?.[1] as string);
  const endpoint = silent.find((ip) => !host || journey.legend.hostAt(ip) === host);
  if (endpoint) {
    const name = journey.legend.hostAt(endpoint);
    return dropped(
      packet,
      `the tunnel endpoint ${endpoint}${name ? ` of host ${name}` : ""} does not answer on the underlay`,
    );
  }
  return story.remarked(NO_ROUTE).length > 0 ? dropped(packet, "the underlay has no route for its tunnel") : undefined;
}

export async function throughSwitch(journey: Journey, hop: Hop & { into: "switch" }): Promise<Hop | Ending> {
  const { node, host, legend } = journey;
  const entry = node.facts.switch.ports.get(hop.device);
  if (entry?.ofport === undefined) return dropped(hop.packet, `${hop.device} is not a working port of the switch`);
  const [passes, listing] = await Promise.all([
    ask(journey, entry, hop.packet, hop.tunnel),
    host.ovs.appctl("dpif/show"),
  ]);
  journey.add({ place: entry.bridge, kind: "device", device: entry.name, text: `in by ${entry.name}` });
  const story = new FlowStory(journey, hop.packet, passes);
  if (story.answered) return story.answered;

  const exits = exitsOf(passes, parseDatapathPorts(listing, entry.bridge), hop.packet);
  const [taker] = exits.flatMap((exit) => localTaker(journey, exit) ?? []);
  if (taker) {
    const place = node.facts.switch.ports.get(taker.device)?.bridge ?? entry.bridge;
    journey.add({ place, kind: "device", device: taker.device, text: `out by ${taker.device}` });
    return taker;
  }

  // Of a flood's copies, only the one that is on its way to the frame's addressee counts.
  const packet = exits.at(-1)?.packet ?? story.packet;
  const port = addresseeOf(node, packet);
  const absence = port && story.refusals.size === 0 ? absenceOf(node, port) : undefined;
  if (absence) return dropped(packet, absence);
  const isLocal = port !== undefined && isHere(node, port) && exits.every(({ tunnel }) => !tunnel || story.flooded);
  const target = port?.["binding:host_id"] || undefined;
  const endpoints = exits.flatMap(({ tunnel }) => (tunnel ? (legend.hostAt(tunnel.remote) ?? tunnel.remote) : []));
  if (!port && endpoints.length > 1)
    return { verdict: "leaves", why: `in a flood to ${listSome(endpoints)}, as no known port has its MAC`, packet };
  const isFlood = story.flooded || endpoints.length > 1;
  for (const exit of exits) {
    const { tunnel } = exit;
    const [linked, physnet] = [linkedPort(journey, exit, entry), physnetOf(journey, exit, passes)];
    if (linked && (!isLocal || linked.device.startsWith("int-"))) return linked;
    if (isLocal || linked) continue;
    if (tunnel && (!isFlood || !target || legend.hostAt(tunnel.remote) === target))
      return byTunnel(journey, tunnel, exit.packet);
    if (physnet && node.facts.switch.ports.get(exit.device ?? "")?.type !== "internal")
      return byWire(journey, exit, physnet, port);
  }
  const [only] = exits;
  if (only && !story.flooded && packet.dstMac !== UNKNOWN_MAC && !port)
    return { verdict: "unknown", why: `it goes out by ${only.device ?? "a bond"}, to no known port`, packet };
  return (isLocal ? undefined : lostInUnderlay(journey, story, packet, target)) ?? story.loss(port);
}
