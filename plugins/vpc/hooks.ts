import { DEAD_VLAN, type HookHandler, isTunnelType, l3HostHook, localVlanHook } from "nucleon/internal";
import { bridgeOptions, flowRoutingHook } from "../br/index.ts";
import { hasIpv6, routesByFlows } from "../l3/index.ts";
import { vpcOptions } from "./options.ts";

export const hooks: HookHandler[] = [
  flowRoutingHook.handle((node) => node.option(vpcOptions.v2)),

  // An IPv6 router needs a namespace there for radvd, since flows cannot send router advertisements.
  l3HostHook.handle((node, router) => routesByFlows(node, router) && node.interfacesOf(router).some(hasIpv6)),

  // Tunnel networks get the local VLANs below split_vlan, and all others the rest.
  localVlanHook.handle((node, network) => {
    if (node.option(bridgeOptions.pipeline) !== "vpc") return undefined;
    const split = node.option(vpcOptions.splitVlan);
    return isTunnelType(network["provider:network_type"])
      ? { min: 1, max: split - 1 }
      : { min: split, max: DEAD_VLAN - 1 };
  }),
];
