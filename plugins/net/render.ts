import {
  admitPort,
  type Desired,
  type Flow,
  flow,
  flows,
  type HostObject,
  isTunnelType,
  labelOf,
  type Node,
  opt,
  resubmit,
  Stage,
} from "nucleon/internal";
import { BASE, bridgeOptions, layoutOf } from "../br/index.ts";
import { guestPorts } from "./guests.ts";
import { switchedNetworks } from "./networks.ts";
import { physicalFlows } from "./physical.ts";
import { accessVlanOf, foreignInterfaces, segmentsOf } from "./segments.ts";
import { haArpFlows, segmentFlows, sharedSwitchingFlows } from "./switching.ts";
import { endpointsOf, knowsRemotePorts, tunnelFlows, tunnelPorts } from "./tunnels.ts";

/** Each stage's default flow: on to the next stage. */
const passThrough = (): Flow[] => [
  flow(Stage.QOS, 0, {}, [resubmit(Stage.FROM_PORT)]),
  flow(Stage.FROM_PORT, 0, {}, [resubmit(Stage.SWITCH)]),
  flow(Stage.SWITCH, 0, {}, [resubmit(Stage.DELIVER)]),
  flow(Stage.DELIVER, 0, {}, [resubmit(Stage.QOS_TO_PORT)]),
  flow(Stage.QOS_TO_PORT, 0, {}, [resubmit(Stage.OUTPUT)]),
];

export function* renderNetworks(node: Node): Iterable<HostObject> {
  const { integration, physical, tunnel } = layoutOf(node);
  // The vpc pipeline has tunnels of its own.
  const mesh = node.option(bridgeOptions.pipeline) === "standard" ? tunnel : undefined;
  const endpoints = endpointsOf(node);
  const networks = switchedNetworks(node);
  if (mesh && node.option(opt.arpResponder) && !knowsRemotePorts(node))
    node.warn("arp_responder answers nothing without l2_population");

  if (networks.length > 0) yield flows(integration, BASE, [...passThrough(), ...sharedSwitchingFlows()]);
  if (mesh) yield* tunnelPorts(node, mesh, endpoints);
  for (const network of networks) {
    // Allocate local VLANs in the order of the networks, whichever guests are plugged in.
    node.localVlan(network);
    const type = network["provider:network_type"];
    const bridge = physical.find(({ physnet }) => physnet === network["provider:physical_network"]);
    if (bridge) yield* physicalFlows(node, network, bridge);
    if (mesh && isTunnelType(type)) yield* tunnelFlows(node, network, type, mesh, endpoints);
  }
  yield* guestPorts(node);
}

/** Renders the flood lists. It runs last, since any feature may put a port into a network. */
export function* renderSwitching(node: Node, described: Desired): Iterable<HostObject> {
  for (const segment of segmentsOf(node, described)) {
    const foreign = segment.members.filter(({ isForeign }) => isForeign);
    yield flows(node.integrationBridge, labelOf("networks", segment.network), [
      ...segmentFlows(segment),
      ...haArpFlows(node, segment),
      ...foreign.map(({ name }) => admitPort(name, segment.vlan)),
    ]);
  }
  for (const device of foreignInterfaces(node, described))
    if (accessVlanOf(device) === undefined)
      node.warn(`${device.name} on ${device.bridge} has no tag and stands for no port, so it is in no network`);
}
