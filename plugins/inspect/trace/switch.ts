// Traces a packet through Open vSwitch, across all bridges that patch ports join.
import { destinationOf, isGuestPort, opt, type Port, type PortState } from "nucleon/internal";
import { isDead, layoutOf, surveyBonds } from "../../br/index.ts";
import { describeWayIn, wayInOf } from "../front.ts";
import { dropped, type Ending, type Hop, type TraceContext } from "./context.ts";
import { type Exit, exitsOf, parseDatapathPorts } from "./datapath.ts";
import { FlowAnalysis } from "./flow-analysis.ts";
import { byPhysnet, byTunnels } from "./leave.ts";
import { lostAtNic } from "./links.ts";
import { answersTo, describePort, destinationPortOf, hostsOf, isHere, standsBy, whyUnusable } from "./owners.ts";
import { flowFields, type Packet, type Tunnel, UNKNOWN_MAC } from "./packet.ts";
import { type Pass, parseSwitchReport } from "./switch-report.ts";

const NO_NEIGHBOUR = /neighbor cache miss for (\S+)/;
const NO_ROUTE = /native tunnel routing failed/;
const TRIES = 4;

/**
 * Runs `ofproto/trace`, and retries after a tunnel neighbour cache miss, which makes the userspace datapath send ARP.
 */
async function runOfprotoTrace(
  { host, node }: TraceContext,
  entry: PortState,
  packet: Packet,
  tunnel?: Tunnel,
): Promise<Pass[]> {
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

function physnetOf({ node }: TraceContext, { device = "", tunnel }: Exit, passes: readonly Pass[]): string | undefined {
  if (tunnel) return undefined;
  const port = node.facts.switch.ports.get(device);
  // A bond's NICs are not ports of their own.
  const bridges = port ? [port.bridge] : passes.flatMap(({ lookups }) => lookups.map(({ bridge }) => bridge));
  return [...node.option(opt.bridgeMappings)].find(([, bridge]) => bridges.includes(bridge) && device !== bridge)?.[0];
}

/** Names a copy for a guest in front of br-int after that guest's patch port. Those bridges' own ports lead nowhere. */
function asOnIntegrationBridge({ legend }: TraceContext, exit: Exit): Exit[] {
  const { device = "", packet } = exit;
  const patch = legend.patchFor(device, packet.vlan);
  if (patch) return [{ device: patch.name, packet: { ...packet, vlan: undefined } }];
  return legend.isInFront(device) ? [] : [exit];
}

/** The hop into the local guest or namespace that has the copy's destination MAC. */
function localReceiver({ legend, node }: TraceContext, { device = "", packet }: Exit): Hop | undefined {
  const [port, netns] = [legend.portOf(device), legend.namespaceOf(device)];
  if (!port || !answersTo(port, packet.dstMac) || standsBy(node, port)) return undefined;
  if (netns) return { into: "namespace", netns, device, packet };
  // Another agent's namespace is found by Neutron's naming.
  const foreign = isGuestPort(port) ? undefined : namespaceNameOf(port);
  return foreign && node.facts.namespaces.has(foreign)
    ? { into: "namespace", netns: foreign, device, packet }
    : { into: "guest", device, packet };
}

const namespaceNameOf = ({ device_owner: owner, device_id: id, network_id }: Port): string =>
  owner.endsWith(":dhcp") ? `qdhcp-${network_id}` : `${owner.endsWith("_snat") ? "snat" : "qrouter"}-${id}`;

/** The hop across a veth or Linux bridge that replaces the patch ports between two bridges. */
function linkedPort({ node }: TraceContext, { device = "", packet }: Exit, entry: PortState): Hop | undefined {
  const { physical } = layoutOf(node);
  const pair = physical.map(({ intPort, phyPort }) => [intPort, phyPort]).find((ends) => ends.includes(device));
  const peer = pair?.find((end) => end !== device);
  return peer && device !== entry.name ? { into: "switch", device: peer, packet } : undefined;
}

function lostInUnderlay(
  trace: TraceContext,
  analysis: FlowAnalysis,
  packet: Packet,
  host?: string,
): Ending | undefined {
  const silent = analysis.notesMatching(NO_NEIGHBOUR).map((note) => NO_NEIGHBOUR.exec(note)?.[1] as string);
  const endpoint = silent.find((ip) => !host || trace.legend.hostAt(ip) === host);
  if (endpoint) {
    const name = trace.legend.hostAt(endpoint);
    return dropped(
      packet,
      `the tunnel endpoint ${endpoint}${name ? ` of host ${name}` : ""} does not answer on the underlay`,
    );
  }
  return analysis.notesMatching(NO_ROUTE).length > 0
    ? dropped(packet, "the underlay has no route for its tunnel")
    : undefined;
}

const noMember = (bond: string): string => `no member of the bond ${bond} is up`;

/** A bond as the port of its active member, since it drops what comes in by a backup. */
async function activeMemberOf({ node, host }: TraceContext, port: PortState): Promise<PortState | undefined> {
  const bond = (await surveyBonds(node.facts.switch, host)).find(({ name }) => name === port.name);
  const active = bond?.members.find(({ state }) => state === "active");
  const member = port.interfaces.find(({ name }) => name === active?.name);
  return member && { ...port, name: member.name, ofport: member.ofport };
}

/** The end of a packet that reached a bridge whose bond has no way out. */
async function lostInBond(
  { node, host }: TraceContext,
  passes: readonly Pass[],
  packet: Packet,
): Promise<Ending | undefined> {
  const crossed = new Set(passes.flatMap(({ lookups }) => lookups.map(({ bridge }) => bridge)));
  const dead = (await surveyBonds(node.facts.switch, host)).find((bond) => crossed.has(bond.bridge) && isDead(bond));
  return dead && dropped(packet, noMember(dead.name));
}

export async function throughSwitch(trace: TraceContext, hop: Hop & { into: "switch" }): Promise<Hop | Ending> {
  const { node, host, legend } = trace;
  const entering = node.facts.switch.ports.get(hop.device);
  const way = entering && legend.portOf(hop.device) ? wayInOf(node, entering) : undefined;
  const entry =
    entering && entering.members.length > 1 ? await activeMemberOf(trace, entering) : (way?.nic ?? entering);
  if (entering && !entry) return dropped(hop.packet, noMember(entering.name));
  if (entry?.ofport === undefined) return dropped(hop.packet, `${hop.device} is not a working port of the switch`);
  const lost = await lostAtNic(trace, hop.device, hop.packet);
  if (lost) return lost;
  const sent = way?.vlan ? { ...hop.packet, vlan: way.vlan } : hop.packet;
  const [passes, listing] = await Promise.all([
    runOfprotoTrace(trace, entry, sent, hop.tunnel),
    host.ovs.appctl("dpif/show"),
  ]);
  trace.add({
    place: entry.bridge,
    kind: "device",
    device: entry.name,
    text: `in by ${way ? describeWayIn(way) : entry.name}`,
  });
  const analysis = new FlowAnalysis(trace, hop.packet, passes);
  if (analysis.answered) return analysis.answered;

  const exits = exitsOf(passes, parseDatapathPorts(listing, entry.bridge), sent).flatMap((exit) =>
    asOnIntegrationBridge(trace, exit),
  );
  const [receiver] = exits.flatMap((exit) => localReceiver(trace, exit) ?? []);
  if (receiver) {
    const out = wayInOf(node, node.facts.switch.ports.get(receiver.device) as PortState);
    const { bridge: place = entry.bridge, name: device = receiver.device } = out?.nic ?? {};
    trace.add({ place, kind: "device", device, text: `out by ${out ? describeWayIn(out) : device}` });
    return receiver;
  }

  // Of flooded copies, follow only those towards the destination MAC's port.
  const packet = exits.at(-1)?.packet ?? analysis.packet;
  const port = destinationPortOf(node, packet);
  const unusable = port && analysis.refusals.size === 0 ? whyUnusable(node, port) : undefined;
  if (unusable) return dropped(packet, unusable);
  const isLocal = port !== undefined && isHere(node, port) && exits.every(({ tunnel }) => !tunnel || analysis.flooded);
  const hosts = port ? hostsOf(node, port) : [];
  const [target] = hosts;
  const tunnels = exits.flatMap(({ tunnel }) => tunnel ?? []);
  const isAimed = hosts.length > 0 && (analysis.flooded || tunnels.length > 1);
  const copies = isAimed
    ? hosts.flatMap((name) => tunnels.filter(({ remote }) => legend.hostAt(remote) === name))
    : tunnels;
  for (const exit of exits) {
    const { tunnel } = exit;
    const [linked, physnet] = [linkedPort(trace, exit, entry), physnetOf(trace, exit, passes)];
    if (linked && (!isLocal || linked.device.startsWith("int-"))) return linked;
    if (isLocal || linked) continue;
    if (tunnel && copies.includes(tunnel)) return byTunnels(trace, copies, exit.packet);
    if (physnet && node.facts.switch.ports.get(exit.device ?? "")?.type !== "internal")
      return byPhysnet(trace, exit, physnet, port);
  }
  if (port && destinationOf(port) && standsBy(node, port) && !legend.portOf(hop.device)) {
    const why = `${describePort(node, port)} is migrating and does not run on ${node.name}; follow the copy that ${target} gets`;
    return { verdict: "unknown", why, packet };
  }
  if (port && standsBy(node, port) && !legend.portOf(hop.device))
    return dropped(packet, `it comes to ${node.name}, where ${describePort(node, port)} only stands by`);
  const [only] = exits;
  if (only && !analysis.flooded && packet.dstMac !== UNKNOWN_MAC && !port)
    return { verdict: "unknown", why: `it goes out by ${only.device ?? "a bond"}, to no known port`, packet };
  if (isLocal) return analysis.loss(port);
  return (
    lostInUnderlay(trace, analysis, packet, target) ?? (await lostInBond(trace, passes, packet)) ?? analysis.loss(port)
  );
}
