import type { Node } from "nucleon/internal";
import { vpcOptions } from "./options.ts";

/** A NAT gateway outside the cloud. Frames for its MAC go to it by VXLAN. */
export interface NatGateway {
  mac: string;
  ip: string;
  /** The destinations that br-router sends there. */
  serves: readonly string[];
}

/** The two NAT gateways: always without `enable_vpc_v2`, and with it only under `enable_inat_enat`. */
export function natGateways(node: Node): NatGateway[] {
  const { inatEnat, inatMac, inatIp, relayCidrs, enatMac, enatIp, endpointCidrs } = vpcOptions;
  if (node.option(vpcOptions.v2) && !node.option(inatEnat)) return [];
  return [
    { mac: node.option(inatMac), ip: node.option(inatIp), serves: node.option(relayCidrs) },
    { mac: node.option(enatMac), ip: node.option(enatIp), serves: node.option(endpointCidrs) },
  ];
}

/** The tunnel endpoint of the L2 gateway, which extends VXLAN networks to hosts outside the cloud. */
export const l2GatewayOf = (node: Node): string | undefined =>
  node.option(vpcOptions.v2) ? node.option(vpcOptions.l2GatewayIp) : undefined;
