import { action, ipToNumber, load, type Match } from "nucleon/internal";

export const ROUTER_BRIDGE = "br-router";
/** The patch pair: on br-int, and on br-router. */
export const INT_ROUTER = "int-router";
export const ROUTER_INT = "router-int";

/** The tables of br-int that only this pipeline has. */
export const VpcInt = {
  DVR_NO_FLOOD: 2,
  DVR_L2: 30,
  DVR_L3: 31,
  DVR_DVR: 32,
  DVR_ARP: 33,
  V2_LOCAL_SWITCHING: 60,
  V2_ROUTER_INGRESS: 61,
  V2_TUN_INGRESS: 62,
  V2_FG_ARP_REQUEST: 63,
  V2_FG_ARP_RESPONDER: 64,
  V2_IFP_TAG: 65,
  V2_IFP_L2: 66,
} as const;

/** The tables of br-tun that only this pipeline has. */
export const VpcTun = { KEY_TO_LV: 7, LV_TO_KEY: 23, UCAST_TO_INT: 28, QR_ARP_RESPONDER: 29 } as const;

/** br-router. The two METER tables are subroutines: a flow there counts, and the packet goes on. */
export const RouterTable = {
  V2_PRIMARY: 0,
  V2_GW_EGRESS: 1,
  V2_FG_INGRESS: 2,
  V2_GW_INGRESS: 3,
  V2_ROUTING: 4,
  V2_DEFAULT_ROUTING: 5,
  V2_FIP: 6,
  V2_FG: 7,
  V2_ARP: 8,
  V2_VIP: 9,
  V2_EGRESS: 10,
  MULTIPATH: 11,
  LEARN_NEIGHBOUR: 12,
  ASK_GATEWAY: 13,
  CHECK: 14,
  MEASURED: 15,
  FITS: 16,
  CHECKED: 17,
  SLOW_PATH: 18,
  ICMP_ERROR: 19,
  METER_OUT: 20,
  METER_IN: 21,
  SOLICIT: 25,
  FIP_OR_SNAT: 26,
  LATER_FRAGMENT: 27,
  TRANSLATED: 28,
} as const;

/** In V2_FG: the first priority above the base flows of `isolate_tenant_cidrs`. */
export const ABOVE_ISOLATION = 5;

// br-router's registers. A packet's VLAN tag is its ingress network, and after routing its egress network.

/** The router's number. */
export const ROUTER_REGISTER = "reg0";
/** The next hop's IPv4 address. hops.ts has the registers of IPv6. */
export const NEXT_HOP = "reg1";
export const NEXT_HOP_FIELD = "NXM_NX_REG1[]";
/** The external gateway's address, for a next hop whose MAC is not known. */
export const FALLBACK_HOP = "reg2";
export const FALLBACK_HOP_FIELD = "NXM_NX_REG2[]";
/** The address of the SNAT namespace on the subnet that the packet came from, or 0. */
export const SNAT_HOP = "reg3";
/** The index of the ECMP next hop that the connection takes. */
export const PATH = "reg4";
export const PATH_FIELD = "NXM_NX_REG4[]";
/** The VLAN tag, saved during the size check. It reuses PATH, which is done with by then. */
export const HELD_TAG_FIELD = "NXM_NX_REG4[0..11]";
/** After the size check: the address that the slow path is to put into a fragment. */
export const NEW_ADDRESS = "reg4";
/** For ARP and neighbour discovery: 1 once the packet has been snooped. */
export const SNOOPED = "reg5";
/** For any other packet: why it cannot be passed on. */
export const FAULT = "reg5";
export const FAULT_FIELD = "NXM_NX_REG5";
/** The ingress VLAN, where an ICMP error goes. 0 for a packet that gets none. */
export const ARRIVAL = "reg6";
/** 0 until the packet's TTL and size are checked. Then its low half is the MTU of the next network. */
export const CHECK = "reg7";
export const MTU_MASK = 0xffff;
/** The byte above that is the table in which it continues. The top one counts the attempts to resolve its next hop. */
export const ONWARD_SHIFT = 16;
export const ATTEMPTS_SHIFT = 24;

/** A size check writes TOO_BIG as one bit. */
export const Fault = {
  TOO_BIG: 1,
  TTL_EXCEEDED: 2,
  NO_ROUTE: 3,
  HOST_UNREACHABLE: 4,
  FOR_ROUTER: 5,
  UNRESOLVED: 6,
  NEW_SOURCE: 7,
  NEW_DESTINATION: 8,
} as const;
export type Fault = (typeof Fault)[keyof typeof Fault];

/** The controller id of the slow path's connection, so that no other controller gets its packet-ins. */
export const SLOW_PATH_CONTROLLER = 0x6e75;

/** Overwrites in_port, since br-router has one port and OVS never outputs to the ingress port. */
export const FORGET_IN_PORT = load(0xfffffffe, "OXM_OF_IN_PORT[]");

/** Ends processing on this bridge, even inside a resubmit. */
export const EXIT = action("exit");

/** The MAC to which ARP and ND for br-router are redirected. It never leaves the node. */
export const RESPONDER_MAC = "fa:fa:fa:fa:fa:01";

/** The destination of a frame whose next hop's MAC was not found. */
export const NO_MAC = "00:00:00:00:00:00";

/** The hosts behind the L2 gateway. */
export const BEHIND_L2_GATEWAY: Match = { ethDst: "fa:00:00:00:00:00/ff:ff:00:00:00:00" };

/** An IPv4 address as a register holds it. */
export const asNumber = (ip: string): number => Number(ipToNumber(ip));
