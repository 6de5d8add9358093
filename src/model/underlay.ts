import { addressOf, familyOf } from "../addresses/ip.ts";
import { opt } from "../config/core-options.ts";
import type { Node } from "./node.ts";
import { isTunnelType, type Network } from "./resources.ts";
import { overheadOf } from "./rules/networks.ts";

/** The NICs that a bridge has now, with each member of a bond. */
export const nicsOnBridge = ({ facts }: Pick<Node, "facts">, name: string): string[] =>
  [...facts.switch.ports.values()]
    .filter(({ bridge, type, portId }) => bridge === name && ["", "dpdk"].includes(type) && portId === undefined)
    .flatMap(({ members }) => members)
    .sort();

/** The NICs by which this node's tunnel packets leave. */
export function tunnelNics({ facts, config }: Node): string[] {
  const device = facts.host.addresses.find(({ cidr }) => addressOf(cidr) === config.get(opt.localIp))?.device;
  if (!device) return [];
  // The switch sends past a bridge's own device, straight out of its NICs.
  const nics = nicsOnBridge({ facts }, device);
  return nics.length > 0 ? nics : [device];
}

/** The NICs that carry a network off this node. */
export function nicsOf(node: Node, network: Network): string[] {
  if (isTunnelType(network["provider:network_type"])) return tunnelNics(node);
  const bridge = node.option(opt.bridgeMappings).get(network["provider:physical_network"] ?? "");
  const uplink = node.option(opt.uplinks).get(bridge ?? "");
  return uplink ? [uplink] : [];
}

/** The MTU that those NICs need for it. */
export function wireMtu(node: Node, { mtu, "provider:network_type": type }: Network): number {
  return mtu + overheadOf(type, familyOf(node.option(opt.localIp) ?? ""));
}
