import {
  DEAD_VLAN,
  DeviceOwner,
  derived,
  flows,
  type HostObject,
  ingressFlow,
  isGuestPort,
  isUp,
  labelOf,
  membership,
  type Network,
  type Node,
  ownershipOf,
  type Port,
  type PortState,
  quote,
  shutPort,
  unique,
} from "nucleon/internal";
import { macFlow, movableMacFlow } from "./switching.ts";

/** A port of this node, with the interface that someone else plugged into br-int for it. */
export interface PluggedPort {
  port: Port;
  network: Network;
  device: PortState;
}

/** The VIFs on br-int: interfaces with an `iface-id`, other than those that a feature created. */
export const vifsOf = ({ facts, integrationBridge }: Node): PortState[] =>
  [...facts.switch.ports.values()]
    .filter(
      (device) =>
        device.bridge === integrationBridge && device.portId !== undefined && ownershipOf(device) !== "created",
    )
    .sort((a, b) => (a.name < b.name ? -1 : 1));

export function portOf(node: Node, { portId = "" }: PortState): Port | undefined {
  const [named, duplicate] = portId === "" || node.model.serverDriven ? [] : node.where("ports", "name", portId);
  return node.lookup("ports", portId.toLowerCase()) ?? (duplicate ? undefined : named);
}

const belongsHere = (node: Node, port: Port): boolean =>
  node.isLocal(port) || port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE;

export const pluggedPorts = derived((node: Node): PluggedPort[] =>
  vifsOf(node).flatMap((device) => {
    const port = portOf(node, device);
    return port && belongsHere(node, port) ? [{ port, network: node.get("networks", port.network_id), device }] : [];
  }),
);

/** Whether Neutron also plugs the port on an HA router's standby nodes, so that its MAC has to be learned. */
export const isReplicated = ({ device_owner: owner }: Port): boolean =>
  owner === DeviceOwner.HA_INTERFACE || owner === DeviceOwner.ROUTER_GATEWAY;

export const pairMacs = ({ mac_address: own, allowed_address_pairs: pairs }: Port): string[] =>
  pairs.flatMap(({ mac_address = own }) => (mac_address === own ? [] : mac_address));

/** The MACs that ports of a network may use beside their own, as VRRP does. */
export const virtualMacsOf = (node: Node, network: Network): Set<string> =>
  new Set(node.portsOn(network.id).flatMap(pairMacs));

/** Static FDB entries for the local guests' MACs, so that a guest is reachable before it has sent anything. */
function* guestMacs(node: Node): Iterable<HostObject> {
  const working = pluggedPorts(node).filter(
    ({ port, network, device }) => device.ofport && isUp(port, network) && !isReplicated(port),
  );
  for (const [network, guests] of Map.groupBy(working, (guest) => guest.network)) {
    const vlan = node.localVlan(network);
    const virtual = virtualMacsOf(node, network);
    const claims = guests.flatMap(({ port, device }) =>
      unique([port.mac_address, ...pairMacs(port)]).map((mac) => ({ mac, port, device })),
    );
    for (const [mac, holders] of Map.groupBy(claims, (claim) => claim.mac)) {
      const names = holders.map(({ device }) => device.name);
      const only = holders.length === 1 ? holders[0] : undefined;
      const mayMove = only && isGuestPort(only.port) && !only.port.port_security_enabled && !virtual.has(mac);
      yield flows(node.integrationBridge, only ? labelOf("ports", only.port) : labelOf("networks", network), [
        mayMove ? movableMacFlow(vlan, mac, only.device.name) : macFlow(vlan, mac, names, virtual.has(mac)),
      ]);
    }
  }
}

function* shut(node: Node, device: PortState, port: Port | undefined): Iterable<HostObject> {
  // Leave another program's tag alone. Under a server that program was Neutron's agent, whose filters are gone.
  if (device.tag !== undefined && device.tag !== DEAD_VLAN && !ownershipOf(device) && !node.model.serverDriven) return;
  const host = port?.["binding:host_id"];
  if (port && !node.model.serverDriven)
    node.warn(
      `${device.name} passes nothing: ${labelOf("ports", port)} is bound to ${host ? `host ${quote(host)}` : "no host"}`,
    );
  yield { kind: "switch-port", bridge: device.bridge, name: device.name, ownership: "guest", tag: DEAD_VLAN };
  yield flows(device.bridge, "unbound ports", [shutPort(device.name)]);
}

/** Puts each VIF into its network, and those of no port of this node on the dead VLAN. */
export function* guestPorts(node: Node): Iterable<HostObject> {
  for (const device of vifsOf(node)) {
    const port = portOf(node, device);
    if (!port || !belongsHere(node, port)) yield* shut(node, device, port);
    else {
      yield {
        kind: "switch-port",
        bridge: device.bridge,
        name: device.name,
        ownership: "guest",
        ...membership(node, port),
      };
      yield ingressFlow(node, port, device.name);
    }
  }
  yield* guestMacs(node);
}
