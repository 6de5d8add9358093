// The direct way of IPv4 subnets in the external network's address scope: by the node's own `fip-` namespace, without NAT.
import { chains, type HostObject, type Node, type Router, type RuleSetId, unique } from "nucleon/internal";
import {
  type AssociatedFloatingIp,
  interfaceDevice,
  leadsIn,
  returningHairpin,
  untranslatedSubnetsOf,
} from "../l3/index.ts";
import { DIRECT_PRIORITY } from "./snat.ts";

/** The veth from the router's namespace to `fip-`, and the routing table that leads into it. */
export interface WayOut {
  inner: { netns: string; name: string; ip: string };
  outer: { netns: string; name: string };
  table: number;
}

/** `floatingIps` are those that this namespace translates. */
export function* directSubnets(
  node: Node,
  router: Router,
  set: RuleSetId,
  { inner, outer, table }: WayOut,
  floatingIps: readonly AssociatedFloatingIp[],
): Iterable<HostObject> {
  const { netns } = inner;
  const subnets = node
    .interfacesOf(router)
    .flatMap((port) => untranslatedSubnetsOf(node, router, port).map((cidr) => ({ port, cidr })));
  if (subnets.length === 0) return;

  for (const { port, cidr } of subnets) {
    yield { kind: "rule", netns, family: 4, priority: DIRECT_PRIORITY, from: cidr, table };
    if (leadsIn(node, router, port, cidr))
      yield { kind: "route", netns: outer.netns, destination: cidr, via: [inner.ip], device: outer.name };
  }

  if (floatingIps.length === 0) return;
  // A call of one of them is translated at once. After a turn in `fip-`, conntrack would know it already, without NAT.
  yield* chains(set, 4, "nat", {
    PREROUTING: unique(subnets.map(({ port }) => `-i ${interfaceDevice(port)} -j $hairpin`)),
    hairpin: floatingIps.map(
      (fip) => `-d ${fip.floating_ip_address}/32 -j DNAT --to-destination ${fip.fixed_ip_address}`,
    ),
  });
  yield* returningHairpin(
    node,
    router,
    set,
    inner.name,
    subnets.map(({ cidr }) => cidr),
  );
}
