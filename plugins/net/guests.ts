import {
  DEAD_VLAN,
  DeviceOwner,
  entrance,
  flows,
  type HostObject,
  introduction,
  labelOf,
  membership,
  type Network,
  type Node,
  type Port,
  type PortState,
  quote,
  shutPort,
  tenureOf,
} from "nucleon";

/** A port of this node, with the interface that someone else plugged into br-int for it. */
export interface PluggedPort {
  port: Port;
  network: Network;
  device: PortState;
}

/** The interfaces on br-int that claim to stand for a port, other than those that a feature made. */
const claimants = ({ facts, integrationBridge }: Node): PortState[] =>
  [...facts.switch.ports.values()]
    .filter(
      (device) => device.bridge === integrationBridge && device.portId !== undefined && tenureOf(device) !== "created",
    )
    .sort((a, b) => (a.name < b.name ? -1 : 1));

function portOf(node: Node, { portId = "" }: PortState): Port | undefined {
  const [named, namesake] = portId === "" || node.model.serverDriven ? [] : node.where("ports", "name", portId);
  return node.lookup("ports", portId.toLowerCase()) ?? (namesake ? undefined : named);
}

const belongsHere = (node: Node, port: Port): boolean =>
  node.isLocal(port) || port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE;

export const pluggedPorts = (node: Node): PluggedPort[] =>
  claimants(node).flatMap((device) => {
    const port = portOf(node, device);
    return port && belongsHere(node, port) ? [{ port, network: node.get("networks", port.network_id), device }] : [];
  });

function* shut(node: Node, device: PortState, port: Port | undefined): Iterable<HostObject> {
  // A tag that another program gave is that program's business. Under a server it was Neutron's agent, whose filters are gone.
  if (device.tag !== undefined && device.tag !== DEAD_VLAN && !tenureOf(device) && !node.model.serverDriven) return;
  const host = port?.["binding:host_id"];
  if (port && !node.model.serverDriven)
    node.warn(
      `${device.name} passes nothing: ${labelOf("ports", port)} is bound to ${host ? `host ${quote(host)}` : "no host"}`,
    );
  yield { kind: "switch-port", bridge: device.bridge, name: device.name, tenure: "guest", tag: DEAD_VLAN };
  yield flows(device.bridge, "unbound ports", [shutPort(device.name)]);
}

/** Puts each plugged interface into its network, and shuts the ones that stand for no port of this node. */
export function* guestPorts(node: Node): Iterable<HostObject> {
  for (const device of claimants(node)) {
    const port = portOf(node, device);
    if (!port || !belongsHere(node, port)) yield* shut(node, device, port);
    else {
      yield {
        kind: "switch-port",
        bridge: device.bridge,
        name: device.name,
        tenure: "guest",
        ...membership(node, port),
      };
      yield entrance(node, port, device.name);
      yield introduction(node, port, device.name);
    }
  }
}
