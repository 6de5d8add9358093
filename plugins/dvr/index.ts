import type { Feature, HostObject, Node } from "nucleon/internal";
import { bridgeOptions, hasFlowRouting } from "../br/index.ts";
import { isDistributing } from "../l3/index.ts";
import { baseFlows } from "./base-flows.ts";
import { checkOptions } from "./checks.ts";
import { Flows } from "./commands/flows.ts";
import { FIP_PREFIX } from "./floating.ts";
import { interfaceFlows } from "./interface-flows.ts";
import { peerMacsOption } from "./macs.ts";
import { renderRouters } from "./routers.ts";

export { fipNamespaceName, foreignRouters, localFloatingIpsOf } from "./floating.ts";
export { dvrMacOf, peerMacsOf, peerMacsOption } from "./macs.ts";
export { networkPathOf } from "./network-path.ts";

export const commands = { "dvr:flows": Flows };

function* renderFlows(node: Node): Iterable<HostObject> {
  if (!isDistributing(node) || hasFlowRouting(node)) return;
  if (node.option(bridgeOptions.pipeline) === "standard") yield* baseFlows(node);
  yield* interfaceFlows(node);
}

// Two features, as Neutron has two agents: either may be left to Neutron.
export const features: Feature[] = [
  { name: "dvr", agent: "ovs", options: [peerMacsOption], check: checkOptions, render: renderFlows },
  { name: "dvr-routers", agent: "l3", needs: () => ({ sharedNamespaces: FIP_PREFIX }), render: renderRouters },
];
