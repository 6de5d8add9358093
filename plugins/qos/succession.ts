// What Neutron's agents leave of their QoS. It would go on limiting after its policy has changed.
import { type Node, opt, part } from "nucleon/internal";
import { gatewayPortOf, inEachNamespace, type NamespaceInstance } from "../l3/index.ts";
import { externalDeviceOf, externalNamespaces } from "./addresses.ts";

const runsAny = (node: Node, ...extensions: string[]): boolean =>
  node.underNeutron && node.option(opt.extensions).some((name) => extensions.includes(name));

/** Without the extension, a VIF's policing is its hypervisor's and not Neutron's. */
export const switchLeftovers = part(function* (node) {
  if (runsAny(node, "qos")) yield { kind: "neutron-qos", bridge: node.integrationBridge };
});

const policersIn = inEachNamespace(function* (node: Node, instance: NamespaceInstance) {
  const gateway = gatewayPortOf(node, instance.router);
  if (gateway) yield { kind: "neutron-tc", netns: instance.netns, device: externalDeviceOf(instance, gateway) };
});

export const routerLeftovers = part(function* (node) {
  if (runsAny(node, "fip_qos", "gateway_ip_qos")) yield* policersIn(node, externalNamespaces(node));
});
