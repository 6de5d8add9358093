import { familyOf } from "nucleon/internal";
import { IpProtocol, type Probe } from "../../firewall/index.ts";

export type Protocol = "tcp" | "udp" | "icmp";

/** The first packet of a connection, or an echo request. ICMP's ports are 0. */
export interface Packet {
  protocol: Protocol;
  src: string;
  dst: string;
  srcPort: number;
  dstPort: number;
  ttl: number;
  srcMac: string;
  dstMac: string;
  vlan?: number;
}

export interface Tunnel {
  /** The interface's type. */
  type: string;
  /** The endpoint of the other host. */
  remote: string;
  key: number;
}

/** A placeholder for a MAC that this node cannot know. No switch has learned it, so it is flooded. */
export const UNKNOWN_MAC = "02:00:00:00:00:00";
export const UNKNOWN_SENDER_MAC = "02:00:00:00:00:01";

const isIpv6 = ({ dst }: Pick<Packet, "dst">): boolean => familyOf(dst) === 6;

export const echoTypeOf = (packet: Packet): number => (isIpv6(packet) ? 128 : 8);

export const protocolNumberOf = (packet: Packet): number =>
  ({ tcp: IpProtocol.TCP, udp: IpProtocol.UDP, icmp: isIpv6(packet) ? IpProtocol.ICMPV6 : IpProtocol.ICMP })[
    packet.protocol
  ];

export const serviceOf = ({ protocol, dstPort }: Packet): string =>
  protocol === "icmp" ? "ping" : `${protocol} ${dstPort}`;

/** The packet as the filter of its sender (egress) or of its receiver (ingress) sees it. */
export const probeOf = (packet: Packet, direction: "ingress" | "egress"): Probe => ({
  remote: direction === "egress" ? packet.dst : packet.src,
  remoteMac: direction === "egress" ? packet.dstMac : packet.srcMac,
  protocol: protocolNumberOf(packet),
  ...(packet.protocol === "icmp"
    ? { icmpType: echoTypeOf(packet) }
    : { port: packet.dstPort, sourcePort: packet.srcPort }),
});

/** The reply, as the same filter sees it. */
export function replyTo({ port, sourcePort, icmpType, ...rest }: Probe): Probe {
  if (icmpType === undefined) return { ...rest, port: sourcePort, sourcePort: port };
  return { ...rest, icmpType: icmpType === 8 ? 0 : 129 };
}

/** In the syntax of `ofproto/trace`. */
export function flowFields(packet: Packet): string[] {
  const { protocol, src, dst, srcPort, dstPort, ttl, srcMac, dstMac, vlan } = packet;
  const [suffix, prefix] = isIpv6(packet) ? ["6", "ipv6"] : ["", "nw"];
  return [
    protocol + suffix,
    ...(vlan === undefined ? [] : [`dl_vlan=${vlan}`]),
    `dl_src=${srcMac},dl_dst=${dstMac},${prefix}_src=${src},${prefix}_dst=${dst},nw_ttl=${ttl}`,
    protocol === "icmp"
      ? `${isIpv6(packet) ? "icmpv6" : "icmp"}_type=${echoTypeOf(packet)}`
      : `${protocol}_src=${srcPort},${protocol}_dst=${dstPort}`,
    ...(protocol === "tcp" ? ["tcp_flags=syn"] : []),
  ];
}

export const packetAsJson = ({ protocol, src, dst, srcPort, dstPort }: Packet): object => ({
  protocol,
  source_ip: src,
  destination_ip: dst,
  ...(protocol !== "icmp" && { source_port: srcPort, destination_port: dstPort }),
});
