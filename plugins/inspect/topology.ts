import {
  DEAD_VLAN,
  describeSegment,
  isGuestPatch,
  isGuestPort,
  isOurBond,
  labelOf,
  nameOf,
  opt,
  ownershipOf,
  type PortState,
} from "nucleon/internal";
import { wayInOf } from "./front.ts";
import type { Legend } from "./legend.ts";

/** A box in the drawing. */
export interface Element {
  id: string;
  kind: "bridge" | "namespace" | "guest" | "host" | "device";
  name: string;
  details: string[];
}

/** A line between two boxes, named after the device at its `from` end. */
export interface Link {
  from: string;
  to: string;
  device: string;
  /** The device at the other end, where that has another name. */
  peer?: string;
  details: string[];
}

export interface Topology {
  host: string;
  elements: Element[];
  links: Link[];
}

/** The far end of a flow-based tunnel port (`remote_ip=flow`). */
export const ANY_HOST = "any host";

const element = (kind: Element["kind"], name: string, ...details: (string | false | undefined)[]): Element => ({
  id: `${kind}/${name}`,
  kind,
  name,
  details: details.filter((detail): detail is string => Boolean(detail)),
});

const byName = (a: { name: string }, b: { name: string }): number => (a.name < b.name ? -1 : 1);
const optionOf = (device: PortState, name: string): string | undefined =>
  device.interface.fields[`options:${name}`] as string | undefined;

/** The switch port at the other end of a patch or a veth. */
function peerOf({ node: { facts } }: Legend, device: PortState): PortState | undefined {
  if (device.type === "patch") return facts.switch.ports.get(optionOf(device, "peer") ?? "");
  const link = facts.host.links.get(device.name);
  if (link?.type !== "veth" || link.peerIsElsewhere) return undefined;
  const peer = [...facts.host.links.values()].find(({ index }) => index === link.peerIndex);
  return peer && facts.switch.ports.get(peer.name);
}

const namespaceElement = ({ desired, node }: Legend, netns: string): Element =>
  element("namespace", netns, desired.namespaces.get(netns), !node.facts.namespaces.get(netns) && "missing");

function farEnd(legend: Legend, device: PortState): Element {
  const netns = legend.namespaceOf(device.name);
  const port = legend.portOf(device.name);
  const endpoint = optionOf(device, "remote_ip");
  if (netns) return namespaceElement(legend, netns);
  if (port && isGuestPort(port)) return element("guest", nameOf(port));
  if (endpoint === "flow") return element("host", ANY_HOST);
  if (endpoint) return element("host", legend.hostAt(endpoint) ?? endpoint, legend.hostAt(endpoint) && endpoint);
  const isUplink = isOurBond(device) || legend.node.option(opt.uplinks).get(device.bridge)?.includes(device.name);
  const bond = device.members.length > 1 && `bond of ${device.members.toSorted().join(" and ")}`;
  return element("device", device.name, isUplink && "uplink", bond);
}

function detailsOf(legend: Legend, device: PortState): string[] {
  const port = legend.portOf(device.name);
  const network = legend.node.lookup("networks", port?.network_id);
  const ignoresTags = device.bridge === legend.node.option(opt.policyBridge);
  const vlan = port && wayInOf(legend.node, device)?.vlan;
  return [
    ...(network ? [labelOf("networks", network)] : []),
    ...(network?.segment_id ? [describeSegment(network)] : []),
    ...(port?.fixed_ips.map(({ ip_address }) => ip_address) ?? []),
    ...(device.tag === undefined || ignoresTags ? [] : [device.tag === DEAD_VLAN ? "shut" : `tag ${device.tag}`]),
    ...(vlan ? [`VLAN ${vlan} in the guest`] : []),
    ...(device.ofport ? [] : [`broken: ${device.error ?? "the switch has not opened it"}`]),
  ];
}

/** The node as it is: its bridges, and what each of their ports leads to. */
export function topologyOf(legend: Legend): Topology {
  const { node, desired } = legend;
  const { bridges, ports } = node.facts.switch;
  const elements = new Map<string, Element>();
  const links: Link[] = [];
  const add = (one: Element): string => elements.set(one.id, elements.get(one.id) ?? one) && one.id;

  const order = [...desired.all("bridge"), ...[...bridges.values()].sort(byName)];
  for (const bridge of order.flatMap(({ name }) => bridges.get(name) ?? []))
    add(element("bridge", bridge.name, !ownershipOf(bridge) && !legend.isInFront(bridge.name) && "not ours"));
  for (const device of [...ports.values()].sort(byName).filter(({ name, bridge }) => name !== bridge)) {
    // A guest's patch pair is drawn from br-int, whose end stands for the port.
    if (isGuestPatch(device) && legend.isInFront(device.bridge)) continue;
    const peer = peerOf(legend, device);
    if (peer && links.some((link) => link.device === peer.name)) continue;
    const to = peer ? `bridge/${peer.bridge}` : add(farEnd(legend, device));
    links.push({
      from: `bridge/${device.bridge}`,
      to,
      device: device.name,
      peer: peer?.name,
      details: detailsOf(legend, device),
    });
  }
  for (const netns of desired.namespaces.keys()) add(namespaceElement(legend, netns));
  for (const { netns, name, peer } of desired.all("link"))
    if (netns && peer?.netns && netns > peer.netns)
      links.push({
        from: `namespace/${netns}`,
        to: `namespace/${peer.netns}`,
        device: name,
        peer: peer.name,
        details: [],
      });
  return { host: node.name, elements: [...elements.values()], links };
}
