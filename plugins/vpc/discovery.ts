// IPv6 neighbour discovery. Flows can make no advertisement of either kind: the kernel's datapath cannot write their
// flags and options. So a router has one namespace, on its home host, that advertises for all its copies and routes nothing.
import {
  type Action,
  action,
  DROP,
  type Flow,
  familyOf,
  flow,
  type HostObject,
  labelOf,
  linkLocalOf,
  type Match,
  MULTICAST,
  move,
  NETWORK_REGISTER,
  type Node,
  output,
  POP_VLAN,
  pushVlan,
  resubmit,
  Stage,
  setEthDst,
  setEthSrc,
  setField,
} from "nucleon/internal";
import type { Layout } from "../br/index.ts";
import { crossingOf } from "../dvr/index.ts";
import { forwardingNamespace, hasIpv6, interfaceDevice, type NamespaceInstance, routerInterface } from "../l3/index.ts";
import type { FlowInterface } from "./routers.ts";
import { INT_ROUTER, RESPONDER_MAC, ROUTER_INT, RouterTable as Table, VpcInt } from "./tables.ts";

const ROUTER_SOLICITATION: Match = { protocol: "icmp6", icmpType: 133 };
export const SOLICITATION: Match = { protocol: "icmp6", icmpType: 135, icmpCode: 0 };
export const ADVERTISEMENT: Match = { protocol: "icmp6", icmpType: 136, icmpCode: 0 };

export function* advertiser(node: Node, { router, netns }: NamespaceInstance): Iterable<HostObject> {
  // A kernel that does not forward would say in each answer that it is no router.
  yield* forwardingNamespace(netns, labelOf("routers", router));
  for (const port of node.interfacesOf(router).filter(hasIpv6)) {
    const fixed_ips = port.fixed_ips.filter(({ ip_address }) => familyOf(ip_address) === 6);
    yield* routerInterface(node, netns, interfaceDevice(port), { ...port, fixed_ips });
  }
}

const targetsOf = ({ port, addresses }: FlowInterface): string[] => [
  linkLocalOf(port.mac_address),
  ...addresses.map(({ ip }) => ip).filter((ip) => familyOf(ip) === 6),
];

/** On br-int: a local port's discovery of the interface goes both to br-router and to the namespace. */
export function* discoveryDiversion(node: Node, layout: Layout, iface: FlowInterface, isHome: boolean): Iterable<Flow> {
  const { port, vlan } = iface;
  const fromLocalPort = { [NETWORK_REGISTER]: vlan, vlan: "none" } as const;
  const copyToRouter = action(`clone(${[setEthDst(RESPONDER_MAC), pushVlan(vlan), output(INT_ROUTER)].join(",")})`);
  for (const ndTarget of targetsOf(iface))
    yield flow(VpcInt.V2_LOCAL_SWITCHING, 51, { ...SOLICITATION, ...fromLocalPort, ethDst: MULTICAST, ndTarget }, [
      copyToRouter,
      resubmit(Stage.DELIVER),
    ]);

  const uplink = crossingOf(node, layout, iface.network)?.arrival.inPort;
  const homeward = isHome ? [output(interfaceDevice(port))] : uplink ? [pushVlan(vlan), output(uplink)] : [];
  for (const kind of [ROUTER_SOLICITATION, SOLICITATION, ADVERTISEMENT]) {
    const match = { ...kind, ...fromLocalPort, ethDst: port.mac_address };
    yield flow(VpcInt.V2_LOCAL_SWITCHING, 51, match, [copyToRouter, ...homeward]);
    if (isHome) yield flow(Stage.OUTPUT, 21, { ...match, vlan: "any" }, [POP_VLAN, ...homeward]);
  }
}

/** Sends a frame back to its sender, from the interface. */
export const backFrom = ({ port }: FlowInterface): Action[] => [
  move("NXM_OF_ETH_SRC[]", "NXM_OF_ETH_DST[]"),
  setEthSrc(port.mac_address),
  output(ROUTER_INT),
];

/**
 * On br-router: a guest that asks for the interface's MAC is asked back, from the address that it asked for. That
 * question carries the MAC, and completes the guest's entry (RFC 4861, 7.2.3) even while the home host is away.
 */
export const askBack = (iface: FlowInterface): Flow[] =>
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

/** A search for duplicates has no sender to ask back. */
export const ignoreDuplicateSearch = (): Flow => flow(Table.V2_GW_INGRESS, 30, { ...SOLICITATION, ipSrc: "::" }, DROP);
