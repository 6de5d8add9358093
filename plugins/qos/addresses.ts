// The floating IPs and gateway addresses that have a policy, by the port on the external network that they pass.
import { DeviceOwner, type FloatingIp, fixedAddressesOf, labelOf, type Node, type Port } from "nucleon/internal";
import {
  floatingDevice,
  gatewayDevice,
  type NamespaceInstance,
  placeOfFloatingIp,
  routerNamespaces,
} from "../l3/index.ts";
import { warnOfSmallBursts } from "./policies.ts";
import type { QosPolicy } from "./resources.ts";
import { purposeOf } from "./rules.ts";

export interface LimitedAddress {
  ip: string;
  policy: QosPolicy;
}

const limitedByNetwork = (fip: FloatingIp): string | never[] => (fip.qos_policy_id ? fip.floating_network_id : []);

/** Where a floating IP is translated: with its router's gateway, on its guest's node, or nowhere. */
export function placeOf(node: Node, fip: FloatingIp): ReturnType<typeof placeOfFloatingIp> | undefined {
  const router = node.lookup("routers", fip.router_id);
  return router && (router.distributed ? placeOfFloatingIp(node, fip) : "snat");
}

function floatingIpsBehind(node: Node, port: Port): FloatingIp[] {
  if (port.device_owner === DeviceOwner.FIP_GATEWAY)
    return node
      .indexed("floatingips", limitedByNetwork, port.network_id)
      .filter((fip) => placeOf(node, fip) === "here");
  return node.where("floatingips", "router_id", port.device_id).filter((fip) => placeOf(node, fip) === "snat");
}

/** The namespaces in which a router meets its external network. */
export const externalNamespaces = (node: Node): readonly NamespaceInstance[] =>
  routerNamespaces(node, "central", "snat", "local");

export const externalDeviceOf = ({ router, role }: NamespaceInstance, gateway: Port): string =>
  role === "local" ? floatingDevice(router) : gatewayDevice(gateway);

/** The limited addresses behind a gateway port of this node. */
export const limitedAddressesOf = (node: Node, port: Port): LimitedAddress[] =>
  limitedAddresses(node, port, floatingIpsBehind(node, port));

/** Those of these addresses that have a policy. As in Neutron, a gateway's IPv6 address is not limited. */
export function limitedAddresses(
  node: Node,
  gateway: Port | undefined,
  floatingIps: readonly FloatingIp[],
): LimitedAddress[] {
  const ofGateway = node.lookup("routers", gateway?.device_id)?.qos_policy_id;
  const addresses = [
    ...(gateway ? fixedAddressesOf(gateway, 4).map((ip) => ({ ip, id: ofGateway, network: gateway.network_id })) : []),
    ...floatingIps.map((fip) => ({
      ip: fip.floating_ip_address,
      id: fip.qos_policy_id,
      network: fip.floating_network_id,
    })),
  ];
  return addresses.flatMap(({ ip, id, network }) => {
    const policy = node.lookup("qos_policies", id);
    if (!policy) return [];
    warnOfSmallBursts(node, policy, network);
    for (const rule of policy.rules)
      if (rule.type !== "bandwidth_limit")
        node.warn(
          `the ${purposeOf(rule)} of ${labelOf("qos_policies", policy)} has no effect on a floating IP or a gateway, which takes only bandwidth limits`,
        );
    return { ip, policy };
  });
}
