// One router on br-router: its interfaces, and its routing table.
import {
  type Action,
  action,
  answerArp,
  contains,
  type Flow,
  flow,
  type Match,
  type Node,
  output,
  prefixOf,
  resubmit,
  setEthSrc,
  setRegister,
  setVlan,
} from "nucleon";
import { SELF } from "./router-base.ts";
import { type FlowRouter, homeOf, ipv4SubnetsOf, type Leg } from "./routers.ts";
import {
  asNumber,
  NEXT_HOP,
  NEXT_HOP_IS_DESTINATION,
  PATH,
  PATH_FIELD,
  RESPONDER_MAC,
  ROUTER_INT,
  ROUTER_REGISTER,
  SNAT_HOP,
  RouterTable as Table,
} from "./tables.ts";

/**
 * A route's priority is one of these plus its prefix length. The base flows for the cloud's own ranges lie between the
 * two, so a router's subnets win over them, and its extra routes do not.
 */
const Priority = { BEYOND_SUBNETS: 10000, WITHIN_SUBNET: 20000, OWN_ADDRESS: 24000 } as const;

const leaveBy = ({ port, vlan }: Leg): Action[] => [setEthSrc(port.mac_address), setVlan(vlan), resubmit(Table.V2_ARP)];

const destinedTo = ({ number }: FlowRouter, ipDst: string): Match => ({
  protocol: "ip",
  [ROUTER_REGISTER]: number,
  vlan: "any",
  ipDst,
});

function* legFlows(router: FlowRouter, leg: Leg, answersEveryone: boolean): Iterable<Flow> {
  const { vlan, snatHop } = leg;
  const mac = leg.port.mac_address;
  yield flow(Table.V2_GW_EGRESS, 5, { protocol: "ip", vlan, ethDst: mac }, [
    setRegister(ROUTER_REGISTER, router.number),
    setRegister(SNAT_HOP, snatHop ? asNumber(snatHop) : 0),
    setEthSrc(mac),
    resubmit(Table.V2_ROUTING),
  ]);

  // Local ports' questions come to the responder's MAC. A broadcast reaches every copy of the router, and needs one answer.
  const ethDst = answersEveryone ? undefined : RESPONDER_MAC;
  for (const { ip, subnet } of leg.addresses) {
    yield flow(
      Table.V2_GW_INGRESS,
      10,
      { protocol: "arp", vlan, ethDst, arpOp: 1, arpTargetIp: ip },
      answerArp(ip, mac, output(ROUTER_INT)),
    );
    yield flow(Table.V2_ROUTING, Priority.OWN_ADDRESS, destinedTo(router, ip), [
      setRegister(NEXT_HOP, SELF),
      resubmit(Table.V2_GW_INGRESS),
    ]);
    yield flow(Table.V2_ROUTING, Priority.WITHIN_SUBNET + prefixOf(subnet.cidr), destinedTo(router, subnet.cidr), [
      NEXT_HOP_IS_DESTINATION,
      ...leaveBy(leg),
    ]);
  }
}

const legWith = ({ legs }: FlowRouter, address: string): Leg | undefined =>
  legs.find(({ addresses }) => addresses.some(({ subnet }) => contains(subnet.cidr, address)));

function* extraRoutes(node: Node, one: FlowRouter): Iterable<Flow> {
  const { routes, external_gateway_info: gateway } = one.router;
  if (routes.length === 0) return;
  const external = gateway ? ipv4SubnetsOf(node, gateway.network_id) : [];
  const outward = [resubmit(Table.V2_FIP)];
  // Without extra routes, the default route covers these.
  for (const { cidr } of external)
    yield flow(Table.V2_ROUTING, Priority.BEYOND_SUBNETS + prefixOf(cidr), destinedTo(one, cidr), outward);

  for (const [destination, group] of Map.groupBy(routes, (route) => route.destination)) {
    const paths = group.flatMap(({ nexthop }) => {
      const leg = legWith(one, nexthop);
      const onward = leg ? leaveBy(leg) : external.some(({ cidr }) => contains(cidr, nexthop)) && outward;
      return onward ? [[setRegister(NEXT_HOP, asNumber(nexthop)), ...onward]] : [];
    });
    const priority =
      (legWith(one, destination) ? Priority.WITHIN_SUBNET : Priority.BEYOND_SUBNETS) + prefixOf(destination);
    const match = destinedTo(one, destination);
    const [first, second] = paths;
    if (first && !second) yield flow(Table.V2_ROUTING, priority, match, first);
    if (!second) continue;
    const choose = action(`multipath(symmetric_l3,0,hrw,${paths.length},0,${PATH_FIELD})`);
    yield flow(Table.V2_ROUTING, priority, match, [choose, resubmit(Table.MULTIPATH)]);
    for (const [index, path] of paths.entries())
      yield flow(Table.MULTIPATH, priority, { ...match, [PATH]: index }, path);
  }
}

export function* routerFlows(node: Node, one: FlowRouter): Iterable<Flow> {
  const isHome = homeOf(node, one.router) === node.name;
  for (const leg of one.legs) yield* legFlows(one, leg, isHome);
  yield* extraRoutes(node, one);
  if (one.router.external_gateway_info)
    yield flow(Table.V2_DEFAULT_ROUTING, 1, { protocol: "ip", [ROUTER_REGISTER]: one.number }, [
      resubmit(Table.V2_FIP),
    ]);
}
