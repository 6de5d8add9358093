// Finds the ports that a policy holds for, and where each enters br-int.
import {
  type Desired,
  DeviceOwner,
  derived,
  isGuestPort,
  isUp,
  labelOf,
  type Network,
  type Node,
  objectIndex,
  type Port,
  part,
  Stage,
} from "nucleon/internal";
import { hasFlowRouting } from "../br/index.ts";
import { pluggedPortsOn, plugsOf } from "../net/index.ts";
import { INT_ROUTER, VpcInt } from "../vpc/index.ts";
import { limitedAddressesOf } from "./addresses.ts";
import { type Entry, entryOfDevice, portQos } from "./limits.ts";
import { checkPort, hasPolicies, isGatewayPort, policyOf } from "./policies.ts";

const limitedPort = part(function* (node, _name: string, port: Port, entry: Entry) {
  const network = node.get("networks", port.network_id);
  const policy = policyOf(node, port);
  const addresses = isGatewayPort(port) ? limitedAddressesOf(node, port) : [];
  if ((policy || addresses.length > 0) && isUp(port, network))
    yield* portQos(node, { port, network, entry, policy, addresses });
});

const pluggedQos = part(function* (node, network: Network) {
  for (const port of node.portsOn(network.id)) checkPort(node, port);
  for (const { port, device } of pluggedPortsOn(node, network))
    if (policyOf(node, port)) yield* limitedPort(node, device.name, port, entryOfDevice(device.name));
});

/** The ports that someone else has plugged in: guests, and the routers of another L3 agent. */
export const renderPlugged = part(function* (node) {
  if (hasPolicies(node)) for (const network of node.cloud.networks) yield* pluggedQos(node, network);
});

const OWN_DEVICES = objectIndex("switch-port", ({ ownership, externalIds }) =>
  ownership === "ours" ? (externalIds?.["iface-id"] ?? []) : [],
);

/** br-router sends the traffic of this node's floating IPs from that port's MAC, and has no device for it. */
const entryFromRouterBridge = (node: Node, port: Port): Entry => ({
  table: Stage.CLASSIFY,
  priority: 4,
  match: { inPort: INT_ROUTER, vlan: node.localVlan(node.get("networks", port.network_id)), ethSrc: port.mac_address },
  next: VpcInt.V2_LOCAL_SWITCHING,
});

const servicePortsOn = derived((node: Node, { id }: Network) =>
  node.portsOn(id).filter((port) => isGatewayPort(port) || (port.qos_policy_id && !isGuestPort(port))),
);

const serviceQos = part(function* (node, network: Network, described: Desired) {
  for (const port of servicePortsOn(node, network)) {
    const [device] = described.where(OWN_DEVICES, port.id);
    const isPlugged = plugsOf(node, port).length > 0;
    if (device?.bridge === node.integrationBridge && !isPlugged)
      yield* limitedPort(node, device.name, port, entryOfDevice(device.name));
    else if (port.device_owner === DeviceOwner.FIP_GATEWAY && hasFlowRouting(node) && node.isLocal(port))
      yield* limitedPort(node, port.id, port, entryFromRouterBridge(node, port));
    else if (device && !isPlugged && policyOf(node, port))
      node.warn(`the QoS policy of ${labelOf("networks", network)} does not hold for routers on ${device.bridge}`);
  }
});

/** The ports of this node's own routers and DHCP servers. It runs last, since their features name the devices. */
export const renderServices = part(function* (node, described: Desired) {
  if (hasPolicies(node)) for (const network of node.cloud.networks) yield* serviceQos(node, network, described);
});
