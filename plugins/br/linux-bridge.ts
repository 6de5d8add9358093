// Some DPDK switches have no patch ports. There br-int reaches a physical bridge through the kernel.
import { type HostObject, type Node, opt, withoutIpv6 } from "nucleon";
import type { PhysicalBridge } from "./layout.ts";
import { bridgeOptions } from "./options.ts";

const LINUX_BRIDGE = "br_dpdk_linux";

export function* throughLinuxBridge(node: Node, { name, intPort, phyPort }: PhysicalBridge): Iterable<HostObject> {
  yield { kind: "link", type: "bridge", name: LINUX_BRIDGE, arp: false };
  yield* [LINUX_BRIDGE, intPort, phyPort].flatMap(withoutIpv6);
  for (const [bridge, port] of [
    [node.integrationBridge, intPort],
    [name, phyPort],
  ] as const) {
    const columns = { mtu_request: node.option(bridgeOptions.vethMtu) };
    yield { kind: "switch-port", bridge, name: port, tenure: "ours", type: "internal", columns };
    yield { kind: "link", type: "existing", name: port, master: LINUX_BRIDGE, arp: false };
  }
}

export function checkLinuxBridge(node: Node): void {
  if (!node.option(bridgeOptions.useLinuxBridge)) return;
  const refuse = (message: string, hint: string): void =>
    node.refuseOption(bridgeOptions.useLinuxBridge, `use_dpdk_linux_bridge ${message}`, hint);
  if (node.option(bridgeOptions.useVeth)) refuse("contradicts use_veth_interconnection", "Turn one of the two off.");
  if ((node.option(opt.datapathType) ?? "system") === "system")
    refuse("needs a userspace datapath_type", "Set ovs.datapath_type=netdev, or use patch ports.");
  if (node.option(opt.bridgeMappings).size > 1)
    refuse(
      `serves one physical network, but bridge_mappings has more, which ${LINUX_BRIDGE} would join`,
      "Use patch ports or veths.",
    );
}
