// A trunk's bridge is a plain VLAN switch, as under Neutron: the guest's NIC is its trunk port, and an access port of
// each VLAN is patched to br-int. It needs no flows, so it changes hands between agents without a gap.
import {
  attachments,
  type BridgeState,
  DEAD_TRUNK,
  DROP,
  firewallDriverOf,
  flow,
  flows,
  type HostObject,
  labelOf,
  type Node,
  ownershipOf,
  type Port,
  type PortState,
  part,
  partForEach,
  Stage,
} from "nucleon/internal";
import { type FrontGuest, frontGuestsOn, guestPatch, nicsOn } from "../net/index.ts";
import { isTrunkBridge, trunkBridgeOf } from "./names.ts";
import { type SubPort, subPortsOf, type Trunk, trunkOn } from "./resources.ts";

/** An access port of VLAN 0 gets the untagged frames, and no others. */
const UNTAGGED = 0;
const TAG_TYPES = [0x8100, 0x88a8];

/** Whether the node can carry trunks. iptables on a parent's Linux bridge would judge its subports' frames too. */
const carriesTrunks = (node: Node): boolean => firewallDriverOf(node.config) !== "iptables_hybrid";

export function bridgeOfParent(node: Node, portId: string): string | undefined {
  const trunk = trunkOn(node, portId);
  return trunk && carriesTrunks(node) ? trunkBridgeOf(trunk) : undefined;
}

function warnOfOwnNics(node: Node, port: Port): void {
  for (const { name, bridge } of node.nicsFor(port))
    node.warn(
      `${labelOf("ports", port)} is a subport, but also has its own interface ${name} on ${bridge}; unplug that`,
    );
}

const subPortPatches = partForEach(
  ({ port_id }: SubPort) => port_id,
  (node, { port_id: portId, segmentation_id: vlan }, frontBridge: string) => {
    const port = node.lookup("ports", portId);
    if (port) warnOfOwnNics(node, port);
    // A migration's destination hears the subport's broadcasts from br-int. If it learned the MAC on that side, it would
    // drop the subport's unicast until the guest sends on that VLAN.
    const floods = port !== undefined && node.isArriving(port);
    return [guestPatch(node, { role: "subport", portId, frontBridge, vlan, floods })];
  },
);

const guestFields = ({ bridge, name }: PortState) =>
  ({ kind: "switch-port", bridge, name, ownership: "guest" }) as const;

/** Joins a bridge's guest to br-int. One whose trunk has gone keeps its untagged traffic. */
const joinGuest = part(function* (node, frontBridge: string, parent: FrontGuest): Iterable<HostObject> {
  const trunk = trunkOn(node, parent.portId);
  const carried = trunk && carriesTrunks(node) ? subPortsOf(node, trunk) : [];
  yield guestPatch(node, { role: "parent", portId: parent.portId, frontBridge, vlan: UNTAGGED });
  yield* subPortPatches(node, carried, frontBridge);
  // os-vif's isolate_vif may have made it an access port of the dead VLAN.
  if (parent.device.tag !== undefined) yield { ...guestFields(parent.device), portColumns: { vlan_mode: "trunk" } };
  if (!trunk) return;
  // Neutron's agent finds what to remove by these, once the guest has gone.
  const subport_ids = JSON.stringify(carried.map(({ port_id }) => port_id).sort());
  yield { ...guestFields(parent.device), externalIds: { bridge_name: frontBridge, trunk_id: trunk.id, subport_ids } };
});

/** A bridge serves one guest, and a port has one bridge. */
function parentsOn(node: Node, bridges: readonly string[]): Map<string, FrontGuest> {
  const rankOf = ({ device, portId }: FrontGuest): number =>
    Number(!device.ofport) * 2 + Number(bridgeOfParent(node, portId) !== device.bridge);
  const [parents, taken] = [new Map<string, FrontGuest>(), new Set<string>()];
  for (const guest of bridges.flatMap((bridge) => frontGuestsOn(node, bridge)).sort((a, b) => rankOf(a) - rankOf(b))) {
    if (parents.has(guest.device.bridge) || taken.has(guest.portId)) continue;
    parents.set(guest.device.bridge, guest);
    taken.add(guest.portId);
  }
  return parents;
}

function* joinGuests(node: Node, bridges: readonly string[]): Iterable<HostObject> {
  const parents = parentsOn(node, bridges);
  for (const bridge of bridges) {
    const parent = parents.get(bridge);
    if (parent) yield* joinGuest(node, bridge, parent);
    // Any other guest would share the parent's VLANs, past all filters.
    for (const device of nicsOn(node, bridge).filter(({ name }) => name !== parent?.device.name)) {
      node.warn(`${device.name} on ${bridge} passes nothing: it is not the one interface of a trunk's parent`);
      yield { ...guestFields(device), portColumns: DEAD_TRUNK };
    }
  }
}

/** Whether the bridge is ours to make. Under a server os-vif makes it, unless `port attach` plugs the parent. */
function isPluggedByUs(node: Node, { port_id }: Trunk): boolean {
  if (port_id in attachments.read(node.model)) return true;
  const parent = node.lookup("ports", port_id);
  return !node.model.serverDriven && parent !== undefined && node.isLocal(parent);
}

const ownBridge = (node: Node, name: string): HostObject => ({
  kind: "bridge",
  name,
  datapathType: node.datapathType,
  switchesItself: true,
});

/** Why a trunk's subports pass nothing here, if its parent is plugged past its bridge. */
export function whyBypassed(node: Node, trunk: Trunk): string | undefined {
  const parent = node.lookup("ports", trunk.port_id);
  const nics = parent ? node.nicsFor(parent) : [];
  const [nic] = nics;
  if (!nic || nics.some(({ bridge }) => isTrunkBridge(bridge))) return undefined;
  return `${nic.name} is plugged into ${nic.bridge} and not ${trunkBridgeOf(trunk)}, so the subports of ${labelOf("trunks", trunk)} pass nothing`;
}

const trunkBridge = partForEach(
  ({ id }: Trunk) => id,
  function* (node, trunk): Iterable<HostObject> {
    const parent = node.lookup("ports", trunk.port_id);
    if (!carriesTrunks(node)) {
      if (!parent || !node.isLocal(parent)) return;
      const message = `${labelOf("trunks", trunk)} cannot be carried under the iptables_hybrid firewall driver`;
      return node.refuse("trunks", trunk, [], message, "Set securitygroup.firewall_driver to openvswitch.");
    }
    const name = trunkBridgeOf(trunk);
    const [first = trunk] = node.indexed("trunks", trunkBridgeOf, name);
    if (first.id !== trunk.id) {
      const message = `its bridge, ${name}, is also that of ${labelOf("trunks", first)}`;
      return node.refuse("trunks", trunk, ["id"], message, "Give ids that differ in their first 10 characters.");
    }
    const found = node.facts.switch.bridges.get(name);
    if (isPluggedByUs(node, trunk) && (!found || ownershipOf(found))) yield ownBridge(node, name);
    const bypassed = !(trunk.port_id in attachments.read(node.model)) && whyBypassed(node, trunk);
    if (bypassed) node.warn(bypassed);
  },
);

/** Patch ports join only bridges of one datapath. */
function sharesDatapath(node: Node, row: BridgeState): boolean {
  const type = row.fields.datapath_type ?? "system";
  if (type === node.datapathType || ownershipOf(row)) return true;
  node.warn(
    `${row.name} passes nothing: its datapath_type is ${type}, and that of ${node.integrationBridge} is ${node.datapathType}`,
  );
  return false;
}

export const renderTrunks = part(function* (node): Iterable<HostObject> {
  const found = [...node.facts.switch.bridges.values()].filter(({ name }) => isTrunkBridge(name));
  const names = found
    .filter((row) => sharesDatapath(node, row))
    .map(({ name }) => name)
    .sort();
  yield* trunkBridge(node, node.cloud.trunks);
  // A bridge that we made outlasts its trunk for as long as a hypervisor has a guest on it.
  for (const row of found) if (ownershipOf(row) && nicsOn(node, row.name).length > 0) yield ownBridge(node, row.name);
  // A bridge that this run makes is not among those found.
  const makesOne = carriesTrunks(node) && node.cloud.trunks.some((trunk) => isPluggedByUs(node, trunk));
  if (names.length === 0 && !makesOne) return;
  yield* joinGuests(node, names);
  // The switch parses one tag, and takes a second for the frame's type. At a parent, that would choose a subport's VLAN.
  const dropSecondTag = TAG_TYPES.map((ethType) => flow(Stage.CLASSIFY, 200, { ethType }, DROP));
  yield flows(node.integrationBridge, "trunks", dropSecondTag);
});
