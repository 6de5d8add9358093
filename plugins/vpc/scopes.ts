// Address scopes on br-router: nothing is routed from one to another, and the external network's has a direct way.
import {
  contains,
  DROP,
  type Flow,
  flow,
  type Match,
  type Node,
  pushVlan,
  resubmit,
  setField,
  setRegister,
} from "nucleon/internal";
import { floatingIpsOf, leadsIn, serviceFloatingIpsOf, shareScope, snatTargetsOf } from "../l3/index.ts";
import { checkThen, NO_ERRORS, UNCHECKED } from "./faults.ts";
import { cloneArpToGateway, leaveByUplink } from "./floating-ips.ts";
import { FAMILIES, FIELDS, nextHopIsSnat } from "./hops.ts";
import type { DirectWay, FlowRouter } from "./routers.ts";
import { ARRIVAL, ROUTER_REGISTER, RouterTable as Table } from "./tables.ts";

/** In V2_FIP, below the floating IPs: a guest that has one leaves by it. */
const Priority = { DIRECT: 10, VIA_SNAT: 11 } as const;

/** After routing, the tag is the next network's. A packet that was translated, or is the router's own, has no ARRIVAL. */
function* betweenScopes(node: Node, { number, interfaces, direct }: FlowRouter): Iterable<Flow> {
  for (const family of FAMILIES)
    for (const from of direct ? [...interfaces, direct.uplink] : interfaces)
      for (const to of interfaces.filter(({ port }) => !shareScope(node, from.port, port, family))) {
        const match = { protocol: FIELDS[family].protocol, [ROUTER_REGISTER]: number, [ARRIVAL]: from.vlan };
        yield flow(Table.CHECK, 40, { ...match, vlan: to.vlan }, DROP);
      }
}

function* directFlows(node: Node, { router, number }: FlowRouter, direct: DirectWay): Iterable<Flow> {
  const { uplink, address, gateway, subnets } = direct;
  const ofRouter: Match = { protocol: "ip", [ROUTER_REGISTER]: number };
  const leave = leaveByUplink(uplink, gateway);
  for (const { iface, ip, cidr } of subnets) {
    const outbound: Match = { ...ofRouter, vlan: iface.vlan, ipSrc: cidr };
    yield flow(Table.V2_FIP, 31, { ...outbound, ...UNCHECKED }, checkThen(Table.V2_FIP, uplink.network));
    yield flow(Table.V2_FIP, Priority.DIRECT, outbound, [resubmit(Table.METER_OUT), ...leave]);
    // What the router itself says to the outside.
    yield flow(Table.V2_FIP, Priority.DIRECT, { ...ofRouter, vlan: uplink.vlan, [ARRIVAL]: 0, ipSrc: ip }, leave);
    yield flow(Table.ICMP_ERROR, 4, { ...ofRouter, [ARRIVAL]: uplink.vlan, ipSrc: cidr }, [
      setField("ip_src", ip),
      pushVlan(uplink.vlan),
      NO_ERRORS,
      resubmit(Table.V2_ROUTING),
    ]);

    if (!leadsIn(node, router, iface.port, cidr)) continue;
    yield flow(Table.V2_FG_INGRESS, 10, { protocol: "ip", vlan: uplink.vlan, ipDst: cidr }, [
      setRegister(ROUTER_REGISTER, number),
      setRegister(ARRIVAL, uplink.vlan),
      resubmit(Table.METER_IN),
      resubmit(Table.V2_ROUTING),
    ]);
    if (gateway) yield cloneArpToGateway(iface, cidr, uplink, address, gateway);
  }

  // What the SNAT namespace must see: replies that it translates, and calls of the router's own floating IPs.
  const viaSnat = (match: Match): Flow =>
    flow(Table.V2_FIP, Priority.VIA_SNAT, { ...ofRouter, ...match }, [nextHopIsSnat(4), resubmit(Table.V2_FG)]);
  for (const ipSrc of snatTargetsOf(node, router))
    if (subnets.some(({ cidr }) => contains(cidr, ipSrc))) yield viaSnat({ ipSrc });
  for (const fip of [...floatingIpsOf(node, router), ...serviceFloatingIpsOf(node, router)])
    yield viaSnat({ ipDst: fip.floating_ip_address });
}

export function* scopeFlows(node: Node, one: FlowRouter): Iterable<Flow> {
  yield* betweenScopes(node, one);
  if (one.direct) yield* directFlows(node, one, one.direct);
}
