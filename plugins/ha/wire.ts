// The wire of an HA router: a private link between its hosts, for VRRP and conntrackd. It runs over the tunnels with
// key 0, which no network has, and is told from other routers' by its MAC. So it needs no network, VLAN or VRID.
//
// A host that runs the router by itself sends the wire's frames back. Their sender learns a flow from that, and stands
// back while the flow lasts. That is what makes it safe to turn `ha` on or off node by node.
import {
  type Action,
  action,
  carriersOf,
  DROP,
  digest,
  familyOf,
  flow,
  flows,
  type HostObject,
  IN_PORT,
  learnedCookie,
  MULTICAST,
  macFromBytes,
  type Node,
  opt,
  output,
  overheadOf,
  ownerOf,
  PROTOCOL_NUMBERS,
  part,
  type Router,
  resubmit,
  setEthDst,
  setTunnelId,
  veth,
  withoutIpv6,
} from "nucleon/internal";
import { BASE, layoutOf, Tun } from "../br/index.ts";
import { gatewayNamespaces, inEachNamespace } from "../l3/index.ts";
import { controlTunnelType, isGateway, type Peer, peersOf } from "./bfd.ts";

/** The tables of br-tun. No packet passes the second; the link monitor reads it. */
export const WireTable = { HA_WIRE: 30, HA_RUN_ELSEWHERE: 31 } as const;

const KEY = 0;
const ABOVE_NETWORKS = 200;
/** The destination of a frame that was sent back. */
const RETURNED = "02:00:00:00:00:00";
/** conntrackd sends a frame every second, even on a standby. */
const RETURN_SECONDS = 3;
const ADDRESSES = 2 ** 14 - 2;

/** The same on all of the router's hosts, since every frame of the wire goes to all. */
export const wireMacOf = ({ id }: Router): string =>
  macFromBytes([0x02, ...Buffer.from(digest(`wire/${id}`), "hex").subarray(0, 5)]);

/** This host's address in 169.254.192.0/18, from a hash of its name, so that it stays when other hosts come and go. */
export function wireAddressOf(node: Node, router: Router): string {
  const numberOf = (host: string): number => Number.parseInt(digest(host).slice(0, 8), 16) % ADDRESSES;
  const twins = carriersOf(router).filter((host) => host < node.name && numberOf(host) === numberOf(node.name));
  const number = 1 + ((numberOf(node.name) + twins.length) % ADDRESSES);
  return `169.254.${192 + (number >> 8)}.${number & 0xff}/18`;
}

const sendTo = (peers: readonly Peer[]): Action[] => [setTunnelId(KEY), ...peers.map(({ tunnel }) => output(tunnel))];

/** The wire's end on this host. Without a peer it is plugged into nothing. */
export function* wire(node: Node, router: Router, netns: string, name: string): Iterable<HostObject> {
  const type = controlTunnelType(node) ?? "local";
  const mtu = node.option(opt.physnetMtu) - overheadOf(type, familyOf(node.option(opt.localIp) ?? ""));
  const ethSrc = wireMacOf(router);
  yield* veth(
    { name, mtu, arp: false, promiscuous: true },
    { netns, name, mtu, mac: ethSrc, softwareChecksums: node.datapathType !== "system" },
  );
  yield* withoutIpv6(name);

  const bridge = layoutOf(node).tunnel?.name;
  const peers = peersOf(node);
  const partners = peers.filter(({ host }) => carriersOf(router).includes(host.name));
  if (!bridge || partners.length === 0) return;
  // Advertise to every gateway, since one that has applied another file may think that it has the router too.
  const gateways = peers.filter((peer) => isGateway(peer.host) || partners.includes(peer));
  const advertisement = { protocol: "ip", inPort: name, ipProtocol: PROTOCOL_NUMBERS.vrrp } as const;
  yield { kind: "switch-port", bridge, name, ownership: "ours", type: "" };
  yield flows(bridge, ownerOf("routers", router), [
    flow(Tun.CLASSIFY, ABOVE_NETWORKS + 1, advertisement, sendTo(gateways)),
    flow(Tun.CLASSIFY, ABOVE_NETWORKS, { inPort: name }, sendTo(partners)),
    flow(WireTable.HA_WIRE, 1, { ethSrc }, [output(name)]),
  ]);
}

const sendBack = inEachNamespace(function* (_, { router }, bridge: string) {
  if (carriersOf(router).length > 1) return;
  yield flows(bridge, ownerOf("routers", router), [
    flow(WireTable.HA_WIRE, 1, { ethSrc: wireMacOf(router), ethDst: MULTICAST }, [setEthDst(RETURNED), IN_PORT]),
  ]);
});

const noteReturn = action(
  `learn(table=${WireTable.HA_RUN_ELSEWHERE},hard_timeout=${RETURN_SECONDS},priority=1,delete_learned,cookie=${learnedCookie("wire")},NXM_OF_ETH_SRC[])`,
);

const fromPeers = part(function* (node: Node, bridge: string) {
  yield flows(bridge, BASE, [
    flow(WireTable.HA_WIRE, 2, { ethDst: RETURNED }, [noteReturn]),
    flow(WireTable.HA_RUN_ELSEWHERE, 0, {}, DROP),
  ]);
  for (const { host, tunnel } of peersOf(node))
    yield flows(bridge, `host ${host.name}`, [
      flow(Tun.CLASSIFY, ABOVE_NETWORKS, { inPort: tunnel, tunnelId: KEY }, [resubmit(WireTable.HA_WIRE)]),
    ]);
});

/** What a gateway does with key 0, whether or not it has an HA router. */
export const wireArrivals = part(function* (node: Node) {
  const bridge = layoutOf(node).tunnel?.name;
  if (!bridge || peersOf(node).length === 0 || gatewayNamespaces(node).length === 0) return;
  yield* fromPeers(node, bridge);
  yield* sendBack(node, gatewayNamespaces(node), bridge);
});
