import { addressOf, bitsOf, familyOf, networkOf, prefixOf } from "../addresses/ip.ts";

/** One OpenFlow entry. Ports stand in it by name, as `{patch-int}`; the engine fills in their numbers. */
export interface Flow {
  table: number;
  priority: number;
  match: string;
  actions: string;
}

export type Action = string & { readonly isAction: true };

/** A number, or a number under a mask. */
export type Masked = number | readonly [value: number, mask: number];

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

export type Register = `reg${0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9 | 10 | 11 | 12 | 13 | 14 | 15}`;
export type Protocol = "ip" | "ipv6" | "arp" | "icmp" | "icmp6" | "tcp" | "tcp6" | "udp" | "udp6" | "sctp" | "sctp6";

export interface Match extends Partial<Record<Register, Masked>> {
  protocol?: Protocol;
  ethType?: number;
  inPort?: string;
  metadata?: Masked;
  packetMark?: Masked;
  tunnelId?: number;
  tunnelSource?: string;
  /** A VLAN id, any tag, or no tag. */
  vlan?: number | "any" | "none";
  /** A MAC, or MAC/MASK. */
  ethSrc?: string;
  ethDst?: string;
  /** An address or a CIDR, of either family. */
  ipSrc?: string;
  ipDst?: string;
  ipProtocol?: number;
  ttl?: number;
  fragment?: "no" | "yes" | "first" | "later" | "not_later";
  srcPort?: Masked;
  dstPort?: Masked;
  /** Flags such as `+syn-ack`. */
  tcpFlags?: string;
  icmpType?: number;
  icmpCode?: number;
  arpOp?: number;
  arpSenderIp?: string;
  arpTargetIp?: string;
  arpSenderMac?: string;
  arpTargetMac?: string;
  ndTarget?: string;
  ndSourceMac?: string;
  ndTargetMac?: string;
  /** Flags such as `+est-rel`. */
  ctState?: string;
  /** Of the connection's original direction. They need a `ctState` of a valid connection. */
  ctProtocol?: number;
  ctSrcPort?: Masked;
  ctZone?: number;
  ctMark?: Masked;
  /** In hexadecimal. */
  ctLabel?: string;
  conjunctionId?: number;
}

export const UNICAST = "00:00:00:00:00:00/01:00:00:00:00:00";
export const MULTICAST = "01:00:00:00:00:00/01:00:00:00:00:00";

// Formats a value as `ovs-ofctl dump-flows` does, so that most flows compare equal as plain text.

export const hex = (value: number | bigint): string => (Number(value) === 0 ? "0" : `0x${value.toString(16)}`);
export const masked = (value: Masked): string =>
  typeof value === "number" ? hex(value) : `${hex(value[0])}/${hex(value[1])}`;
export const portRef = (name: string): string => `{${name}}`;

const network = (field: string, cidr: string): string => {
  const length = prefixOf(cidr);
  if (length === 0) return "";
  return `${field}=${length === bitsOf(familyOf(cidr)) ? addressOf(cidr) : networkOf(cidr)}`;
};
const transport =
  (field: string) =>
  (port: Masked): string =>
    `${field}=${typeof port === "number" ? port : masked(port)}`;
const plain =
  (field: string) =>
  (value: string | number): string =>
    `${field}=${value}`;
const inHex =
  (field: string) =>
  (value: Masked): string =>
    `${field}=${masked(value)}`;

const FORMATTERS: { [K in Exclude<keyof Match, Register | "protocol">]-?: (value: NonNullable<Match[K]>) => string } = {
  ethType: (type) => `dl_type=0x${type.toString(16).padStart(4, "0")}`,
  inPort: (name) => `in_port=${portRef(name)}`,
  metadata: inHex("metadata"),
  packetMark: inHex("pkt_mark"),
  tunnelId: inHex("tun_id"),
  tunnelSource: (ip) => network(familyOf(ip) === 4 ? "tun_src" : "tun_ipv6_src", ip),
  vlan: (vlan) =>
    vlan === "any" ? "vlan_tci=0x1000/0x1000" : vlan === "none" ? "vlan_tci=0x0000/0x1fff" : `dl_vlan=${vlan}`,
  ethSrc: plain("dl_src"),
  ethDst: plain("dl_dst"),
  ipSrc: (cidr) => network(familyOf(cidr) === 4 ? "nw_src" : "ipv6_src", cidr),
  ipDst: (cidr) => network(familyOf(cidr) === 4 ? "nw_dst" : "ipv6_dst", cidr),
  ipProtocol: plain("nw_proto"),
  ttl: plain("nw_ttl"),
  fragment: plain("nw_frag"),
  srcPort: transport("tp_src"),
  dstPort: transport("tp_dst"),
  tcpFlags: plain("tcp_flags"),
  icmpType: plain("icmp_type"),
  icmpCode: plain("icmp_code"),
  arpOp: plain("arp_op"),
  arpSenderIp: (cidr) => network("arp_spa", cidr),
  arpTargetIp: (cidr) => network("arp_tpa", cidr),
  arpSenderMac: plain("arp_sha"),
  arpTargetMac: plain("arp_tha"),
  ndTarget: (cidr) => network("nd_target", cidr),
  ndSourceMac: plain("nd_sll"),
  ndTargetMac: plain("nd_tll"),
  ctState: plain("ct_state"),
  ctProtocol: plain("ct_nw_proto"),
  ctSrcPort: transport("ct_tp_src"),
  ctZone: plain("ct_zone"),
  ctMark: inHex("ct_mark"),
  ctLabel: plain("ct_label"),
  conjunctionId: plain("conj_id"),
};

function matchText(match: Match): string {
  // A field's prerequisite must come before it.
  const terms: string[] = match.protocol ? [match.protocol] : [];
  for (const key in match) {
    const value = match[key as keyof Match];
    if (value === undefined || key === "protocol") continue;
    const format = (FORMATTERS as Record<string, ((value: never) => string) | undefined>)[key];
    const term = format ? format(value as never) : `${key}=${masked(value as Masked)}`;
    if (term) terms.push(term);
  }
  return terms.join(",");
}

/** No actions means drop. */
export const flow = (table: number, priority: number, match: Match, actions: readonly Action[]): Flow => ({
  table,
  priority,
  match: matchText(match),
  actions: actions.join(",") || "drop",
});

export const flowText = ({ table, priority, match, actions }: Flow): string =>
  `table=${table},priority=${priority}${match && `,${match}`},actions=${actions}`;
