// Traces between a guest and br-int, through the hybrid driver's Linux bridge and iptables if there is one.
import { familyOf, isGuestPort, labelOf, type Port, Wrap } from "nucleon/internal";
import { decide } from "../../firewall/index.ts";
import { wrongMacOf } from "../../net/index.ts";
import { dropped, type Ending, type Hop, type TraceContext } from "./context.ts";
import { FORWARD, Netfilter, PREROUTING } from "./netfilter.ts";
import { describePort } from "./owners.ts";
import { type Packet, probeOf } from "./packet.ts";
import { type Direction, isFinalDestination, reasonPhrase, recordVerdict, spoofingReason } from "./security.ts";

const GUEST_CHAIN = new RegExp(`^${Wrap.FIREWALL}-[io][0-9a-f-]{10}$`);
const SOURCE_CHAIN = `${Wrap.FIREWALL}-s`;

/** Undefined when the packet gets across. */
export async function overGuestLink(
  trace: TraceContext,
  { port, device, direction }: { port: Port; device: string; direction: Direction },
  packet: Packet,
): Promise<Ending | undefined> {
  const { links, addresses } = trace.node.facts.host;
  const uplink = device.startsWith("qvo") ? device.replace("qvo", "qvb") : undefined;
  const place = links.get(uplink ?? "")?.master;
  const tap = [...links.values()].find(({ master, name }) => place && master === place && name !== uplink)?.name;
  const row = trace.node.facts.switch.ports.get(device);
  const down = [row && trace.node.nicBehind(row)?.name, uplink, place, tap].find(
    (name) => links.get(name ?? "")?.up === false,
  );
  if (down) return dropped(packet, `${down}, on the way to ${labelOf("ports", port)}, is down`);
  const wrong = row && (await wrongMacOf(trace.node, trace.host, { port, device: row }));
  if (wrong?.blocked) return dropped(packet, wrong.message);
  if (wrong) trace.add({ place: labelOf("ports", port), kind: "device", device, text: wrong.message });
  if (!uplink || !place) return undefined;
  if (!tap) return dropped(packet, `the bridge ${place} of ${labelOf("ports", port)} has no guest on it`);

  const key = `net/bridge/bridge-nf-call-${familyOf(packet.dst) === 4 ? "iptables" : "ip6tables"}`;
  const isFiltered = (await trace.host.ip.readSysctls(undefined, [key])).get(key) === "1";
  const bridged = direction === "egress" ? { in: tap, out: uplink } : { in: uplink, out: tap };
  const text = `Linux bridge, from ${bridged.in} to ${bridged.out}${isFiltered ? "" : ", unseen by iptables"}`;
  trace.add({ place, kind: "device", device: bridged.in, text });
  if (!isFiltered) return undefined;

  const filter = await Netfilter.of(trace, { place, inDevice: place, bridged }, packet, addresses);
  const early = await filter.pass(PREROUTING);
  filter.state.outDevice = place;
  const ending = early ?? (await filter.pass(FORWARD));
  if (filter.droppedIn?.startsWith(SOURCE_CHAIN)) return dropped(packet, spoofingReason(port, packet));
  const isChecked = ending
    ? GUEST_CHAIN.test(filter.droppedIn ?? "")
    : filter.visited.some((one) => GUEST_CHAIN.test(one));
  const why = isChecked ? recordVerdict(trace, { place, port, direction, allowed: !ending }, packet) : undefined;
  return why ? dropped(packet, why) : ending;
}

export async function intoGuest(trace: TraceContext, { device, packet }: Hop): Promise<Ending> {
  const { node, legend, steps } = trace;
  const port = legend.portOf(device) as Port;
  const ending = await overGuestLink(trace, { port, device, direction: "ingress" }, packet);
  if (ending) return ending;

  const label = describePort(node, port);
  const stored = decide(node, port, "ingress", probeOf(packet, "ingress"));
  const wasChecked = steps.some((step) => step.kind === "security" && step.direction === "ingress");
  // Report the verdict even though no filter was on the path, whether or not one should have been.
  if (!wasChecked && isGuestPort(port))
    recordVerdict(trace, { place: label, port, direction: "ingress", allowed: true }, packet);
  if (isGuestPort(port) && !isFinalDestination(port, packet) && !trace.replyDropped)
    return { verdict: "unknown", why: `${label} takes it as its next hop, and the rest is up to that guest`, packet };
  const reason = stored.allowed ? reasonPhrase(stored) : "though the stored rules forbid it";
  return { verdict: "delivered", why: `${label} takes it${isGuestPort(port) ? ` ${reason}` : ""}`, packet };
}
