// Which interfaces of br-int make up each network on this node.
import {
  DEAD_VLAN,
  type Desired,
  indexBy,
  isGuestPort,
  isTunnelType,
  type Network,
  type Node,
  ownershipOf,
  type Port,
  type PortState,
} from "nucleon/internal";
import { layoutOf } from "../br/index.ts";
import { isReplicated, pluggedPorts } from "./guests.ts";
import { switchedNetworks } from "./networks.ts";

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

/** The foreign interfaces on br-int: no feature describes them, and nucleon has never changed them. */
export function foreignInterfaces({ facts, integrationBridge }: Node, described: Desired): PortState[] {
  const known = new Set([integrationBridge, ...described.all("switch-port").map(({ name }) => name)]);
  return [...facts.switch.ports.values()]
    .filter((device) => device.bridge === integrationBridge && !known.has(device.name) && !ownershipOf(device))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** The VLAN of an interface's untagged frames. A trunk has none, whatever its tag. */
export const accessVlanOf = ({ tag, fields }: PortState): number | undefined =>
  fields.vlan_mode === "trunk" ? undefined : tag;

export function segmentsOf(node: Node, described: Desired): Segment[] {
  const live = node.facts.switch.ports;
  const guests = indexBy(pluggedPorts(node), ({ device }) => device.name);
  const antiSpoofed = new Set(described.all("switch-port").flatMap((one) => (one.antiSpoofed ? one.name : [])));
  const mayUseAnyMac = (name: string, port: Port): boolean =>
    isGuestPort(port) ? !antiSpoofed.has(name) : isReplicated(port);
  const tagged = [
    ...described
      .all("switch-port")
      .filter(({ bridge }) => bridge === node.integrationBridge)
      // Skip a guest whose device is gone, although its OVSDB row remains.
      .filter(({ name, ownership }) => ownership !== "guest" || live.get(name)?.ofport)
      .map(({ name, tag, otherConfig, externalIds }) => ({
        name,
        tag,
        isForeign: !otherConfig?.net_uuid,
        port: node.lookup("ports", externalIds?.["iface-id"]),
      })),
    ...foreignInterfaces(node, described)
      .filter(({ ofport }) => ofport)
      .map((device) => ({ name: device.name, tag: accessVlanOf(device), isForeign: true, port: undefined })),
  ];
  const byVlan = Map.groupBy(tagged, ({ tag }) => tag);
  byVlan.delete(DEAD_VLAN);

  return switchedNetworks(node).map((network) => {
    const vlan = node.localVlan(network);
    const members = (byVlan.get(vlan) ?? []).map(({ name, isForeign, port }): Member => {
      const guest = guests.get(name);
      const isOpen = isForeign || (guest !== undefined && mayUseAnyMac(name, guest.port));
      return { name, ofport: guest?.device.ofport, isOpen, isForeign, haPort: port && node.haRouterOf(port) && port };
    });
    return { network, vlan, uplink: uplinkOf(node, network), members };
  });
}
