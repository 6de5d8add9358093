import { as, derived, deriveMac, type Host, isUnicastMac, type Node, opt, option, unique } from "nucleon/internal";

export const peerMacsOption = option(
  "agent.dvr_peer_macs",
  as.list(as.mac),
  "",
  "The DVR MACs of other nodes, besides those in hosts.",
);

const macOfHost = (node: Node, { name, dvr_mac }: Pick<Host, "name" | "dvr_mac">): string =>
  dvr_mac ?? deriveMac(node.option(opt.dvrBaseMac), name.toLowerCase());

/** The MAC under which this node sends what it has routed. */
export const dvrMacOf = derived(
  (node: Node): string =>
    (node.model.serverDriven ? node.self?.dvr_mac : undefined) ??
    node.option(opt.dvrMac) ??
    macOfHost(node, node.self ?? node),
);

/** The peers that have a DVR MAC. A server assigns one only to nodes that route. */
const routingPeers = (node: Node): Host[] => node.peers.filter((host) => host.dvr_mac || !node.model.serverDriven);

export const peerMacsOf = (node: Node): string[] =>
  unique([...routingPeers(node).map((host) => macOfHost(node, host)), ...node.option(peerMacsOption)]);

/** Checks that the DVR MACs are unicast and unique, since one must identify the node that routed a frame. */
export function checkMacs(node: Node): void {
  const own = dvrMacOf(node);
  const ownOption = node.config.isSet(opt.dvrMac) ? opt.dvrMac : opt.dvrBaseMac;
  const unicast = "Use one whose first octet is even.";
  if (!isUnicastMac(own)) node.refuseOption(ownOption, `the DVR MAC ${own} is not a unicast MAC`, unicast);
  for (const mac of node.option(peerMacsOption)) {
    if (!isUnicastMac(mac)) node.refuseOption(peerMacsOption, `${mac} is not a unicast MAC`, unicast);
    if (mac === own)
      node.refuseOption(peerMacsOption, `${mac} is this node's own DVR MAC`, "List only the other nodes' MACs.");
  }

  const holders = new Map([[own, node.name]]);
  for (const host of routingPeers(node)) {
    const mac = macOfHost(node, host);
    const holder = holders.get(mac);
    if (holder) node.refuse("hosts", host, [], `${mac} is also the DVR MAC of ${holder}`, "Give one a dvr_mac.");
    holders.set(mac, host.name);
  }
}
