// Which interfaces of br-int make up each network on this node.
import {
  DEAD_VLAN,
  type Desired,
  indexBy,
  isGuestPort,
  isTunnelType,
  type Network,
  type Node,
  objectIndex,
  ownershipOf,
  type Port,
  type PortState,
  SWITCH_PORTS_BY_NAME,
} from "nucleon/internal";
import { layoutOf } from "../br/index.ts";
import { byName, isReplicated, pluggedPortsOn } from "./guests.ts";

export interface Member {
  name: string;
  ofport?: number;
  /** Its MACs are not known beforehand: they are learned, and it receives unknown unicast. */
  isOpen: boolean;
  /** It stands for no port of the cloud: a plugin or another program gave it the network's tag. */
  isForeign: boolean;
  /** The port of an HA router that it stands for. */
  haPort?: Port;
}

/** One network's part of br-int. */
export interface Segment {
  network: Network;
  vlan: number;
  /** The port that leads to the other nodes, and carries the local VLAN as a tag. */
  uplink?: string;
  members: Member[];
}

export function uplinkOf(node: Node, network: Network): string | undefined {
  const { tunnel, physical } = layoutOf(node);
  if (isTunnelType(network["provider:network_type"])) return tunnel?.patchTun;
  return physical.find(({ physnet }) => physnet === network["provider:physical_network"])?.intPort;
}

/** The VLAN of an interface's untagged frames. A trunk has none, whatever its tag. */
const accessVlanOf = ({ tag, fields }: PortState): number | undefined =>
  fields.vlan_mode === "trunk" ? undefined : tag;

const untouchedByVlan = (device: PortState): number | undefined | never[] =>
  ownershipOf(device) ? [] : accessVlanOf(device);

/** The foreign interfaces of a VLAN of br-int, or of none: no feature describes them, and nucleon has never changed them. */
export function foreignInterfaces(node: Node, described: Desired, vlan: number | undefined): PortState[] {
  const isKnown = (name: string): boolean =>
    name === node.integrationBridge || described.where(SWITCH_PORTS_BY_NAME, name).length > 0;
  return node
    .devices(untouchedByVlan, vlan)
    .filter(({ bridge, name }) => bridge === node.integrationBridge && !isKnown(name))
    .sort(byName);
}

const SWITCH_PORTS_BY_TAG = objectIndex("switch-port", ({ tag }) => tag ?? []);

function membersOf(node: Node, described: Desired, network: Network, vlan: number): Member[] {
  const guests = indexBy(pluggedPortsOn(node, network), ({ device }) => device.name);
  const mayUseAnyMac = (name: string, port: Port): boolean =>
    isGuestPort(port)
      ? !described.where(SWITCH_PORTS_BY_NAME, name).some(({ antiSpoofed }) => antiSpoofed)
      : isReplicated(port);
  const member = (name: string, isForeign: boolean, port?: Port): Member => {
    const guest = guests.get(name);
    const isOpen = isForeign || (guest !== undefined && mayUseAnyMac(name, guest.port));
    return { name, ofport: guest?.device.ofport, isOpen, isForeign, haPort: port && node.haRouterOf(port) && port };
  };
  return [
    ...described
      .where(SWITCH_PORTS_BY_TAG, vlan)
      .filter(({ bridge }) => bridge === node.integrationBridge)
      // Skip a guest whose device is gone, although its OVSDB row remains.
      .filter(({ name, ownership }) => ownership !== "guest" || node.facts.switch.ports.get(name)?.ofport)
      .map(({ name, otherConfig, externalIds }) =>
        member(name, !otherConfig?.net_uuid, node.lookup("ports", externalIds?.["iface-id"])),
      ),
    ...foreignInterfaces(node, described, vlan)
      .filter(({ ofport }) => ofport)
      .map(({ name }) => member(name, true)),
  ];
}

export function segmentOf(node: Node, described: Desired, network: Network): Segment {
  const vlan = node.localVlan(network);
  const members = vlan === DEAD_VLAN ? [] : membersOf(node, described, network, vlan);
  return { network, vlan, uplink: uplinkOf(node, network), members };
}
