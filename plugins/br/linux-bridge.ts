// Joins br-int to a physical bridge through a Linux bridge, for DPDK switches that have no patch ports.
import { type HostObject, type Node, opt, withoutIpv6 } from "nucleon/internal";
import { interconnectMtu, type PhysicalBridge } from "./layout.ts";
import { bridgeOptions } from "./options.ts";

const LINUX_BRIDGE = "br_dpdk_linux";

const refuse = (node: Node, message: string, hint: string): void =>
  node.refuseOption(bridgeOptions.useLinuxBridge, `use_dpdk_linux_bridge ${message}`, hint);

export function* throughLinuxBridge(node: Node, physical: PhysicalBridge): Iterable<HostObject> {
  const { name, intPort, phyPort } = physical;
  // Checked here, since `checkLinuxBridge` runs before the datapath of an existing br-int is known.
  if (node.datapathType === "system")
    refuse(node, "needs a userspace datapath_type", "Set ovs.datapath_type=netdev, or use patch ports.");
  yield { kind: "link", type: "bridge", name: LINUX_BRIDGE, arp: false };
  yield* [LINUX_BRIDGE, intPort, phyPort].flatMap(withoutIpv6);
  for (const [bridge, port] of [
    [node.integrationBridge, intPort],
    [name, phyPort],
  ] as const) {
    const columns = { mtu_request: interconnectMtu(node, physical) };
    yield { kind: "switch-port", bridge, name: port, ownership: "ours", type: "internal", columns };
    yield { kind: "link", type: "existing", name: port, master: LINUX_BRIDGE, arp: false };
  }
}

export function checkLinuxBridge(node: Node): void {
  if (!node.option(bridgeOptions.useLinuxBridge)) return;
  if (node.option(bridgeOptions.useVeth))
    refuse(node, "contradicts use_veth_interconnection", "Turn one of the two off.");
  if (node.option(opt.bridgeMappings).size > 1)
    refuse(
      node,
      `serves one physical network, but bridge_mappings has more, which ${LINUX_BRIDGE} would join`,
      "Use patch ports or veths.",
    );
}
