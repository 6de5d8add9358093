import {
  type BridgeObject,
  digest,
  flow,
  flows,
  type HostObject,
  NORMAL,
  type Node,
  opt,
  part,
  patchPair,
  veth,
  withoutIpv6,
  withoutUndefined,
} from "nucleon/internal";
import { BASE, baseFlows } from "./base-flows.ts";
import { interconnectMtu, layoutOf, type PhysicalBridge } from "./layout.ts";
import { checkLinuxBridge, throughLinuxBridge } from "./linux-bridge.ts";
import { bridgeOptions } from "./options.ts";
import { Phys } from "./tables.ts";
import { inheritedMac, uplinks } from "./uplinks.ts";

const PINNED_ID = "other_config:datapath-id";

/** Pins a unique datapath id. By default OVS derives it from a port's MAC, which two bridges on one NIC would share. */
function datapathId(node: Node, name: string): string {
  const { bridges } = node.facts.switch;
  const pinned = bridges.get(name)?.fields[PINNED_ID];
  const isShared = [...bridges.values()].some((other) => other.name !== name && other.fields[PINNED_ID] === pinned);
  return pinned && !isShared ? String(pinned) : digest(`${node.name}/${name}`).slice(0, 16);
}

/** Whether it is a vendor's DPDK switch, which uses its OpenFlow tables only with `fwd_mode=openflow`. */
const isVendorDatapath = (node: Node): boolean =>
  node.datapathType !== "system" && [...node.facts.switchCommands].some((command) => command.startsWith("dpif-dpdk/"));

/** A bridge with the node's datapath and controller. */
export const bridge = (node: Node, name: string): BridgeObject => ({
  kind: "bridge",
  name,
  datapathType: node.datapathType,
  controller: node.option(bridgeOptions.controller),
  otherConfig: {
    "datapath-id": datapathId(node, name),
    "mac-table-size": String(node.option(bridgeOptions.macTableSize)),
    ...withoutUndefined({ hwaddr: inheritedMac(node, name) }),
    ...(isVendorDatapath(node) && { fwd_mode: "openflow" }),
  },
  // Under a server, clear the bridge at start, as Neutron's agent does: the flows found there are that agent's.
  exclusive: node.context.starting && (node.model.serverDriven || node.option(bridgeOptions.dropFlowsOnStart)),
});

const interconnection = part(function* (node, physical: PhysicalBridge): Iterable<HostObject> {
  const { name, intPort, phyPort } = physical;
  if (node.option(bridgeOptions.useLinuxBridge)) return yield* throughLinuxBridge(node, physical);
  if (!node.option(bridgeOptions.useVeth)) return yield* patchPair(node.integrationBridge, intPort, name, phyPort);
  const end = { mtu: interconnectMtu(node, physical), arp: false };
  yield* veth({ name: intPort, ...end }, { name: phyPort, ...end });
  yield* [intPort, phyPort].flatMap(withoutIpv6);
  yield { kind: "switch-port", bridge: node.integrationBridge, name: intPort, ownership: "ours", type: "" };
  yield { kind: "switch-port", bridge: name, name: phyPort, ownership: "ours", type: "" };
});

export const renderBridges = part(function* (node) {
  const { integration, tunnel, physical } = layoutOf(node);
  yield bridge(node, integration);
  if (tunnel) {
    yield bridge(node, tunnel.name);
    yield* patchPair(integration, tunnel.patchTun, tunnel.name, tunnel.patchInt);
  }
  for (const one of physical) {
    yield bridge(node, one.name);
    yield* interconnection(node, one);
  }
  const external = node.option(opt.externalBridge);
  if (external && !physical.some(({ name }) => name === external)) {
    yield bridge(node, external);
    yield flows(external, BASE, [flow(Phys.CLASSIFY, 0, {}, [NORMAL])]);
  }
  yield* uplinks(node);
  if (node.option(bridgeOptions.pipeline) === "standard") yield* baseFlows(node);
});

export function checkBridges(node: Node): void {
  const { integration, tunnel, physical } = layoutOf(node);
  checkLinuxBridge(node);
  if (tunnel && !node.option(opt.localIp))
    node.refuseOption(
      opt.tunnelTypes,
      "tunnel_types needs local_ip, which is not set",
      "Give this node's tunnel endpoint: --local-ip, or local_ip in hosts.",
    );
  if (tunnel?.name === integration)
    node.refuseOption(
      opt.tunnelBridge,
      `${integration} is also the integration_bridge`,
      "Give each bridge its own name.",
    );
  const physicalNames = [
    ...physical.map(({ name }) => [opt.bridgeMappings, name] as const),
    [opt.externalBridge, node.option(opt.externalBridge)] as const,
  ];
  for (const [option, name] of physicalNames)
    if (name && (name === integration || name === tunnel?.name))
      node.refuseOption(
        option,
        `${name} is the integration or the tunnel bridge`,
        "Give the physical network a bridge of its own, such as br-ex.",
      );
  const ofBridges = [
    [opt.uplinks, node.option(opt.uplinks), "an uplink"],
    [opt.bondModes, node.option(opt.bondModes), "a bond mode"],
  ] as const;
  for (const [option, bridges, what] of ofBridges)
    for (const name of bridges.keys())
      if (!physicalNames.some(([, known]) => known === name))
        node.refuseOption(
          option,
          `${name} has ${what}, but is not in bridge_mappings`,
          `Map a physical network to it: bridge_mappings = physnet1:${name}`,
        );
}
