// Loads protocol and port into the service register. Rules match that, so one flow serves a request, its reply and
// their fragments.
import { type Action, type Flow, flow, type Masked, masksOf, move, setRegister } from "nucleon/internal";
import type { Permit } from "../permits.ts";
import { Flag, Fw, flags, IP_PROTOCOLS, SERVICE } from "./layout.ts";

/** Set for a non-first fragment, which has no L4 header. */
const LATER_FRAGMENT = 1 << 24;

type Service = Pick<Permit, "protocol" | "ports" | "icmp">;

/** The values of the service register that stand for a protocol and its ports. */
export function serviceMasks({ protocol = 0, ports, icmp }: Service): Masked[] {
  const [min, max] = icmp
    ? [(icmp.type << 8) | (icmp.code ?? 0), (icmp.type << 8) | (icmp.code ?? 0xff)]
    : (ports ?? [0, 0xffff]);
  return masksOf(min, max).map(([value, mask]) => [(protocol << 16) | value, 0xff0000 | mask]);
}

/**
 * The service values that a rule allows; undefined means all. Non-first fragments match by protocol alone, since a
 * datagram cannot be reassembled without its first.
 */
export function allowedServices(service: Service): (Masked | undefined)[] {
  const { protocol, ports, icmp } = service;
  if (protocol === undefined) return [undefined];
  const later: Masked = [LATER_FRAGMENT | (protocol << 16), LATER_FRAGMENT | 0xff0000];
  return [...serviceMasks(service), ...(ports || icmp ? [later] : [])];
}

const protocolFrom = (field: string, rest = 0): Action[] => [
  setRegister(SERVICE, rest),
  move(`${field}[]`, "NXM_NX_REG8[16..23]"),
];
const portFrom = (field: string): Action => move(`${field}[]`, "NXM_NX_REG8[0..15]");
const icmpFrom = (type: string, code: string): Action[] => [
  move(type, "NXM_NX_REG8[8..15]"),
  move(code, "NXM_NX_REG8[0..7]"),
];

const TRANSPORTS = [
  ["NXM_OF_TCP", "tcp", "tcp6"],
  ["NXM_OF_UDP", "udp", "udp6"],
  ["OXM_OF_SCTP", "sctp", "sctp6"],
] as const;

function* fromPacket(): Iterable<Flow> {
  const own = protocolFrom("NXM_OF_IP_PROTO");
  for (const [field, ...protocols] of TRANSPORTS) {
    for (const protocol of protocols) {
      yield flow(Fw.SERVICE, 20, { protocol, ...flags(0, Flag.REPLY) }, [...own, portFrom(`${field}_DST`)]);
      yield flow(Fw.SERVICE, 20, { protocol, ...flags(Flag.REPLY) }, [...own, portFrom(`${field}_SRC`)]);
    }
  }
  yield flow(Fw.SERVICE, 20, { protocol: "icmp" }, [...own, ...icmpFrom("NXM_OF_ICMP_TYPE[]", "NXM_OF_ICMP_CODE[]")]);
  yield flow(Fw.SERVICE, 20, { protocol: "icmp6" }, [
    ...own,
    ...icmpFrom("NXM_NX_ICMPV6_TYPE[]", "NXM_NX_ICMPV6_CODE[]"),
  ]);
  for (const protocol of IP_PROTOCOLS) {
    yield flow(Fw.SERVICE, 40, { protocol, fragment: "later" }, protocolFrom("NXM_OF_IP_PROTO", LATER_FRAGMENT));
    yield flow(Fw.SERVICE, 10, { protocol }, own);
  }
}

/**
 * Loads from conntrack what the packet lacks: the protocol of a non-first IPv6 fragment, and the ICMP request of a
 * reply.
 */
function* fromConnection(): Iterable<Flow> {
  const ctState = "-inv+trk";
  yield flow(
    Fw.SERVICE,
    50,
    { protocol: "ipv6", ctState, ...flags(Flag.TRACKED), fragment: "later" },
    protocolFrom("NXM_NX_CT_NW_PROTO", LATER_FRAGMENT),
  );
  for (const protocol of ["icmp", "icmp6"] as const)
    yield flow(Fw.SERVICE, 30, { protocol, ctState, ...flags(Flag.REPLY) }, [
      ...protocolFrom("NXM_OF_IP_PROTO"),
      ...icmpFrom("NXM_NX_CT_TP_SRC[0..7]", "NXM_NX_CT_TP_DST[0..7]"),
    ]);
}

export const serviceFlows = (): Flow[] => [...fromConnection(), ...fromPacket()];
