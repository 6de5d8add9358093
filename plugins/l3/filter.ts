// What a router's namespace refuses to forward. Rules are spelled as `iptables-save` prints them.
import {
  chains,
  contains,
  fixedAddressesOf,
  type HostObject,
  labelOf,
  type Node,
  type Port,
  type Router,
  type RuleSetId,
  Wrap,
} from "nucleon/internal";
import { scopeOfPort } from "../address-scopes/index.ts";
import { type AssociatedFloatingIp, otherFloatingIps } from "./floating-ips.ts";
import { isInExternalScope, shareScope } from "./scopes.ts";

/** A router's port, as a link of the namespace. */
export interface RouterLink {
  device: string;
  port: Port;
}

export const DROP_NEW = "-m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP";

/** The chain of the `filter` table that drops what would cross from one address scope to another. */
export const SCOPE_CHAIN = "scope";

/** Drops new connections from outside that no DNAT rule took. Any external host could otherwise route a tenant subnet to the gateway. */
function behindSnat(node: Node, router: Router, gateway: RouterLink, interfaces: readonly RouterLink[]) {
  const { device } = gateway;
  const isShut = (port: Port): boolean => !isInExternalScope(node, router, port);
  const shut = interfaces.filter(({ port }) => isShut(port));
  const exits = shut.length === interfaces.length ? [""] : [gateway, ...shut].map((to) => `-o ${to.device} `);
  return {
    FORWARD: exits.map((exit) => `-i ${device} ${exit}${DROP_NEW}`),
    INPUT: node
      .where("ports", "device_id", router.id)
      .flatMap((own) => (own !== gateway.port && isShut(own) ? fixedAddressesOf(own, 4) : []))
      .map((ip) => `-d ${ip}/32 -i ${device} ${DROP_NEW}`),
  };
}

/** Keeps the namespace's own services off an address. The reset also tells a client that its connection was ended. */
export const rejectUntranslated = (set: RuleSetId, ip: string): HostObject[] =>
  chains(set, 4, "filter", {
    INPUT: [
      `-d ${ip}/32 -p tcp -j REJECT --reject-with tcp-reset`,
      `-d ${ip}/32 ! -p icmp -j REJECT --reject-with icmp-port-unreachable`,
    ],
  });

/** A router's link to its external network. */
interface ExternalLink extends RouterLink {
  /** Whether all IPv4 may leave by it, since SNAT follows. */
  hasSnat: boolean;
  /** Those that this namespace translates. */
  floatingIps: readonly AssociatedFloatingIp[];
  /** The router's floating IPs on the guests' own nodes. Calls of them get SNAT in any case. */
  elsewhere?: readonly string[];
}

/** Lets a guest out by its floating IP, from any scope. Neutron also lets it call the router's subnets in the external one. */
function* floatingIpExemptions(
  node: Node,
  interfaces: readonly RouterLink[],
  external: ExternalLink,
): Iterable<string> {
  const isExternal = ({ port }: RouterLink): boolean => shareScope(node, port, external.port, 4);
  if (!external.hasSnat) for (const ip of external.elsewhere ?? []) yield `-d ${ip}/32 -o ${external.device} -j RETURN`;
  for (const { fixed_ip_address: ip } of external.floatingIps) {
    const home = interfaces.find(({ port }) => node.cidrsOf(port).some((cidr) => contains(cidr, ip)));
    if (!home || isExternal(home)) continue;
    if (!external.hasSnat) yield `-s ${ip}/32 -i ${home.device} -o ${external.device} -j RETURN`;
    for (const { device } of node.underNeutron ? interfaces.filter(isExternal) : []) {
      yield `-s ${ip}/32 -i ${home.device} -o ${device} -j RETURN`;
      yield `-d ${ip}/32 -i ${device} -m conntrack --ctstate RELATED,ESTABLISHED --ctdir REPLY -j RETURN`;
    }
  }
}

/** Drops what crosses between address scopes without NAT, in open connections too. */
export function* scopeFilter(
  node: Node,
  set: RuleSetId,
  interfaces: readonly RouterLink[],
  external?: ExternalLink,
): Iterable<HostObject> {
  const links = external ? [...interfaces, external] : interfaces;
  for (const family of [4, 6] as const) {
    const isGuarded = (link: RouterLink): boolean =>
      link === external ? family === 6 || !external.hasSnat : fixedAddressesOf(link.port, family).length > 0;
    const scopes = Map.groupBy(links, ({ port }) => scopeOfPort(node, port, family));
    const drops = [...scopes.values()].flatMap((members) =>
      links
        .filter((to) => !members.includes(to) && isGuarded(to))
        .flatMap((to) => members.map((from) => `-i ${from.device} -o ${to.device} -j DROP`)),
    );
    if (drops.length === 0) continue;
    const exempt = family === 4 && external ? floatingIpExemptions(node, interfaces, external) : [];
    yield* chains(set, family, "filter", {
      FORWARD: [`-m conntrack ! --ctstate SNAT,DNAT -j $${SCOPE_CHAIN}`],
      [SCOPE_CHAIN]: [...exempt, ...drops],
    });
  }
}

/** The filter of the namespace that has a router's gateway. */
export function* forwardingFilter(
  node: Node,
  router: Router,
  netns: string,
  interfaces: readonly RouterLink[],
  gateway: RouterLink | undefined,
  floatingIps: readonly AssociatedFloatingIp[],
): Iterable<HostObject> {
  const set = { netns, wrap: Wrap.L3, owner: labelOf("routers", router) };
  const hasSnat = router.external_gateway_info?.enable_snat === true;
  const elsewhere = otherFloatingIps(node, router, floatingIps);
  yield* scopeFilter(node, set, interfaces, gateway && { ...gateway, hasSnat, floatingIps, elsewhere });
  // Not under Neutron, which lets such connections in, and whose clouds may rely on that.
  if (gateway && hasSnat && !node.underNeutron)
    yield* chains(set, 4, "filter", behindSnat(node, router, gateway, interfaces));
}
