import { hostCidr, isUp, labelOf, linkLocalOf, type Node, networkOf, type Port, unique } from "nucleon/internal";
import { type PluggedPort, pluggedPorts } from "../net/index.ts";
import type { SecurityGroup } from "./resources.ts";
import { mixedGroupFaults } from "./rules.ts";

/** A source MAC that a guest may use, with the source addresses allowed for it. */
export interface AllowedSource {
  mac: string;
  cidrs: string[];
}

/** A port's security groups, and whether they are stateful. */
export interface Filter {
  groups: SecurityGroup[];
  stateful: boolean;
}

/** A plugged port that is up. */
export interface Guest extends PluggedPort {
  label: string;
  ofport: number;
  vlan: number;
  allowedSources: AllowedSource[];
  /** Absent when the port has no security groups to enforce. */
  filter?: Filter;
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

const groupsOf = (node: Node, port: Port): SecurityGroup[] =>
  (port.security_groups ?? []).flatMap((id) => node.lookup("security_groups", id) ?? []);

/** Refuses a port with both stateful and stateless groups. It runs on the node, to cover Neutron's ports too. */
export function refuseMixedGroups(node: Node): void {
  for (const port of node.cloud.ports)
    for (const { path, message, hint } of mixedGroupFaults(groupsOf(node, port)))
      node.refuse("ports", port, path, message, hint);
}

/** A port's filter. One with both stateful and stateless groups fails closed. */
export function filterOf(node: Node, port: Port): Filter | undefined {
  if (!port.port_security_enabled || port.security_groups === undefined) return undefined;
  const groups = groupsOf(node, port);
  return mixedGroupFaults(groups).length > 0
    ? { groups: [], stateful: true }
    : { groups, stateful: groups[0]?.stateful ?? true };
}

export const guestsOf = (node: Node): Guest[] =>
  pluggedPorts(node).flatMap((plugged) => {
    const { port, network, device } = plugged;
    if (device.ofport === undefined || !isUp(port, network)) return [];
    return {
      ...plugged,
      label: labelOf("ports", port),
      ofport: device.ofport,
      vlan: node.localVlan(network),
      allowedSources: allowedSourcesOf(port),
      filter: filterOf(node, port),
    };
  });

export const groupsUsedBy = (guests: readonly Guest[]): SecurityGroup[] =>
  unique(guests.flatMap(({ filter }) => filter?.groups ?? []));

/** A number that stands for a group in flows and in the names of chains. */
export const groupNumber = (node: Node, group: SecurityGroup): number =>
  node.allocator.number({ name: "security-group", min: 1, max: 2 ** 24 }, group.id) as number;
