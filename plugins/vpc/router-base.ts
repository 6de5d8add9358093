// What br-router holds that belongs to no router.
import {
  action,
  DECREMENT_TTL,
  DROP,
  type Flow,
  familyOf,
  flow,
  ipToNumber,
  load,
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
} from "nucleon";
import { natGateways } from "./appliances.ts";
import { vpcOptions } from "./options.ts";
import {
  FALLBACK_HOP,
  FALLBACK_HOP_FIELD,
  FORGET_IN_PORT,
  NEXT_HOP,
  NEXT_HOP_FIELD,
  RESPONDER_MAC,
  ROUTER_INT,
  SNAT_HOP_FIELD,
  RouterTable as Table,
} from "./tables.ts";

/** The next hop that a vendor's switch resolves for IPv6. */
const IPV6_NEXT_HOP = "169.254.0.1";
const ECHO_REQUEST = 8;
const NO_MAC = "00:00:00:00:00:00";
/** 1 once an ARP packet has been learned from. */
const HEARD = "reg5";
/** The next hop of a packet for one of the router's own addresses. */
export const SELF = 0xffffffff;

/** br-router before it has any router. */
export function* routerBaseFlows(node: Node): Iterable<Flow> {
  const toEach = (option: Option<string[]>, table: number, priority: number, actions = DROP): Flow[] =>
    node
      .option(option)
      .map((ipDst) => flow(table, priority, { protocol: familyOf(ipDst) === 4 ? "ip" : "ipv6", ipDst }, actions));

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

/** The reply is routed like any packet, and so loses one from its TTL on the way out. */
const answerPing = (): Flow =>
  flow(Table.V2_GW_INGRESS, 10, { protocol: "icmp", [NEXT_HOP]: SELF, icmpType: ECHO_REQUEST }, [
    action("push:NXM_OF_IP_SRC[]"),
    move("NXM_OF_IP_DST[]", "NXM_OF_IP_SRC[]"),
    action("pop:NXM_OF_IP_DST[]"),
    setField("icmp_type", 0),
    setField("nw_ttl", 65),
    setRegister(NEXT_HOP, 0),
    resubmit(Table.V2_ROUTING),
  ]);

/** A learned flow can set a MAC but not go on to another table, so V2_VIP is a subroutine, and no MAC means a miss. */
function* nextHopStages(): Iterable<Flow> {
  const ip = { protocol: "ip" } as const;
  yield flow(Table.V2_ARP, 1, ip, [setEthDst(NO_MAC), resubmit(Table.V2_VIP), resubmit(Table.V2_EGRESS)]);
  yield flow(Table.V2_EGRESS, 3, { ethDst: NO_MAC, [FALLBACK_HOP]: 0 }, DROP);
  yield flow(Table.V2_EGRESS, 2, { ethDst: NO_MAC }, [
    move(FALLBACK_HOP_FIELD, NEXT_HOP_FIELD),
    setRegister(FALLBACK_HOP, 0),
    resubmit(Table.V2_ARP),
  ]);
  yield flow(Table.V2_EGRESS, 1, ip, [DECREMENT_TTL, output(ROUTER_INT)]);
}

/** The way from table to table, which all routers share. */
export function* routerStages(node: Node): Iterable<Flow> {
  const fromInt = { inPort: ROUTER_INT };
  yield flow(Table.V2_PRIMARY, 1, { protocol: "ip", ...fromInt }, [FORGET_IN_PORT, resubmit(Table.V2_GW_EGRESS)]);
  yield flow(Table.V2_PRIMARY, 1, { protocol: "arp", ...fromInt }, [FORGET_IN_PORT, resubmit(Table.V2_GW_INGRESS)]);
  yield flow(Table.V2_GW_INGRESS, 20, { protocol: "arp", [HEARD]: 0 }, [
    resubmit(Table.LEARN_NEIGHBOUR),
    resubmit(Table.ASK_GATEWAY),
    setRegister(HEARD, 1),
    resubmit(Table.V2_GW_INGRESS),
  ]);
  yield answerPing();

  for (const { mac, serves } of natGateways(node))
    for (const ipDst of serves)
      yield flow(Table.V2_FIP, 100 + prefixOf(ipDst), { protocol: "ip", ipDst }, [
        setEthDst(mac),
        resubmit(Table.V2_FG),
      ]);
  // Without a floating IP, the way out is the SNAT namespace, on the network that the packet came from.
  yield flow(Table.V2_FIP, 1, { protocol: "ip" }, [move(SNAT_HOP_FIELD, NEXT_HOP_FIELD), resubmit(Table.V2_FG)]);
  yield flow(Table.V2_FG, 1, { protocol: "ip" }, [resubmit(Table.V2_ARP)]);
  yield* nextHopStages();
}
