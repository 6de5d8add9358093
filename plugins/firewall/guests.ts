import {
  derived,
  hostCidr,
  isUp,
  linkLocalOf,
  type Network,
  type Node,
  networkOf,
  type Port,
  part,
  unique,
} from "nucleon/internal";
import { byDeviceName, type PluggedPort, pluggedPortsOn, plugsOf } from "../net/index.ts";
import { firewallDriverOf } from "./options.ts";
import type { SecurityGroup } from "./resources.ts";
import { mixedGroupFaults } from "./rules.ts";

/** A source MAC that a guest may use, with the source addresses allowed for it. */
export interface AllowedSource {
  mac: string;
  cidrs: string[];
}

/** A port's security groups, and whether they are stateful. */
export interface Filter {
  groupIds: string[];
  stateful: boolean;
}

/** The Linux bridge that the hypervisor puts before br-int: tap - qbr - qvb - qvo. */
export interface LinuxBridge {
  name: string;
  /** Its port towards br-int (qvb). Rules match on it, so the guest's tap may have any name. */
  uplink: string;
}

/** A plugged port that is up. */
export interface Guest extends PluggedPort {
  ofport: number;
  vlan: number;
  /** Absent when the port has no security groups to enforce. */
  filter?: Filter;
  /** Only under the iptables_hybrid driver. iptables then enforces the filter, and otherwise flows do. */
  linuxBridge?: LinuxBridge;
}

export function allowedSourcesOf({ mac_address: own, fixed_ips, allowed_address_pairs: pairs }: Port): AllowedSource[] {
  return unique([own, ...pairs.map(({ mac_address = own }) => mac_address)]).map((mac) => ({
    mac,
    cidrs: unique([
      ...(mac === own ? fixed_ips.map(({ ip_address }) => hostCidr(ip_address)) : []),
      ...pairs.filter(({ mac_address = own }) => mac_address === mac).map(({ ip_address }) => networkOf(ip_address)),
      hostCidr(linkLocalOf(mac)),
    ]),
  }));
}

const byGroup = ({ security_groups: ids = [] }: Port): string[] => ids;

export const portsIn = (node: Node, groupId: string): readonly Port[] => node.indexed("ports", byGroup, groupId);

const statelessOnly = ({ stateful }: SecurityGroup): string | never[] => (stateful ? [] : "stateless");

const refuseMixedMembers = part((node, statelessId: string) => {
  for (const port of portsIn(node, statelessId)) {
    const groups = (port.security_groups ?? []).flatMap((id) => node.lookup("security_groups", id) ?? []);
    if (groups.find(({ stateful }) => !stateful)?.id !== statelessId) continue;
    for (const { path, message, hint } of mixedGroupFaults(groups)) node.refuse("ports", port, path, message, hint);
  }
  return [];
});

/** Refuses a port with both stateful and stateless groups. It runs on the node, to cover Neutron's ports too. */
export const refuseMixedGroups = part(function* (node) {
  for (const { id } of node.indexed("security_groups", statelessOnly, "stateless")) yield* refuseMixedMembers(node, id);
});

/** Undefined for a group that the model does not hold. Under a server the group itself changes with each member. */
const isStateful = derived((node: Node, groupId: string) => node.lookup("security_groups", groupId)?.stateful);

/** A port's filter. One with both stateful and stateless groups fails closed. */
export function filterOf(node: Node, port: Port): Filter | undefined {
  if (!port.port_security_enabled || port.security_groups === undefined) return undefined;
  const groupIds = port.security_groups.filter((id) => isStateful(node, id) !== undefined);
  const stateful = groupIds.every((id) => isStateful(node, id));
  const isMixed = !stateful && groupIds.some((id) => isStateful(node, id));
  return isMixed ? { groupIds: [], stateful: true } : { groupIds, stateful };
}

function linuxBridgeBefore(node: Node, device: string): LinuxBridge | undefined {
  if (!/^qvo[\w.-]+$/.test(device) || firewallDriverOf(node.config) !== "iptables_hybrid") return undefined;
  const { links } = node.facts.host;
  const uplink = device.replace("qvo", "qvb");
  const bridge = links.get(links.get(uplink)?.master ?? "");
  return bridge?.type === "bridge" && /^[\w.-]+$/.test(bridge.name) ? { name: bridge.name, uplink } : undefined;
}

const guestsAmong = (node: Node, plugged: readonly PluggedPort[]): Guest[] =>
  plugged.flatMap(({ port, network, device }) => {
    if (device.ofport === undefined || !isUp(port, network)) return [];
    return {
      port,
      network,
      device,
      ofport: device.ofport,
      vlan: node.localVlan(network),
      filter: filterOf(node, port),
      linuxBridge: linuxBridgeBefore(node, device.name),
    };
  });

export const guestsOn = derived((node: Node, network: Network): Guest[] =>
  guestsAmong(node, pluggedPortsOn(node, network)),
);

/** Some of the node's guests. */
export class GuestSet {
  private readonly on = derived((node: Node, network: Network) => guestsOn(node, network).filter(this.has));

  constructor(private readonly has: (guest: Guest) => boolean) {}

  readonly exists = derived((node: Node): boolean =>
    node.cloud.networks.some((network) => this.on(node, network).length > 0),
  );

  /** Whether the filter of any of them has the group. */
  readonly uses = derived((node: Node, groupId: string): boolean =>
    portsIn(node, groupId).some((port) =>
      guestsAmong(node, plugsOf(node, port)).some(
        (guest) => this.has(guest) && guest.filter?.groupIds.includes(groupId),
      ),
    ),
  );

  all(node: Node): Guest[] {
    return node.cloud.networks.flatMap((network) => this.on(node, network)).sort(byDeviceName);
  }
}

export const SECURED = new GuestSet(({ port }) => port.port_security_enabled);
export const FILTERED = new GuestSet(({ filter }) => filter !== undefined);
export const FILTERED_IN_FLOWS = new GuestSet(({ filter, linuxBridge }) => filter !== undefined && !linuxBridge);
export const BRIDGED = new GuestSet(({ linuxBridge }) => linuxBridge !== undefined);

/** A number that stands for a group in flows and in the names of chains. */
export const groupNumber = (node: Node, groupId: string): number =>
  node.allocator.number({ name: "security-group", min: 1, max: 2 ** 24 }, groupId) as number;
