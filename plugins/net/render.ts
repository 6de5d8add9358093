import {
  type Flow,
  flow,
  flows,
  type HostObject,
  isTunnelType,
  NORMAL,
  type Node,
  opt,
  resubmit,
  Stage,
} from "nucleon";
import { BASE, layoutOf } from "../br/index.ts";
import { guestPorts } from "./guests.ts";
import { switchedNetworks } from "./networks.ts";
import { physicalFlows } from "./physical.ts";
import { endpointsOf, knowsRemotePorts, tunnelFlows, tunnelPorts } from "./tunnels.ts";

/** What each stage does with a packet that no feature claims. */
const passThrough = (): Flow[] => [
  flow(Stage.QOS, 0, {}, [resubmit(Stage.FROM_PORT)]),
  flow(Stage.FROM_PORT, 0, {}, [resubmit(Stage.SWITCH)]),
  flow(Stage.SWITCH, 0, {}, [resubmit(Stage.DELIVER)]),
  flow(Stage.DELIVER, 0, {}, [resubmit(Stage.QOS_TO_PORT)]),
  flow(Stage.QOS_TO_PORT, 0, {}, [resubmit(Stage.OUTPUT)]),
  flow(Stage.OUTPUT, 0, {}, [NORMAL]),
];

export function* renderNetworks(node: Node): Iterable<HostObject> {
  const { integration, physical, tunnel } = layoutOf(node);
  // The vpc pipeline has tunnels of its own.
  const mesh = node.option(opt.pipeline) === "standard" ? tunnel : undefined;
  const endpoints = endpointsOf(node);
  const networks = switchedNetworks(node);
  if (mesh && node.option(opt.arpResponder) && !knowsRemotePorts(node))
    node.warn("arp_responder answers nothing without l2_population");

  if (networks.length > 0) yield flows(integration, BASE, passThrough());
  if (mesh) yield* tunnelPorts(node, mesh, endpoints);
  for (const network of networks) {
    // Numbers are handed out in the order of the networks, whichever guests are plugged in.
    node.localVlan(network);
    const type = network["provider:network_type"];
    const bridge = physical.find(({ physnet }) => physnet === network["provider:physical_network"]);
    if (bridge) yield* physicalFlows(node, network, bridge);
    if (mesh && isTunnelType(type)) yield* tunnelFlows(node, network, type, mesh, endpoints);
  }
  yield* guestPorts(node);
}
