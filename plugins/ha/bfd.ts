// Open vSwitch's BFD between each gateway and every other host. It says who is alive, and who is drained.
import {
  derived,
  type Host,
  type Node,
  opt,
  part,
  type Router,
  type SwitchPortObject,
  TUNNEL_TYPES,
  type TunnelType,
} from "nucleon/internal";
import { bridgeOptions, layoutOf } from "../br/index.ts";
import { endpointsOf, tunnelName } from "../net/index.ts";
import { controlTunnel } from "../vpc/index.ts";
import { isDrained } from "./drained.ts";
import { haOptions } from "./options.ts";

export interface Peer {
  host: Host;
  ip: string;
  /** The port of the tunnel to it that carries key 0. */
  tunnel: string;
}

export const isGateway = (host: Host | undefined): boolean => host?.roles.includes("l3") ?? false;

/** Both ends must pick the same type, in whatever order they list theirs. */
export const controlTunnelType = (node: Node): TunnelType | undefined =>
  TUNNEL_TYPES.find((type) => node.option(opt.tunnelTypes).includes(type));

/** The hosts at the far end of a tunnel with a gateway at either end. Neutron's nodes know nothing of key 0. */
export const peersOf = derived((node: Node): Peer[] => {
  const type = controlTunnelType(node);
  if (!type || node.underNeutron) return [];
  return [...endpointsOf(node)]
    .map(([name, ip]) => ({ host: node.get("hosts", name), ip, tunnel: tunnelName(type, ip) }))
    .filter(({ host }) => isGateway(host) || isGateway(node.self));
});

export const haRouters = (node: Node): readonly Router[] => node.where("routers", "ha", "true");

/** The peers that are known to answer BFD. One that `host add` named may not know this node's roles, until HA needs that. */
export const bfdPeersOf = derived((node: Node): Peer[] => {
  if (node.option(haOptions.bfdInterval) === 0) return [];
  const hasHa = haRouters(node).length > 0;
  return peersOf(node).filter(({ host }) => hasHa || host.source !== "command");
});

export const controlTunnels = part(function* (node: Node): Iterable<SwitchPortObject> {
  const { tunnel: bridge } = layoutOf(node);
  if (!bridge) return;
  if (node.option(bridgeOptions.pipeline) === "vpc")
    for (const { ip } of peersOf(node)) yield controlTunnel(node, bridge, ip);
  const interval = String(node.option(haOptions.bfdInterval));
  // "Concatenated path down" leaves the session up, and tells the far end that this host takes no work.
  const bfd = { enable: "true", min_rx: interval, min_tx: interval, cpath_down: String(isDrained(node.model)) };
  for (const { tunnel } of bfdPeersOf(node))
    yield { kind: "switch-port", bridge: bridge.name, name: tunnel, ownership: "ours", bfd };
});
