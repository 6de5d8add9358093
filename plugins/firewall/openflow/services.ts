// Rules match a register, not the packet's ports, so that one flow serves a request, its reply and their fragments.
import { type Action, type Flow, flow, type Masked, type Match, move, setRegister } from "nucleon";
import { IpProtocol, type Permit } from "../permits.ts";
import { Flag, Fw, flags, IP_PROTOCOLS, SERVICE } from "./layout.ts";

/** The fewest values and masks that cover a range of 16-bit numbers. */
export function masksOf(min: number, max: number): [value: number, mask: number][] {
  const masks: [number, number][] = [];
  for (let first = min; first <= max; ) {
    let size = first === 0 ? 0x10000 : first & -first;
    while (first + size - 1 > max) size /= 2;
    masks.push([first, 0x10000 - size]);
    first += size;
  }
  return masks;
}

/** The values of the service register that a rule allows. Undefined stands for all. */
export function serviceMatches({
  protocol,
  ports,
  icmp,
}: Pick<Permit, "protocol" | "ports" | "icmp">): (Masked | undefined)[] {
  if (protocol === undefined) return [undefined];
  const [min, max] = icmp
    ? [(icmp.type << 8) | (icmp.code ?? 0), (icmp.type << 8) | (icmp.code ?? 0xff)]
    : (ports ?? [0, 0xffff]);
  return masksOf(min, max).map(([value, mask]) => [(protocol << 16) | value, 0xff0000 | mask]);
}

const protocolFrom = (field: string): Action[] => [setRegister(SERVICE, 0), move(`${field}[]`, "NXM_NX_REG8[16..23]")];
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
  for (const protocol of IP_PROTOCOLS) yield flow(Fw.SERVICE, 10, { protocol }, own);
}

/** Only the tracker knows a later fragment's ports, and which ICMP request a reply answers. */
function* fromConnection(): Iterable<Flow> {
  const tracked = protocolFrom("NXM_NX_CT_NW_PROTO");
  const icmp = [...tracked, ...icmpFrom("NXM_NX_CT_TP_SRC[0..7]", "NXM_NX_CT_TP_DST[0..7]")];
  for (const [protocol, ctProtocol] of [
    ["ip", IpProtocol.ICMP],
    ["ipv6", IpProtocol.ICMPV6],
  ] as const) {
    const valid: Match = { protocol, ctState: "-inv+trk" };
    const fragment: Match = { ...valid, ...flags(Flag.TRACKED), fragment: "yes" };
    yield flow(Fw.SERVICE, 50, { ...valid, ...flags(Flag.REPLY), ctProtocol }, icmp);
    yield flow(Fw.SERVICE, 40, { ...fragment, ctProtocol }, icmp);
    yield flow(Fw.SERVICE, 30, fragment, [...tracked, portFrom("NXM_NX_CT_TP_DST")]);
  }
}

export const serviceFlows = (): Flow[] => [...fromConnection(), ...fromPacket()];
