import { anyAddress, contains, hostCidr } from "../addresses/ip.ts";
import { opt } from "../config/core-options.ts";
import { veth, withoutIpv6 } from "../ip-lib/objects.ts";
import type { Node } from "../model/node.ts";
import { ownerOf } from "../model/registry.ts";
import type { Network, Port } from "../model/resources.ts";
import { DEAD_VLAN, type FlowsObject, flows, type SwitchPortObject } from "../ovs-lib/objects.ts";
import type { HostObject } from "./objects.ts";
import { admitPort, reachPort, shutPort } from "./stages.ts";

/** Neutron's name for a port's device: a prefix such as `qr-`, and the start of its id. */
export const deviceName = (prefix: string, id: string): string => `${prefix}${id}`.slice(0, 14);

export const isUp = (port: Port, network: Network): boolean => port.admin_state_up && network.admin_state_up;

/** The VLAN tag and `other_config` of a port of br-int. The keys are those by which Neutron's agent finds its VLANs again. */
export function membership(node: Node, port: Port): Pick<SwitchPortObject, "tag" | "otherConfig"> {
  const network = node.get("networks", port.network_id);
  const vlan = node.localVlan(network);
  const segment = network["provider:segmentation_id"];
  return {
    tag: isUp(port, network) ? vlan : DEAD_VLAN,
    otherConfig: {
      net_uuid: network.id,
      network_type: network["provider:network_type"],
      physical_network: network["provider:physical_network"] ?? "None",
      ...(segment === null ? {} : { segmentation_id: String(segment) }),
      tag: String(vlan),
    },
  };
}

/** The flow by which a port's packets enter br-int, or are dropped while it is down. */
export function ingressFlow(node: Node, port: Port, name: string): FlowsObject {
  const network = node.get("networks", port.network_id);
  return flows(node.integrationBridge, ownerOf("ports", port), [
    isUp(port, network) ? admitPort(name, node.localVlan(network)) : shutPort(name),
  ]);
}

export interface Plug {
  netns: string;
  name: string;
  port: Port;
  /** A bridge other than br-int, on which the port has no tag. */
  bridge?: string;
}

/**
 * Joins a namespace to the switch, with the port's MAC and MTU. A new plug is a veth with the same name at both ends:
 * it is quick to make, and survives a restart of the switch. An internal port that is already there and works, stays.
 */
export function* plug(node: Node, { netns, name, port, bridge }: Plug): Iterable<HostObject> {
  const network = node.get("networks", port.network_id);
  const { mtu } = network;
  const found = node.facts.switch.ports.get(name);
  // Adopt an internal port unless its device is on the host: a restarted userspace switch makes it anew there, and the one inside is dead.
  const adopted =
    found?.type === "internal" &&
    found.ofport !== undefined &&
    !node.facts.host.links.has(name) &&
    node.facts.namespaces.has(netns);
  // Where Neutron's own agent runs the switch, it finds the port by its id and gives it its tag.
  const isSwitchedHere = !bridge && node.runs("ovs");
  const inside = { netns, name, mac: port.mac_address, mtu };
  if (adopted) yield { kind: "link", type: "existing", ...inside };
  else {
    yield* veth(
      { name, mtu, arp: false, promiscuous: true },
      { ...inside, softwareChecksums: node.datapathType !== "system" },
    );
    yield* withoutIpv6(name);
  }
  yield {
    kind: "switch-port",
    bridge: bridge ?? node.option(opt.integrationBridge),
    name,
    ownership: "ours",
    type: adopted ? "internal" : "",
    externalIds: { "iface-id": port.id, "iface-status": "active", "attached-mac": port.mac_address },
    ...(isSwitchedHere ? membership(node, port) : {}),
  };
  if (!isSwitchedHere) return;
  yield ingressFlow(node, port, name);
  // An HA router's port gets its frames only on the active host, which the ha plugin's flows find.
  if (isUp(port, network) && !node.haRouterOf(port))
    yield flows(node.integrationBridge, ownerOf("ports", port), [
      reachPort(name, node.localVlan(network), port.mac_address),
    ]);
}

/** A plug with the port's addresses on it. `announce` is how many gratuitous ARPs tell of a new one. */
export function* attach(node: Node, where: Plug, announce = 0): Iterable<HostObject> {
  yield* plug(node, where);
  for (const cidr of node.cidrsOf(where.port))
    yield { kind: "address", netns: where.netns, device: where.name, cidr, announce };
}

/** For each IP version, the default route through the gateway of the port's first subnet that has one. */
export function* defaultRoutes(
  node: Node,
  netns: string,
  device: string,
  port: Port,
  subnets = port.fixed_ips.map(({ subnet_id }) => node.get("subnets", subnet_id)),
): Iterable<HostObject> {
  const isElsewhere = (ip: string | null): boolean =>
    ip !== null && !port.fixed_ips.some(({ ip_address }) => ip_address === ip);
  for (const family of [4, 6] as const) {
    const subnet = subnets.find(({ ip_version, gateway_ip }) => ip_version === family && isElsewhere(gateway_ip));
    const gateway = subnet?.gateway_ip;
    if (!gateway) continue;
    if (!contains(subnet.cidr, gateway) && !contains("fe80::/10", gateway))
      yield { kind: "route", netns, destination: hostCidr(gateway), device };
    yield { kind: "route", netns, destination: anyAddress(family), via: [gateway], device };
  }
}
