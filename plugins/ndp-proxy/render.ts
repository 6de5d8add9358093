// The namespace that has a router's gateway answers for the published addresses, and lets in packets for no others.
import {
  chains,
  derived,
  familyOf,
  type HostObject,
  labelOf,
  type Node,
  networkOf,
  type Port,
  part,
  type Router,
  type RuleSetId,
  sysctls,
  Wrap,
} from "nucleon/internal";
import { scopeOfPort } from "../address-scopes/index.ts";
import {
  gatewayDevice,
  gatewayNamespaces,
  gatewayPortOf,
  inEachNamespace,
  type NamespaceInstance,
} from "../l3/index.ts";

/** The IPv6 subnets that share the external network's address scope. The outside reaches no others anyway. */
const exposedSubnetsOf = (node: Node, router: Router, gateway: Port): string[] =>
  node
    .interfacesOf(router)
    .filter((port) => scopeOfPort(node, port, 6) === scopeOfPort(node, gateway, 6))
    .flatMap((port) => node.cidrsOf(port).filter((cidr) => familyOf(cidr) === 6))
    .map(networkOf);

/** It tracks no connections, as in Neutron: an address that is not published gets no replies either. */
const onlyPublished = (set: RuleSetId, device: string, subnets: string[], published: string[]): HostObject[] =>
  chains(set, 6, "filter", {
    FORWARD: subnets.map((cidr) => `-d ${cidr} -i ${device} -j $NDP`),
    NDP: [...published.map((ip) => `-d ${ip}/128 -j RETURN`), "-j DROP"],
  });

function* answering(set: RuleSetId, router: Router, device: string, published: string[]): Iterable<HostObject> {
  const { netns } = set;
  yield* sysctls(netns, {
    [`net/ipv6/conf/${device}/proxy_ndp`]: 1,
    // The kernel would otherwise forward a neighbour's unicast solicitation, and not answer it.
    "net/ipv6/conf/all/proxy_ndp": 1,
    // Only a link that forwards answers. Neutron's agent turns that off on a standby.
    [`net/ipv6/conf/${device}/forwarding`]: 1,
    // By default an answer waits up to 0.8 s for the address's own, which cannot come.
    [`net/ipv6/neigh/${device}/proxy_delay`]: 0,
  });
  for (const ip of published) yield { kind: "neighbour", netns, device, ip };
  // A standby has the entries too, ready for a failover. It has no address, so the kernel would answer from loopback's.
  if (router.ha) yield* chains(set, 6, "filter", { OUTPUT: [`-s ::1/128 -o ${device} -j DROP`] });
}

const proxiesIn = inEachNamespace(function* (node: Node, { router, netns }: NamespaceInstance) {
  const owner = labelOf("routers", router);
  const published = node.where("ndp_proxies", "router_id", router.id).map(({ ip_address }) => ip_address);
  if (!router.enable_ndp_proxy) {
    if (published.length > 0) node.warn(`the NDP proxies of ${owner} do nothing until it has enable_ndp_proxy`);
    return;
  }
  const gateway = gatewayPortOf(node, router);
  if (!gateway) return;
  const set = { netns, owner, wrap: Wrap.L3 };
  const device = gatewayDevice(gateway);
  yield* onlyPublished(set, device, exposedSubnetsOf(node, router, gateway), published);
  yield* answering(set, router, device, published);
});

const isInUse = derived(
  ({ cloud }: Node) => cloud.ndp_proxies.length > 0 || cloud.routers.some(({ enable_ndp_proxy }) => enable_ndp_proxy),
);

export const renderProxies = part(function* (node: Node) {
  if (isInUse(node)) yield* proxiesIn(node, gatewayNamespaces(node));
});
