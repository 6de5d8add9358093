// What a router's namespace refuses to forward. Rules are spelled as `iptables-save` prints them.
import {
  chains,
  type Family,
  familyOf,
  fixedAddressesOf,
  type HostObject,
  labelOf,
  type Node,
  networkOf,
  type Port,
  type Router,
  type RuleSetId,
  Wrap,
} from "nucleon/internal";

/** A router's port, as a link of the namespace. */
export interface RouterLink {
  device: string;
  port: Port;
}

export const DROP_NEW = "-m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP";

/** Ports of no address scope count as one scope. */
const shareScope = (a: RouterLink, b: RouterLink, family: Family): boolean =>
  a.port.address_scopes?.[family] === b.port.address_scopes?.[family];

/** Drops new untranslated connections between address scopes. `translated` is the link by which SNAT leaves. */
function betweenScopes(links: readonly RouterLink[], family: Family, translated?: RouterLink): string[] {
  const routed = links.filter(({ port }) => fixedAddressesOf(port, family).length > 0);
  return routed.flatMap((from) =>
    routed
      .filter((to) => to !== translated && !shareScope(from, to, family))
      .map((to) => `-i ${from.device} -o ${to.device} ${DROP_NEW}`),
  );
}

/** Drops new connections from outside that no DNAT rule took. Any external host could otherwise route a tenant subnet to the gateway. */
const behindSnat = (node: Node, router: Router, { device, port }: RouterLink) => ({
  FORWARD: [`-i ${device} ${DROP_NEW}`],
  INPUT: node
    .where("ports", "device_id", router.id)
    .flatMap((own) => (own === port ? [] : fixedAddressesOf(own, 4)))
    .map((ip) => `-d ${ip}/32 -i ${device} ${DROP_NEW}`),
});

/** Keeps the namespace's own services off an address. The reset also tells a client that its connection was ended. */
export const rejectUntranslated = (set: RuleSetId, ip: string): HostObject[] =>
  chains(set, 4, "filter", {
    INPUT: [
      `-d ${ip}/32 -p tcp -j REJECT --reject-with tcp-reset`,
      `-d ${ip}/32 ! -p icmp -j REJECT --reject-with icmp-port-unreachable`,
    ],
  });

/** The subnets that need no SNAT, since the external network is in their address scope. */
export const subnetsInScope = (node: Node, interfaces: readonly RouterLink[], gateway: RouterLink): string[] =>
  interfaces
    .filter((link) => gateway.port.address_scopes?.[4] !== undefined && shareScope(link, gateway, 4))
    .flatMap(({ port }) => node.cidrsOf(port).filter((cidr) => familyOf(cidr) === 4))
    .map(networkOf);

export function* forwardingFilter(
  node: Node,
  router: Router,
  netns: string,
  interfaces: readonly RouterLink[],
  gateway?: RouterLink,
): Iterable<HostObject> {
  const set = { netns, wrap: Wrap.L3, owner: labelOf("routers", router) };
  const translated = router.external_gateway_info?.enable_snat ? gateway : undefined;
  // Not under Neutron, which lets such connections in, and whose clouds may rely on that.
  if (translated && !node.underNeutron) yield* chains(set, 4, "filter", behindSnat(node, router, translated));
  for (const family of [4, 6] as const) {
    const rules = betweenScopes(
      [...interfaces, ...(gateway ? [gateway] : [])],
      family,
      family === 4 ? translated : undefined,
    );
    if (rules.length > 0) yield* chains(set, family, "filter", { FORWARD: rules });
  }
}
