// IPv6 neighbour discovery. Flows cannot send router or neighbour advertisements, since the kernel's datapath cannot
// write their flags and options. So a router has one namespace, on its home host, that advertises for all its instances
// and routes nothing.
import {
  type Action,
  action,
  DROP,
  type Flow,
  familyOf,
  flow,
  labelOf,
  linkLocalOf,
  type Match,
  MULTICAST,
  move,
  NETWORK_REGISTER,
  type Node,
  output,
  POP_VLAN,
  part,
  pushVlan,
  resubmit,
  Stage,
  setEthDst,
  setEthSrc,
  setField,
} from "nucleon/internal";
import type { Layout } from "../br/index.ts";
import { networkPathOf } from "../dvr/index.ts";
import { forwardingNamespace, hasIpv6, interfaceDevice, type NamespaceInstance, routerInterface } from "../l3/index.ts";
import type { FlowInterface } from "./routers.ts";
import { INT_ROUTER, RESPONDER_MAC, ROUTER_INT, RouterTable as Table, VpcInt } from "./tables.ts";

const ROUTER_SOLICITATION: Match = { protocol: "icmp6", icmpType: 133 };
export const SOLICITATION: Match = { protocol: "icmp6", icmpType: 135, icmpCode: 0 };
export const ADVERTISEMENT: Match = { protocol: "icmp6", icmpType: 136, icmpCode: 0 };

export const advertiser = part(function* (node, { router, netns }: NamespaceInstance) {
  // Turn forwarding on, or the kernel would clear the router flag in its neighbour advertisements.
  yield* forwardingNamespace(netns, labelOf("routers", router));
  for (const port of node.interfacesOf(router).filter(hasIpv6)) {
    const fixed_ips = port.fixed_ips.filter(({ ip_address }) => familyOf(ip_address) === 6);
    yield* routerInterface(node, netns, interfaceDevice(port), { ...port, fixed_ips });
  }
});

const targetsOf = ({ port, addresses }: FlowInterface): string[] => [
  linkLocalOf(port.mac_address),
  ...addresses.map(({ ip }) => ip).filter((ip) => familyOf(ip) === 6),
];

/** On br-int: sends a local port's neighbour discovery for the interface both to br-router and to the namespace. */
export function* redirectDiscovery(node: Node, layout: Layout, iface: FlowInterface, isHome: boolean): Iterable<Flow> {
  const { port, vlan } = iface;
  const fromLocalPort = { [NETWORK_REGISTER]: vlan, vlan: "none" } as const;
  const copyToRouter = action(`clone(${[setEthDst(RESPONDER_MAC), pushVlan(vlan), output(INT_ROUTER)].join(",")})`);
  for (const ndTarget of targetsOf(iface))
    yield flow(VpcInt.V2_LOCAL_SWITCHING, 51, { ...SOLICITATION, ...fromLocalPort, ethDst: MULTICAST, ndTarget }, [
      copyToRouter,
      resubmit(Stage.DELIVER),
    ]);

  const uplink = networkPathOf(node, layout, iface.network)?.arrival.inPort;
  const toHomeHost = isHome ? [output(interfaceDevice(port))] : uplink ? [pushVlan(vlan), output(uplink)] : [];
  for (const kind of [ROUTER_SOLICITATION, SOLICITATION, ADVERTISEMENT]) {
    const match = { ...kind, ...fromLocalPort, ethDst: port.mac_address };
    yield flow(VpcInt.V2_LOCAL_SWITCHING, 51, match, [copyToRouter, ...toHomeHost]);
    if (isHome) yield flow(Stage.OUTPUT, 21, { ...match, vlan: "any" }, [POP_VLAN, ...toHomeHost]);
  }
}

/** Sends a frame back to its sender, from the interface. */
export const backFrom = ({ port }: FlowInterface): Action[] => [
  move("NXM_OF_ETH_SRC[]", "NXM_OF_ETH_DST[]"),
  setEthSrc(port.mac_address),
  output(ROUTER_INT),
];

/**
 * On br-router: turns a guest's solicitation for the interface into one for the guest, from the requested address. That
 * carries the interface's MAC, and completes the guest's neighbour entry (RFC 4861, 7.2.3) even while the home host is
 * down.
 */
export const solicitBack = (iface: FlowInterface): Flow[] =>
  targetsOf(iface).map((ndTarget) =>
    flow(
      Table.V2_GW_INGRESS,
      10,
      { ...SOLICITATION, vlan: iface.vlan, ethDst: RESPONDER_MAC, ipDst: "ff02::/16", ndTarget },
      [
        move("NXM_NX_IPV6_SRC[]", "NXM_NX_IPV6_DST[]"),
        move("NXM_NX_IPV6_SRC[]", "NXM_NX_ND_TARGET[]"),
        setField("ipv6_src", ndTarget),
        setField("nd_sll", iface.port.mac_address),
        ...backFrom(iface),
      ],
    ),
  );

/** Drops DAD probes, which have no source address to solicit back. */
export const dropDadProbes = (): Flow => flow(Table.V2_GW_INGRESS, 30, { ...SOLICITATION, ipSrc: "::" }, DROP);
