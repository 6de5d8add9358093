import {
  type Action,
  answerArp,
  deliver,
  derived,
  destinationOf,
  type Flow,
  familyOf,
  flow,
  flows,
  type HostObject,
  ipToHex,
  learnTunnelSource,
  type Network,
  type Node,
  opt,
  output,
  ownerOf,
  POP_VLAN,
  type Port,
  part,
  pushVlan,
  resubmit,
  setTunnelId,
  stretchesOf,
  type TunnelType,
} from "nucleon/internal";
import { Int, TUN_TO_LV, Tun, type TunnelBridge } from "../br/index.ts";
import { AFTER_FAILOVER, announcementsOf, haPortsOn } from "./ha-ports.ts";
import { outerHeaderOf, tunnelOptions } from "./options.ts";

const BASE32 = "abcdefghijklmnopqrstuvwxyz234567";

/** Neutron's name for the tunnel to an address: its hex, or for IPv6 the start of its SHA-1 in base 32. */
export function tunnelName(type: TunnelType, ip: string): string {
  if (familyOf(ip) === 4) return `${type}-${ipToHex(ip)}`;
  const hash = BigInt(`0x${Bun.CryptoHasher.hash("sha1", ip, "hex")}`)
    .toString(32)
    .padStart(32, "0");
  return `${type}-${[...hash].map((digit) => BASE32[Number.parseInt(digit, 32)]).join("")}`.slice(0, 15);
}

/** The other hosts' tunnel endpoints, by host name. */
export const endpointsOf = derived((node: Node): Map<string, string> => {
  const own = node.option(opt.localIp) ?? "";
  return new Map(
    node.peers.flatMap(({ name, local_ip: ip }) =>
      ip && ip !== own && familyOf(ip) === familyOf(own) ? [[name, ip]] : [],
    ),
  );
});

/** The endpoints that get a network's broadcasts. Under a server without l2population that is all of them. */
export function floodedEndpoints(node: Node, network: Network, endpoints: ReadonlyMap<string, string>): string[] {
  const isUnknown = node.model.serverDriven && !node.option(opt.l2Population);
  const hosts = isUnknown ? endpoints.keys() : node.hostsOfNetwork(network);
  return [...hosts].flatMap((host) => endpoints.get(host) ?? []).sort();
}

export interface RemotePort {
  port: Port;
  /** Its host's, and while it migrates its destination's too, unless that is this node. */
  endpoints: string[];
}

/** A network's ports that are up on other hosts, each with where it is. An HA router's have no one host. */
export const remotePorts = (node: Node, network: Network, endpoints: ReadonlyMap<string, string>): RemotePort[] =>
  node.portsOn(network.id).flatMap((port) => {
    const found = [port["binding:host_id"], destinationOf(port) ?? ""].flatMap((host) => endpoints.get(host) ?? []);
    return found.length > 0 && port.admin_state_up && !node.haRouterOf(port) ? [{ port, endpoints: found }] : [];
  });

export function tunnelPort(node: Node, bridge: string, type: TunnelType, remote: string, name: string): HostObject {
  const own = node.option(opt.localIp) ?? "";
  const udpPort = node.option(tunnelOptions.vxlanPort);
  return {
    kind: "switch-port",
    bridge,
    name,
    ownership: "ours",
    type: type === "gre" && familyOf(own) === 6 ? "ip6gre" : type,
    options: {
      local_ip: own,
      remote_ip: remote,
      in_key: "flow",
      out_key: "flow",
      ...outerHeaderOf(node),
      // Clear the packet mark, which must not steer the underlay's routing.
      egress_pkt_mark: "0",
      ...(node.option(tunnelOptions.checksum) && { csum: "true" }),
      ...(type === "vxlan" && udpPort !== 4789 && { dst_port: String(udpPort) }),
    },
  };
}

/** One tunnel of each type to every other host. */
export const tunnelPorts = part(function* (node, bridge: TunnelBridge) {
  for (const type of node.option(opt.tunnelTypes)) {
    for (const [host, ip] of endpointsOf(node)) {
      const name = tunnelName(type, ip);
      yield tunnelPort(node, bridge.name, type, ip, name);
      yield flows(bridge.name, `host ${host}`, [flow(Tun.CLASSIFY, 1, { inPort: name }, [resubmit(TUN_TO_LV[type])])]);
    }
  }
});

/**
 * Whether remote MACs are programmed rather than learned. DVR needs that, since routed packets arrive under a DVR MAC.
 */
export const knowsRemotePorts = (node: Node): boolean =>
  node.option(opt.l2Population) || node.option(opt.distributedRouting);

const sendTo = (network: Network, type: TunnelType, ips: readonly string[]): Action[] => [
  POP_VLAN,
  setTunnelId(network["provider:segmentation_id"] as number),
  ...ips.map((ip) => output(tunnelName(type, ip))),
];

const remotePortFlows = part(function* (
  node,
  _first: string,
  remotes: RemotePort[],
  network: Network,
  type: TunnelType,
  bridge: string,
) {
  const vlan = node.localVlan(network);
  const list = remotes.flatMap(({ port, endpoints }) => [
    flow(Tun.UCAST_TO_TUN, 2, { vlan, ethDst: port.mac_address }, sendTo(network, type, endpoints)),
    ...(node.option(opt.arpResponder) && knowsRemotePorts(node) ? arpAnswers(port, vlan) : []),
  ]);
  yield flows(bridge, ownerOf("networks", network), list);
});

export function* tunnelFlows(
  node: Node,
  network: Network,
  type: TunnelType,
  bridge: TunnelBridge,
): Iterable<HostObject> {
  const vlan = node.localVlan(network);
  const tunnelId = network["provider:segmentation_id"] as number;
  const endpoints = endpointsOf(node);
  const flooded = floodedEndpoints(node, network, endpoints);
  // The learn action's cookie covers these, so that a change to any of them deletes the learned flows.
  const cookieName = [network.id, type, tunnelId, ...flooded].join("/");
  const next = node.option(opt.distributedRouting) ? Tun.DVR_NOT_LEARN : Tun.LEARN_FROM_TUN;

  const learnAndDeliver = [learnTunnelSource(Tun.UCAST_TO_TUN, cookieName), output(bridge.patchInt)];

  const list: Flow[] = [
    flow(TUN_TO_LV[type], 1, { tunnelId }, [pushVlan(vlan), resubmit(next)]),
    flow(Tun.LEARN_FROM_TUN, 2, { vlan }, learnAndDeliver),
  ];
  if (flooded.length > 0) list.push(flow(Tun.FLOOD_TO_TUN, 1, { vlan }, sendTo(network, type, flooded)));
  // An announcement renews the lasting entry too, or that would lead to the former host again once the short one ends.
  const followFailover = learnTunnelSource(Tun.UCAST_TO_TUN, cookieName, [], AFTER_FAILOVER);
  for (const announcement of haPortsOn(node, network).flatMap(announcementsOf))
    list.push(flow(Tun.LEARN_FROM_TUN, 3, { ...announcement, vlan }, [followFailover, ...learnAndDeliver]));
  const owner = ownerOf("networks", network);
  yield flows(bridge.name, owner, list);
  // A migrating port is never left to learning, which its source's last frames could lead astray.
  const isPinned = ({ port }: RemotePort): boolean => knowsRemotePorts(node) || destinationOf(port) !== undefined;
  const remotes = remotePorts(node, network, endpoints).filter(isPinned);
  for (const [first, stretch] of stretchesOf(remotes, ({ port }) => port.id))
    yield* remotePortFlows(node, first, stretch, network, type, bridge.name);
  yield flows(node.integrationBridge, owner, [flow(Int.CLASSIFY, 3, { inPort: bridge.patchTun, vlan }, deliver(vlan))]);
}

/**
 * ARP responder flows for a remote port, so that requests for it are not flooded. A migrating one has none, since they
 * would swallow its own gratuitous ARP.
 */
export const arpAnswers = (port: Port, vlan: number): Flow[] =>
  port.fixed_ips
    .filter(({ ip_address }) => familyOf(ip_address) === 4 && !destinationOf(port))
    .map(({ ip_address }) =>
      flow(
        Tun.ARP_RESPONDER,
        1,
        { protocol: "arp", vlan, arpOp: 1, arpTargetIp: ip_address },
        answerArp(ip_address, port.mac_address),
      ),
    );
