// Rules are spelled as `iptables-save` prints them.
import { chains, familyOf, type HostObject, type Port, type RuleSetId, sysctls } from "nucleon/internal";
import type { AssociatedFloatingIp } from "./floating-ips.ts";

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

/**
 * SNAT and hairpin NAT. Yield it before any DNAT rule: it marks packets from outside, and a DNAT rule ends the chain.
 * `elsewhere` are the router's floating IPs that the guests' own nodes translate.
 */
export function* gatewayNat(
  set: RuleSetId,
  device: string,
  port: Port,
  enableSnat: boolean,
  untranslated: readonly string[],
  elsewhere: readonly string[],
): Iterable<HostObject> {
  const address = port.fixed_ips.find(({ ip_address }) => familyOf(ip_address) === 4)?.ip_address;
  yield* chains(set, 4, "nat", {
    PREROUTING: [`-i ${device} -j MARK --set-xmark ${FROM_OUTSIDE}`],
    // Between the router's own subnets, guests see each other's real addresses.
    POSTROUTING: [`! -o ${device} -m conntrack ! --ctstate DNAT -j ACCEPT`],
  });
  if (address === undefined) return;
  const asGateway = `-j SNAT --to-source ${address} --random-fully`;
  // Hairpin: SNAT what a VM sends to a floating IP, so that the reply passes the router and not straight across the subnet.
  const hairpin = `-m mark ! --mark ${FROM_OUTSIDE} -m conntrack --ctstate DNAT ${asGateway}`;
  const isAllTranslated = enableSnat && untranslated.length === 0;
  const viaExternal = isAllTranslated ? [] : elsewhere.map((ip) => `-d ${ip}/32 -o ${device} ${asGateway}`);
  const exempt = untranslated.map((cidr) => `-s ${cidr} -o ${device} -j ACCEPT`);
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
