// What address scopes mean for a router's ports. Ports of no scope count as being in one more scope.
import {
  type Family,
  familyOf,
  fixedAddressesOf,
  Hook,
  isRouterInterface,
  type Node,
  networkOf,
  type Port,
  type Router,
} from "nucleon/internal";
import { scopeOfPort } from "../address-scopes/index.ts";
import { floatingIpsOf, placeOfFloatingIp } from "./floating-ips.ts";
import { gatewayPortOf, instancesOf } from "./instances.ts";

export const shareScope = (node: Node, a: Port, b: Port, family: Family): boolean =>
  scopeOfPort(node, a, family) === scopeOfPort(node, b, family);

/** Whether a router's port is in the IPv4 scope of its external network, and so needs no NAT. "None" does not count. */
export function isInExternalScope(node: Node, router: Router, port: Port): boolean {
  const gateway = gatewayPortOf(node, router);
  return gateway !== undefined && scopeOfPort(node, gateway, 4) !== undefined && shareScope(node, port, gateway, 4);
}

/** The IPv4 subnets of such a port. */
export const untranslatedSubnetsOf = (node: Node, router: Router, port: Port): string[] =>
  isInExternalScope(node, router, port)
    ? node.cidrsOf(port).flatMap((cidr) => (familyOf(cidr) === 4 ? networkOf(cidr) : []))
    : [];

/** The addresses that a feature DNATs to in a router's SNAT namespace. */
export const snatTargetsHook = new Hook<[Router], string[]>();

/** The guests' addresses whose replies only the SNAT namespace can translate, and that so take no direct way out. */
export const snatTargetsOf = (node: Node, router: Router): ReadonlySet<string> =>
  new Set([
    ...floatingIpsOf(node, router).flatMap((fip) =>
      placeOfFloatingIp(node, fip) === "snat" ? fip.fixed_ip_address : [],
    ),
    ...snatTargetsHook.ask(node, router).flat(),
  ]);

/**
 * Whether this interface takes its subnet's packets in from the external network. Several distributed routers of this
 * node may offer that: then it is the one that the guests use as their gateway, or else the first by id.
 */
export function leadsIn(node: Node, router: Router, port: Port, cidr: string): boolean {
  const subnet = node.subnetsOf(port.network_id).find((one) => one.cidr === cidr);
  const external = router.external_gateway_info?.network_id;
  const offers = node.portsOn(port.network_id).filter((one) => {
    const other = isRouterInterface(one) ? node.lookup("routers", one.device_id) : undefined;
    return (
      other?.distributed &&
      other.external_gateway_info?.network_id === external &&
      one.fixed_ips.some(({ subnet_id }) => subnet_id === subnet?.id) &&
      instancesOf(node, other).length > 0
    );
  });
  const gateway = offers.find((one) => fixedAddressesOf(one, 4).includes(subnet?.gateway_ip ?? ""));
  return port.id === (gateway?.id ?? offers.map(({ id }) => id).sort()[0]);
}
