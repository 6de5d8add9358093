// What br-router holds that belongs to no router.
import {
  type Action,
  action,
  DECREMENT_TTL,
  DROP,
  type Family,
  type Flow,
  flow,
  ipToNumber,
  load,
  type Match,
  MULTICAST,
  move,
  type Node,
  type Option,
  output,
  prefixOf,
  resubmit,
  setEthDst,
  setField,
  setRegister,
} from "nucleon/internal";
import { ADVERTISEMENT, dropDadProbes, SOLICITATION } from "./discovery.ts";
import { checkThen, faultStages, NO_ERRORS, reject, UNCHECKED } from "./faults.ts";
import { natGateways } from "./gateways.ts";
import { FAMILIES, FIELDS, nextHopIsSnat, protocolOf } from "./hops.ts";
import { laterFragmentStages } from "./later-fragments.ts";
import { vpcOptions } from "./options.ts";
import {
  FALLBACK_HOP,
  FALLBACK_HOP_FIELD,
  Fault,
  FORGET_IN_PORT,
  NEXT_HOP,
  NEXT_HOP_FIELD,
  NO_MAC,
  RESPONDER_MAC,
  ROUTER_INT,
  SNOOPED,
  RouterTable as Table,
} from "./tables.ts";

/** The next hop that a vendor's switch resolves for IPv6. */
const IPV6_NEXT_HOP = "169.254.0.1";
/** Never routed, as source or destination: link-local, multicast, loopback and unspecified. */
const UNROUTABLE_V6 = ["fe80::/10", "ff00::/8", "::/127"];
/** The next hop of a packet for one of the router's own addresses. */
export const SELF = 0xffffffff;

/** br-router before it has any router. */
export function* routerBaseFlows(node: Node): Iterable<Flow> {
  const toEach = (option: Option<string[]>, table: number, priority: number, actions = DROP): Flow[] =>
    node.option(option).map((ipDst) => flow(table, priority, { protocol: protocolOf(ipDst), ipDst }, actions));

  for (const ethDst of [RESPONDER_MAC, MULTICAST])
    yield flow(Table.V2_PRIMARY, 2, { inPort: ROUTER_INT, ethDst }, [FORGET_IN_PORT, resubmit(Table.V2_GW_INGRESS)]);
  yield flow(Table.V2_GW_EGRESS, 10, { ethSrc: RESPONDER_MAC }, DROP);

  yield* toEach(vpcOptions.systemCidrs, Table.V2_ROUTING, 25000);
  yield* toEach(vpcOptions.systemCidrsV6, Table.V2_ROUTING, 25000);
  yield* toEach(vpcOptions.relayCidrs, Table.V2_ROUTING, 15070, [resubmit(Table.V2_FIP)]);
  yield* toEach(vpcOptions.endpointCidrs, Table.V2_ROUTING, 15030, [resubmit(Table.V2_FIP)]);
  yield* toEach(vpcOptions.podCidrs, Table.V2_ROUTING, 15020);
  yield flow(Table.V2_ROUTING, 0, {}, [resubmit(Table.V2_DEFAULT_ROUTING)]);

  yield* toEach(vpcOptions.tenantCidrs, Table.V2_FG, 4);
  yield* toEach(vpcOptions.tenantCidrsV6, Table.V2_FG, 4);
  for (const { mac } of natGateways(node))
    yield flow(Table.V2_FG, 3, { protocol: "ip", vlan: "any", ethDst: mac }, [output(ROUTER_INT)]);
  yield flow(Table.V2_FG, 2, { protocol: "ipv6" }, [
    load(ipToNumber(IPV6_NEXT_HOP), NEXT_HOP_FIELD),
    resubmit(Table.V2_ARP),
  ]);

  for (let table: number = Table.V2_PRIMARY; table <= Table.V2_EGRESS; table++)
    if (table !== Table.V2_ROUTING) yield flow(table, 0, {}, DROP);
}

export const ECHO_REQUEST: Record<Family, Match> = {
  4: { protocol: "icmp", icmpType: 8 },
  6: { protocol: "icmp6", icmpType: 128 },
};

export const echoReply = (family: Family, ttl: number): Action[] => [
  action(`push:${FIELDS[family].source}`),
  move(FIELDS[family].destination, FIELDS[family].source),
  action(`pop:${FIELDS[family].destination}`),
  family === 4 ? setField("icmp_type", 0) : setField("icmpv6_type", 129),
  setField("nw_ttl", ttl),
];

/** Answers a ping of the router's address. The reply starts with TTL 65, since it is then routed like any packet. */
const answerPing = (family: Family): Flow =>
  flow(Table.V2_GW_INGRESS, 10, { ...ECHO_REQUEST[family], [NEXT_HOP]: SELF }, [
    ...echoReply(family, 65),
    setRegister(NEXT_HOP, 0),
    NO_ERRORS,
    resubmit(Table.V2_ROUTING),
  ]);

/**
 * Resolves the next hop's MAC. V2_VIP is a subroutine, since a learned flow cannot resubmit; an unset MAC means a miss.
 */
function* nextHopStages(): Iterable<Flow> {
  for (const { protocol } of Object.values(FIELDS)) {
    yield flow(Table.V2_ARP, 1, { protocol }, [setEthDst(NO_MAC), resubmit(Table.V2_VIP), resubmit(Table.V2_EGRESS)]);
    yield flow(Table.V2_EGRESS, 1, { protocol }, [DECREMENT_TTL, output(ROUTER_INT)]);
  }
  yield flow(Table.V2_EGRESS, 3, { ethDst: NO_MAC, [FALLBACK_HOP]: 0 }, reject(Fault.HOST_UNREACHABLE));
  yield flow(Table.V2_EGRESS, 2, { ethDst: NO_MAC }, [
    move(FALLBACK_HOP_FIELD, NEXT_HOP_FIELD),
    setRegister(FALLBACK_HOP, 0),
    resubmit(Table.V2_ARP),
  ]);
}

/** The flows between the tables, which all routers share. */
export function* routerStages(node: Node): Iterable<Flow> {
  const fromInt = { inPort: ROUTER_INT };
  for (const family of FAMILIES) {
    const { protocol } = FIELDS[family];
    yield flow(Table.V2_PRIMARY, 1, { protocol, ...fromInt }, [FORGET_IN_PORT, resubmit(Table.V2_GW_EGRESS)]);
    yield answerPing(family);
    // Without a floating IP, the next hop is the SNAT namespace's port on the ingress network.
    yield flow(Table.V2_FIP, 1, { protocol }, [nextHopIsSnat(family), resubmit(Table.V2_FG)]);
  }
  for (const protocol of ["tcp", "udp", "tcp6", "udp6"] as const)
    yield flow(Table.V2_GW_INGRESS, 5, { protocol, [NEXT_HOP]: SELF }, reject(Fault.FOR_ROUTER));
  for (const { protocol } of Object.values(FIELDS))
    yield flow(Table.V2_GW_INGRESS, 15, { protocol, [NEXT_HOP]: SELF, fragment: "yes" }, reject(Fault.FOR_ROUTER));
  // Check only the TTL here. The SNAT namespace checks the external network's MTU.
  yield flow(Table.V2_FIP, 30, UNCHECKED, checkThen(Table.V2_FIP));
  for (const cidr of UNROUTABLE_V6)
    for (const end of ["ipSrc", "ipDst"]) yield flow(Table.V2_GW_EGRESS, 6, { protocol: "ipv6", [end]: cidr }, DROP);

  yield flow(Table.V2_PRIMARY, 1, { protocol: "arp", ...fromInt }, [FORGET_IN_PORT, resubmit(Table.V2_GW_INGRESS)]);
  for (const kind of [{ protocol: "arp" } as const, SOLICITATION, ADVERTISEMENT])
    yield flow(Table.V2_GW_INGRESS, 20, { ...kind, [SNOOPED]: 0 }, [
      resubmit(Table.LEARN_NEIGHBOUR),
      resubmit(Table.ASK_GATEWAY),
      setRegister(SNOOPED, 1),
      resubmit(Table.V2_GW_INGRESS),
    ]);
  yield dropDadProbes();

  for (const { mac, serves } of natGateways(node))
    for (const ipDst of serves)
      yield flow(Table.V2_FIP, 100 + prefixOf(ipDst), { protocol: "ip", ipDst }, [
        setEthDst(mac),
        resubmit(Table.V2_FG),
      ]);
  yield flow(Table.V2_FG, 1, { protocol: "ip" }, [resubmit(Table.V2_ARP)]);
  yield* nextHopStages();
  yield* faultStages();
  yield* laterFragmentStages(node);
}
