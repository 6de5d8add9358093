import {
  deliver,
  type FlowsObject,
  flow,
  flows,
  type Network,
  NORMAL,
  type Node,
  opt,
  ownerOf,
  POP_VLAN,
  pushVlan,
  setVlan,
} from "nucleon/internal";
import { hasFlowRouting, Int, Phys, type PhysicalBridge } from "../br/index.ts";

/** Swaps a flat or VLAN network's local tag for the one on the wire, and back. */
export function physicalFlows(node: Node, network: Network, { name, intPort, phyPort }: PhysicalBridge): FlowsObject[] {
  const owner = ownerOf("networks", network);
  const local = node.localVlan(network);
  const wire = network["provider:segmentation_id"];
  const passesDvr = node.option(opt.distributedRouting) && !hasFlowRouting(node);
  return [
    flows(node.integrationBridge, owner, [
      flow(Int.CLASSIFY, 3, { inPort: intPort, vlan: wire ?? "none" }, [
        wire === null ? pushVlan(local) : setVlan(local),
        ...deliver(local),
      ]),
    ]),
    flows(name, owner, [
      flow(passesDvr ? Phys.LOCAL_VLAN_TRANSLATION : Phys.CLASSIFY, 4, { inPort: phyPort, vlan: local }, [
        wire === null ? POP_VLAN : setVlan(wire),
        NORMAL,
      ]),
    ]),
  ];
}
