// A proxy knows its caller only by the source address. So these flows of br-int tie the metadata addresses' traffic to
// the port that owns the other address, whatever its port security, its allowed address pairs and the firewall driver.
import {
  DROP,
  type Flow,
  familyOf,
  flow,
  flows,
  isGuestPort,
  linkLocalOf,
  type Match,
  NETWORK_REGISTER,
  type Network,
  type Node,
  output,
  ownerOf,
  POP_VLAN,
  type Port,
  part,
  partForEach,
  pushVlan,
  resubmit,
  Stage,
  setRegister,
  unique,
} from "nucleon/internal";
import { deliverTo, type Guest, guestsOn } from "../firewall/index.ts";
import { switchedNetworks, uplinkOf } from "../net/index.ts";
import { metadataOptions, offersMetadata } from "./options.ts";
import { METADATA_IP } from "./routes.ts";

export const GuardTable = { METADATA_SOURCE: 46, METADATA_REPLY: 47 } as const;

/** Set once a packet has passed the source check, and returns to its stage. The register's lower bits are others'. */
const CHECKED = 1 << 24;
const PASS = [setRegister("reg11", [CHECKED, CHECKED]), resubmit(Stage.FROM_PORT)];
/** Above the firewall's flows, and the MAC look-ups behind them. */
const FIRST = 100;

const ipOf = (ip: string): "ip" | "ipv6" => (familyOf(ip) === 4 ? "ip" : "ipv6");

/** The addresses by which the agent finds a port. A pair is not among them, since it may cover a neighbour. */
const ownAddressesOf = ({ fixed_ips, mac_address }: Port): string[] =>
  unique([...fixed_ips.map(({ ip_address }) => ip_address), linkLocalOf(mac_address)]);

function* sharedFlows(): Iterable<Flow> {
  // For IPv6 all protocols are checked, since a fragment or an extension header can hide TCP from the switch.
  const suspects: Match[] = [
    { protocol: "tcp", ipDst: METADATA_IP[4] },
    { protocol: "tcp", ipSrc: METADATA_IP[4] },
    { protocol: "ipv6", ipDst: METADATA_IP[6] },
    { protocol: "ipv6", ipSrc: METADATA_IP[6] },
  ];
  for (const match of suspects)
    yield flow(Stage.FROM_PORT, FIRST, { ...match, reg11: [0, CHECKED] }, [resubmit(GuardTable.METADATA_SOURCE)]);
  // A namespace may also use its link-local metadata address for neighbour discovery and DHCPv6.
  for (const protocol of ["icmp6", "udp6"] as const)
    yield flow(GuardTable.METADATA_SOURCE, 30, { protocol, fragment: "no" }, PASS);
  yield flow(GuardTable.METADATA_SOURCE, 0, {}, PASS);

  const byAddress = resubmit(GuardTable.METADATA_REPLY);
  const replies: Match[] = [
    { protocol: "tcp", ipSrc: METADATA_IP[4] },
    { protocol: "tcp6", ipSrc: METADATA_IP[6] },
  ];
  for (const match of replies) {
    yield flow(Stage.DELIVER, FIRST, { ...match, vlan: "none" }, [byAddress]);
    yield flow(Stage.DELIVER, FIRST, { ...match, vlan: "any" }, [POP_VLAN, byAddress]);
  }
  yield flow(GuardTable.METADATA_REPLY, 0, {}, DROP);
}

/**
 * Whether the interface is that of a router or DHCP server of Neutron's agents, behind which a proxy may answer. The
 * `device_owner` is not enough, since a network's project can give a VM's port any.
 */
function isAgentInterface(node: Node, { port, device }: Guest): boolean {
  if (isGuestPort(port)) return false;
  const isVeth = (): boolean => node.facts.host.links.get(device.name)?.type === "veth";
  return device.type === "internal" || (!device.name.startsWith("qvo") && isVeth());
}

/** Lets a guest ask only from its own addresses, and never answer as the proxy. */
function* sourceFlows({ port, device }: Guest): Iterable<Flow> {
  const inPort = device.name;
  for (const ipSrc of ownAddressesOf(port))
    yield flow(GuardTable.METADATA_SOURCE, 20, { protocol: ipOf(ipSrc), inPort, ipSrc }, PASS);
  yield flow(GuardTable.METADATA_SOURCE, 10, { inPort }, DROP);
}

/** Delivers a reply by its address. Its MAC is what ARP, ND or MAC learning said, and a neighbour can poison those. */
function replyFlows(node: Node, { port, vlan }: Guest, plugs: readonly Guest[]): Flow[] {
  const actions = plugs.flatMap((guest) => deliverTo(node, guest));
  return ownAddressesOf(port).map((ipDst) =>
    flow(GuardTable.METADATA_REPLY, 20, { protocol: ipOf(ipDst), [NETWORK_REGISTER]: vlan, ipDst }, actions),
  );
}

/** `plugs` are the interfaces of one port: one, as a rule. */
const portGuard = part(function* (node, _portId: string, plugs: Guest[]) {
  const guests = plugs.filter((guest) => !isAgentInterface(node, guest));
  const [first] = guests;
  if (!first) return;
  yield flows(node.integrationBridge, ownerOf("ports", first.port), [
    ...guests.flatMap((guest) => [...sourceFlows(guest)]),
    ...replyFlows(node, first, guests),
  ]);
});

/** Sends the replies for no local guest to the other nodes. OVS skips that for a frame that came from them. */
const toOtherNodes = (vlan: number, uplink: string): Flow =>
  flow(GuardTable.METADATA_REPLY, 10, { [NETWORK_REGISTER]: vlan }, [pushVlan(vlan), output(uplink), POP_VLAN]);

const networkGuards = partForEach(
  ({ id }: Network) => id,
  function* (node, network) {
    const uplink = uplinkOf(node, network);
    if (uplink)
      yield flows(node.integrationBridge, ownerOf("networks", network), [
        toOtherNodes(node.localVlan(network), uplink),
      ]);
    for (const [id, plugs] of Map.groupBy(guestsOn(node, network), ({ port }) => port.id))
      yield* portGuard(node, id, plugs);
  },
);

export const renderGuard = part(function* (node) {
  if (!(node.option(metadataOptions.antiSpoofing) ?? offersMetadata(node))) return;
  const networks = switchedNetworks(node);
  if (networks.length === 0) return;
  yield flows(node.integrationBridge, "metadata", [...sharedFlows()]);
  yield* networkGuards(node, networks);
});
