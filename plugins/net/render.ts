import {
  admitPort,
  type Desired,
  type Flow,
  flow,
  flows,
  isTunnelType,
  type Network,
  type Node,
  opt,
  ownerOf,
  part,
  partForEach,
  resubmit,
  Stage,
} from "nucleon/internal";
import { BASE, bridgeOptions, layoutOf, type TunnelBridge } from "../br/index.ts";
import { guestPorts, networkId, unboundPorts } from "./guests.ts";
import { switchedNetworks } from "./networks.ts";
import { physicalFlows } from "./physical.ts";
import { foreignInterfaces, segmentOf } from "./segments.ts";
import { haArpFlows, segmentFlows, sharedSwitchingFlows } from "./switching.ts";
import { knowsRemotePorts, tunnelFlows, tunnelPorts } from "./tunnels.ts";

/** Each stage's default flow: on to the next stage. */
const passThrough = (): Flow[] => [
  flow(Stage.QOS, 0, {}, [resubmit(Stage.FROM_PORT)]),
  flow(Stage.FROM_PORT, 0, {}, [resubmit(Stage.SWITCH)]),
  flow(Stage.SWITCH, 0, {}, [resubmit(Stage.DELIVER)]),
  flow(Stage.DELIVER, 0, {}, [resubmit(Stage.QOS_TO_PORT)]),
  flow(Stage.QOS_TO_PORT, 0, {}, [resubmit(Stage.OUTPUT)]),
];

/** The vpc pipeline has tunnels of its own. */
const meshOf = (node: Node): TunnelBridge | undefined =>
  node.option(bridgeOptions.pipeline) === "standard" ? layoutOf(node).tunnel : undefined;

/** The flows between a network and its physical bridge or tunnels. */
const uplinkFlows = partForEach(networkId, function* (node, network: Network) {
  // Allocate local VLANs in the order of the networks, whichever guests are plugged in.
  node.localVlan(network);
  const type = network["provider:network_type"];
  const bridge = layoutOf(node).physical.find(({ physnet }) => physnet === network["provider:physical_network"]);
  const mesh = meshOf(node);
  if (bridge) yield* physicalFlows(node, network, bridge);
  if (mesh && isTunnelType(type)) yield* tunnelFlows(node, network, type, mesh);
});

export const renderNetworks = part(function* (node) {
  const mesh = meshOf(node);
  const networks = switchedNetworks(node);
  if (mesh && node.option(opt.arpResponder) && !knowsRemotePorts(node))
    node.warn("arp_responder answers nothing without l2_population");

  if (networks.length > 0) yield flows(node.integrationBridge, BASE, [...passThrough(), ...sharedSwitchingFlows()]);
  if (mesh) yield* tunnelPorts(node, mesh);
  yield* uplinkFlows(node, networks);
  yield* guestPorts(node);
  yield* unboundPorts(node);
});

const floodLists = partForEach(networkId, function* (node, network: Network, described: Desired) {
  const segment = segmentOf(node, described, network);
  const foreign = segment.members.filter(({ isForeign }) => isForeign);
  yield flows(node.integrationBridge, ownerOf("networks", network), [
    ...segmentFlows(segment),
    ...haArpFlows(node, segment),
    ...foreign.map(({ name }) => admitPort(name, segment.vlan)),
  ]);
});

const warnOfUntagged = part((node, described: Desired) => {
  for (const device of foreignInterfaces(node, described, undefined))
    node.warn(`${device.name} on ${device.bridge} has no tag and stands for no port, so it is in no network`);
  return [];
});

/** Renders the flood lists. It runs last, since any feature may put a port into a network. */
export const renderSwitching = part(function* (node, described: Desired) {
  yield* floodLists(node, switchedNetworks(node), described);
  yield* warnOfUntagged(node, described);
});
