// Rules are spelled as `iptables-save` prints them.
import {
  chains,
  familyOf,
  fixedAddressesOf,
  type HostObject,
  type Node,
  type Port,
  type Router,
  type RuleSetId,
  sysctls,
} from "nucleon/internal";
import type { AssociatedFloatingIp } from "./floating-ips.ts";
import { gatewayPortOf } from "./instances.ts";
import { routerOptions } from "./options.ts";

/** Makes conntrack accept out-of-window TCP segments. They would otherwise skip NAT, and draw a reset. */
export const liberalTracking = (netns: string): HostObject[] =>
  sysctls(netns, { "net/netfilter/nf_conntrack_tcp_be_liberal": 1 });

/** One-to-one translation. The connections end when the floating IP goes, or moves to another fixed address. */
export function* floatingIpNat(
  set: RuleSetId,
  { floating_ip_address: outer, fixed_ip_address: inner }: AssociatedFloatingIp,
  onlyFromDevice?: string,
): Iterable<HostObject> {
  const inbound = [`-d ${outer}/32 ${onlyFromDevice ? `-i ${onlyFromDevice} ` : ""}-j DNAT --to-destination ${inner}`];
  yield* chains(set, 4, "nat", {
    PREROUTING: inbound,
    OUTPUT: onlyFromDevice ? [] : inbound,
    "float-snat": [`-s ${inner}/32 -j SNAT --to-source ${outer}`],
  });
  yield {
    kind: "connections",
    netns: set.netns,
    id: `${outer} to ${inner}`,
    filters: [
      { family: 4, destination: outer },
      { family: 4, replyDestination: outer },
    ],
    // Flush the untranslated entries of clients that tried before the rule existed.
    displaces: [{ family: 4, destination: outer, replySource: outer }],
  };
}

const FROM_OUTSIDE = "0x2/0xffff";
const IN_EXTERNAL_SCOPE = "0x80000000/0x80000000";

const snatTo = (node: Node, address: string): string =>
  `-j SNAT --to-source ${address}${node.option(routerOptions.randomPorts) ? " --random-fully" : ""}`;

/**
 * SNAT and hairpin NAT. Yield it before any DNAT rule: it marks packets from outside, and a DNAT rule ends the chain.
 * `untranslated` are the devices in the external network's address scope. They count, and not a source, which may be forged.
 * `elsewhere` are the router's floating IPs that the guests' own nodes translate.
 */
export function* gatewayNat(
  node: Node,
  set: RuleSetId,
  device: string,
  port: Port,
  enableSnat: boolean,
  untranslated: readonly string[],
  elsewhere: readonly string[],
): Iterable<HostObject> {
  const address = port.fixed_ips.find(({ ip_address }) => familyOf(ip_address) === 4)?.ip_address;
  yield* chains(set, 4, "nat", {
    PREROUTING: [
      `-i ${device} -j MARK --set-xmark ${FROM_OUTSIDE}`,
      ...untranslated.map((inner) => `-i ${inner} -j MARK --set-xmark ${IN_EXTERNAL_SCOPE}`),
    ],
    // Between the router's own subnets, guests see each other's real addresses.
    POSTROUTING: [`! -o ${device} -m conntrack ! --ctstate DNAT -j ACCEPT`],
  });
  if (address === undefined) return;
  const asGateway = snatTo(node, address);
  // Hairpin: SNAT what a VM sends to a floating IP, so that the reply passes the router and not straight across the subnet.
  const hairpin = `-m mark ! --mark ${FROM_OUTSIDE} -m conntrack --ctstate DNAT ${asGateway}`;
  const isAllTranslated = enableSnat && untranslated.length === 0;
  const viaExternal = isAllTranslated ? [] : elsewhere.map((ip) => `-d ${ip}/32 -o ${device} ${asGateway}`);
  const exempt = isAllTranslated ? [] : [`-o ${device} -m mark --mark ${IN_EXTERNAL_SCOPE} -j ACCEPT`];
  const outbound = enableSnat ? [...exempt, `-o ${device} ${asGateway}`] : [];
  yield* chains(set, 4, "nat", { snat: [...viaExternal, ...outbound, hairpin] });
  if (enableSnat)
    yield {
      kind: "connections",
      netns: set.netns,
      id: `SNAT as ${address}`,
      filters: [{ family: 4, replyDestination: address }],
    };
}

/** Conntrack keeps a connection's lack of NAT. So those of a subnet end when it leaves the external network's scope. */
export const untranslatedConnections = (netns: string, cidr: string): HostObject => ({
  kind: "connections",
  netns,
  id: `${cidr} without NAT`,
  filters: [
    { family: 4, source: cidr, replyDestination: cidr },
    { family: 4, destination: cidr, replySource: cidr },
  ],
});

/**
 * Hairpin NAT for the subnets that have a direct way out. Their calls of the router's floating IPs come back in by
 * `device` with the guest's own address, and a reply to that would not pass this namespace.
 */
export function* returningHairpin(
  node: Node,
  router: Router,
  set: RuleSetId,
  device: string,
  subnets: readonly string[],
): Iterable<HostObject> {
  const gateway = gatewayPortOf(node, router);
  const [address] = gateway ? fixedAddressesOf(gateway, 4) : [];
  if (!address || subnets.length === 0) return;
  // A strict reverse path check would refuse a source that belongs to another link.
  yield* sysctls(set.netns, { [`net/ipv4/conf/${device}/rp_filter`]: 2 });
  yield* chains(set, 4, "nat", {
    snat: subnets.map((cidr) => `-s ${cidr} -m conntrack --ctstate DNAT ${snatTo(node, address)}`),
  });
}
