// Where a port's or a router's packets can be seen on this node.
import {
  carriersOf,
  DeviceOwner,
  didYouMean,
  type HostView,
  invalidInput,
  isGuestPort,
  type LinkState,
  labelOf,
  listSome,
  type Node,
  NucleonError,
  nameOf,
  type Port,
  parseIp,
  quote,
  type Router,
  unique,
} from "nucleon/internal";
import { hasFlowRouting } from "../../br/index.ts";
import { dhcpServers } from "../../dhcp/index.ts";
import { fipNamespaceName } from "../../dvr/index.ts";
import { haStateHook, instancesOf, runsAs } from "../../l3/index.ts";
import { wayInOf } from "../front.ts";
import { describePort, hasAddress, standsBy } from "../trace/owners.ts";

/** What one tcpdump listens on. The device `any` is all of a namespace's. */
export interface CapturePoint {
  device: string;
  netns?: string;
  /** Only the frames with this tag: a subport's, on its parent's device. */
  vlan?: number;
}

export interface CaptureTarget {
  label: string;
  points: CapturePoint[];
  /** Which of its packets do not pass these points. */
  warnings: string[];
}

const unavailable = (message: string, hint: string): NucleonError => new NucleonError("not-found", message, hint);

function notHere(node: Node, label: string, hosts: readonly string[]): NucleonError {
  if (hosts.length === 0) return unavailable(`${label} is on no host`, "It has no packets until it is bound.");
  if (hosts.includes(node.name))
    return unavailable(`${label} has no device on ${node.name}`, "It may be down. `nucleon status` shows any drift.");
  return unavailable(`${label} is on ${listSome(hosts)}, not on ${node.name}`, "Run the command there.");
}

/** Under the hybrid firewall, br-int has a veth to a Linux bridge, whose other port is the guest's. */
function behindLinuxBridge(links: readonly LinkState[], { peerIndex, peerIsElsewhere }: LinkState) {
  const peer = peerIsElsewhere ? undefined : links.find(({ index }) => index === peerIndex);
  const others = peer?.master ? links.filter((link) => link.master === peer.master && link !== peer) : [];
  const isLinuxBridge = links.some(({ name, type }) => name === peer?.master && type === "bridge");
  return isLinuxBridge && others.length === 1 ? others[0] : undefined;
}

function guestTarget(node: Node, port: Port): CaptureTarget {
  const label = labelOf("ports", port);
  if (!node.isLocal(port)) throw notHere(node, label, node.hostsOfPort(port));
  const ways = node.interfacesFor(port).flatMap((device) => wayInOf(node, device) ?? []);
  const plugged = ways.map(({ nic }) => nic);
  const [first] = plugged;
  if (!first)
    throw unavailable(
      `${label} is not plugged into ${node.integrationBridge} on ${node.name}`,
      "Start its guest first.",
    );
  const { links } = node.facts.host;
  const devices = plugged.flatMap(({ name }) => links.get(name) ?? []);
  if (devices.length === 0)
    throw unavailable(
      `${first.name}, the interface of ${label}, is no device of this host's kernel`,
      first.error ?? `Mirror it on the switch: ovs-tcpdump -i ${first.name}`,
    );
  const points = devices.map((link) => ({
    device: (behindLinuxBridge([...links.values()], link) ?? link).name,
    vlan: ways[0]?.vlan,
  }));
  return { label, points, warnings: [] };
}

const namespacesOfRouter = (node: Node, router: Router): string[] =>
  instancesOf(node, router).flatMap((instance) => (instance.role === "flows" ? [] : instance.netns));

function namespacesOfPort(node: Node, port: Port, router: Router | undefined): string[] {
  if (router) return namespacesOfRouter(node, router);
  if (port.device_owner === DeviceOwner.FIP_GATEWAY && node.isLocal(port))
    return [fipNamespaceName(node.get("networks", port.network_id))];
  return dhcpServers(node).flatMap((server) => (server.port === port ? server.netns : []));
}

/** Flows have no device, but all that they route on a node comes from one of its guests or goes to one. */
function insteadOfFlows(node: Node, router: Router): string {
  const guests = node
    .interfacesOf(router)
    .flatMap(({ network_id }) => node.portsOn(network_id))
    .filter((port) => isGuestPort(port) && node.isLocal(port));
  const names = guests.length > 0 ? ` (${listSome(unique(guests.map(nameOf)))})` : "";
  const snatHosts = router.external_gateway_info && !node.carries(router) ? carriersOf(router) : [];
  const snat = snatHosts.length > 0 ? `, or the router on ${listSome(snatHosts)} for its SNAT` : "";
  return `Capture a guest's port${names}${snat}. \`nucleon trace\` follows a packet through the flows.`;
}

const onlyFlows = (node: Node, router: Router): NucleonError =>
  unavailable(
    `${labelOf("routers", router)} is flows on ${node.name}, and has no device to capture on`,
    insteadOfFlows(node, router),
  );

const flowsWarning = (node: Node, router: Router): string =>
  `what ${labelOf("routers", router)} routes by flows on ${node.name} is not seen. ${insteadOfFlows(node, router)}`;

function standbyWarning(node: Node, router: Router): string {
  const others = carriersOf(router).filter((host) => host !== node.name);
  const where = others.length > 0 ? `: see ${listSome(others)}` : "";
  return `${labelOf("routers", router)} stands by on ${node.name}, and its traffic is on the active host${where}`;
}

const present = (node: Node, namespaces: readonly string[]): string[] =>
  namespaces.filter((netns) => node.facts.namespaces.get(netns));

function routerTarget(node: Node, router: Router): CaptureTarget {
  const label = labelOf("routers", router);
  const points = present(node, namespacesOfRouter(node, router)).map((netns) => ({ netns, device: "any" }));
  const hasFlows = runsAs(node, router, "flows");
  if (points.length === 0)
    throw hasFlows ? onlyFlows(node, router) : notHere(node, label, [...node.hostsOfRouter(router)]);
  const warnings = [
    ...(hasFlows ? [flowsWarning(node, router)] : []),
    ...(haStateHook.ask(node, router).includes("standby") ? [standbyWarning(node, router)] : []),
  ];
  return { label, points, warnings };
}

/** A service port's device is found by its MAC, since one that was adopted from Neutron may have another name. */
async function serviceTarget(node: Node, host: HostView, port: Port): Promise<CaptureTarget> {
  const owner = describePort(node, port);
  const label = owner === labelOf("ports", port) ? owner : `${labelOf("ports", port)} of ${owner}`;
  const router = node.lookup("routers", port.device_id);
  const isDistributed = router !== undefined && port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE;
  const hasFlows = isDistributed && runsAs(node, router, "flows");
  for (const netns of present(node, namespacesOfPort(node, port, router))) {
    const { links } = await host.ip.read(netns, "addresses");
    const link = [...links.values()].find(({ mac }) => mac === port.mac_address);
    if (!link) continue;
    const warnings = [
      ...(hasFlows ? [flowsWarning(node, router)] : []),
      ...(router && standsBy(node, port) ? [standbyWarning(node, router)] : []),
    ];
    return { label, points: [{ netns, device: link.name }], warnings };
  }
  if (hasFlows) throw onlyFlows(node, router);
  if (port.device_owner === DeviceOwner.FIP_GATEWAY && node.isLocal(port) && hasFlowRouting(node))
    throw unavailable(`${label} is flows on ${node.name}`, "Capture the guest's port, or run tcpdump on the uplink.");
  throw notHere(node, label, isDistributed ? [...node.hostsOfRouter(router)] : node.hostsOfPort(port));
}

/** Service ports have no name, so an address will do too. Of several ports that have it, this node's is meant. */
function portWithAddress(node: Node, text: string): Port | undefined {
  const ip = parseIp(text);
  const holders = ip ? node.cloud.ports.filter((port) => hasAddress(port, ip)) : [];
  const local = holders.filter((port) => node.isLocal(port));
  const ports = local.length > 0 ? local : holders;
  if (ports.length > 1)
    throw invalidInput("PORT", `several ports have ${ip}`, `Name one: ${ports.map(nameOf).join(", ")}.`);
  return ports[0];
}

/** Resolves the argument of `capture`. */
export async function captureTarget(node: Node, host: HostView, text: string): Promise<CaptureTarget> {
  const [named, router] = [node.named("ports", text), node.named("routers", text)];
  if (named && router)
    throw invalidInput(
      "PORT",
      `both a port and a router are named ${quote(text)}`,
      `Use the port's id, ${named.id}, or the router's, ${router.id}.`,
    );
  if (router) return routerTarget(node, router);
  const port = named ?? portWithAddress(node, text);
  if (port) return isGuestPort(port) ? guestTarget(node, port) : serviceTarget(node, host, port);
  const names = [...node.cloud.ports, ...node.cloud.routers].map(({ name }) => name);
  throw unavailable(
    `there is no port or router ${quote(text)}`,
    didYouMean(text, names) ?? "`nucleon port list --all` shows the ports.",
  );
}
