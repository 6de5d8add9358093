import {
  DEAD_VLAN,
  DeviceOwner,
  derived,
  destinationOf,
  flows,
  type HostObject,
  ingressFlow,
  isGuestPort,
  isUp,
  labelOf,
  membership,
  memo,
  type Network,
  type Node,
  ownerOf,
  ownershipOf,
  type Port,
  type PortState,
  part,
  partForEach,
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

export const networkId = ({ id }: Network): string => id;

export const byName = (a: PortState, b: PortState): number => (a.name < b.name ? -1 : 1);

/** A VIF is an interface with an `iface-id`, other than one that a feature created. */
const isVif = (device: PortState): boolean => device.portId !== undefined && ownershipOf(device) !== "created";
const vifsByBridge = (device: PortState): string | never[] => (isVif(device) ? device.bridge : []);

export const vifsOn = (node: Node, bridge: string): PortState[] => node.devices(vifsByBridge, bridge).toSorted(byName);

export function portOf(node: Node, { portId = "" }: PortState): Port | undefined {
  const [named, duplicate] = portId === "" || node.model.serverDriven ? [] : node.where("ports", "name", portId);
  return node.lookup("ports", portId.toLowerCase()) ?? (duplicate ? undefined : named);
}

const belongsHere = (node: Node, port: Port): boolean =>
  node.isLocal(port) || port.device_owner === DeviceOwner.DISTRIBUTED_INTERFACE;

/** The VIFs through which a port is plugged in here: one, as a rule, or none. */
export const plugsOf = (node: Node, port: Port): PluggedPort[] =>
  (belongsHere(node, port) ? node.interfacesFor(port) : [])
    .filter(isVif)
    .map((device) => ({ port, network: node.get("networks", port.network_id), device }));

/** Whether the port's unicast ends on this node. A migrating guest's does only while it has a working interface here. */
export const isDeliveredHere = (node: Node, port: Port): boolean =>
  destinationOf(port) ? plugsOf(node, port).some(({ device }) => device.ofport) : node.isLocal(port);

export const byDeviceName = (a: PluggedPort, b: PluggedPort): number => byName(a.device, b.device);

export const pluggedPortsOn = derived((node: Node, network: Network): PluggedPort[] =>
  node
    .portsOn(network.id)
    .flatMap((port) => plugsOf(node, port))
    .sort(byDeviceName),
);

export const pluggedPorts = derived((node: Node): PluggedPort[] =>
  node.cloud.networks.flatMap((network) => pluggedPortsOn(node, network)).sort(byDeviceName),
);

/** Whether Neutron also plugs the port on an HA router's standby nodes, so that its MAC has to be learned. */
export const isReplicated = ({ device_owner: owner }: Port): boolean =>
  owner === DeviceOwner.HA_INTERFACE || owner === DeviceOwner.ROUTER_GATEWAY;

export const pairMacs = ({ mac_address: own, allowed_address_pairs: pairs }: Port): string[] =>
  pairs.flatMap(({ mac_address = own }) => (mac_address === own ? [] : mac_address));

const pairHoldersByNetwork = (port: Port): string | never[] => (pairMacs(port).length > 0 ? port.network_id : []);

/** The MACs that ports of a network may use beside their own, as VRRP does. */
const virtualMacsOf = (node: Node, network: Network): Set<string> =>
  new Set(node.indexed("ports", pairHoldersByNetwork, network.id).flatMap(pairMacs));

/** A MAC in a network, with the local guests that may use it. */
export interface MacClaim<Guest> {
  mac: string;
  holders: Guest[];
  isVirtual: boolean;
}

export function macClaimsOf<Guest extends PluggedPort>(
  node: Node,
  network: Network,
  guests: readonly Guest[],
): MacClaim<Guest>[] {
  const virtual = virtualMacsOf(node, network);
  const claims = new Map<string, MacClaim<Guest>>();
  for (const guest of guests)
    for (const mac of unique([guest.port.mac_address, ...pairMacs(guest.port)]))
      memo(claims, mac, () => ({ mac, holders: [], isVirtual: virtual.has(mac) })).holders.push(guest);
  return [...claims.values()];
}

/** A static FDB entry for a local guest's MAC, so that the guest is reachable before it has sent anything. */
function guestMacFlow(node: Node, network: Network, { mac, holders, isVirtual }: MacClaim<PluggedPort>): HostObject {
  const vlan = node.localVlan(network);
  const names = holders.map(({ device }) => device.name);
  const only = holders.length === 1 ? holders[0] : undefined;
  const isOpen = only && isGuestPort(only.port) && !only.port.port_security_enabled;
  const mayMove = isOpen && !isVirtual && !destinationOf(only.port);
  return flows(node.integrationBridge, only ? ownerOf("ports", only.port) : ownerOf("networks", network), [
    mayMove ? movableMacFlow(vlan, mac, only.device.name) : macFlow(vlan, mac, names, isVirtual),
  ]);
}

const guestPort = part(function* (node, name: string, { port, network }: PluggedPort, claims: MacClaim<PluggedPort>[]) {
  yield { kind: "switch-port", bridge: node.integrationBridge, name, ownership: "guest", ...membership(node, port) };
  yield ingressFlow(node, port, name);
  for (const claim of claims) yield guestMacFlow(node, network, claim);
});

const guestPortsOn = partForEach(networkId, function* (node, network: Network) {
  const guests = pluggedPortsOn(node, network);
  if (guests.length === 0) return;
  const working = guests.filter(({ port, device }) => device.ofport && isUp(port, network) && !isReplicated(port));
  const claims = Map.groupBy(macClaimsOf(node, network, working), ({ holders }) => holders[0]);
  for (const guest of guests) yield* guestPort(node, guest.device.name, guest, claims.get(guest) ?? []);
});

/** Puts each VIF into its network. */
export const guestPorts = part((node) => guestPortsOn(node, node.cloud.networks));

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

const shutUnbound = partForEach(
  ({ name }: PortState) => name,
  (node, device) => {
    const port = portOf(node, device);
    return port && belongsHere(node, port) ? [] : shut(node, device, port);
  },
);

/** Puts the VIFs of no port of this node on the dead VLAN. */
export const unboundPorts = part((node) => shutUnbound(node, node.devices(vifsByBridge, node.integrationBridge)));
