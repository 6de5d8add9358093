// Minimum bandwidth: a queue for the port on each uplink of its physical network.
import {
  bondNameOf,
  derived,
  labelOf,
  type Network,
  type Node,
  opt,
  ownershipOf,
  type Port,
  type PortState,
  type QueueObject,
  type ShapedPort,
} from "nucleon/internal";
import { MOST_UPLINK_KBPS, qosOptions } from "./options.ts";
import type { QosPolicy, QosRule } from "./resources.ts";
import { purposeOf, ruleOf } from "./rules.ts";

/** Queue 0 has all other traffic. A NIC's u32 classifier holds 4095 filters. */
const QUEUES = { name: "queue", min: 1, max: 4000 };

/** Linux NICs and bonds that someone else put on a bridge. */
const foreignNicsByBridge = (port: PortState): string | never[] =>
  port.type === "" && port.portId === undefined && ownershipOf(port) !== "created" ? port.bridge : [];

const uplinksOf = derived((node: Node, bridge: string): ShapedPort[] => {
  const own = node.option(opt.uplinks).get(bridge) ?? [];
  const isLinux = (nic: string): boolean => !node.facts.switch.ports.get(nic)?.type;
  const ports =
    own.length > 0
      ? [{ name: own.length > 1 ? bondNameOf(bridge) : (own[0] as string), members: own.filter(isLinux) }]
      : node.devices(foreignNicsByBridge, bridge);
  const kbps = node.option(qosOptions.uplinkRates).get(bridge) ?? MOST_UPLINK_KBPS;
  return ports
    .filter(({ members }) => members.length > 0)
    .map(({ name, members }) => ({ name, nics: members, kbps, needsFilters: node.datapathType !== "system" }));
});

/** The uplinks that can keep a guarantee on this network, or why there is none. */
function shapedPortsFor(node: Node, network: Network): ShapedPort[] | string {
  const bridge = node.option(opt.bridgeMappings).get(network["provider:physical_network"] ?? "");
  if (!bridge) return "it is not a flat or VLAN network";
  if (uplinksOf(node, bridge).length === 0) return `${bridge} has no Linux NIC as its uplink`;
  // That datapath's socket fills before the NIC does, so no queue would ever form.
  if (node.datapathType !== "system" && !node.option(qosOptions.uplinkRates).has(bridge))
    return `on the userspace datapath, ovs.uplink_rates must give the rate of ${bridge}`;
  return uplinksOf(node, bridge);
}

const isForPlacement = (rule: QosRule): boolean =>
  rule.type === "minimum_packet_rate" || (rule.type === "minimum_bandwidth" && rule.direction === "ingress");

/** The queues of a port's guarantee, all with one id. It names each guarantee that nothing here keeps. */
export function queuesOf(node: Node, port: Port, macs: readonly string[], policy: QosPolicy): QueueObject[] {
  const network = node.get("networks", port.network_id);
  const name = (rule: QosRule): string => `the ${purposeOf(rule)} of ${labelOf("qos_policies", policy)}`;
  for (const rule of node.underNeutron ? [] : policy.rules.filter(isForPlacement))
    node.warn(`${name(rule)} is not enforced: only Placement acts on it, when it chooses a guest's host`);

  const rule = ruleOf(policy.rules, "minimum_bandwidth", "egress");
  if (!rule?.min_kbps) return [];
  const unkept = (reason: string): never[] => {
    node.warn(`${name(rule)} is not enforced on ${labelOf("networks", network)}: ${reason}`);
    return [];
  };
  const uplinks = shapedPortsFor(node, network);
  if (typeof uplinks === "string") return unkept(uplinks);
  const id = node.allocator.number(QUEUES, port.id);
  if (id === undefined) return unkept(`this node already has ${QUEUES.max} ports with one`);
  const vlan = network["provider:segmentation_id"];
  return uplinks.map((uplink) => ({ kind: "queue", uplink, id, kbps: rule.min_kbps, macs, vlan }));
}
