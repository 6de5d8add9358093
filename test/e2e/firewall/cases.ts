// The one table of what passes and what does not, for both drivers.
import { BROADCAST_MAC, linkLocalOf } from "../../../src/addresses/mac.ts";
import { ICMP, ICMP6, type Packet, SCTP, TCP, UDP } from "../support/frames.ts";
import { type GuestName, ipOf, macOf, VIP, VIRTUAL } from "./cloud.ts";

export type Fields = Partial<Packet> & { family?: 4 | 6 };
/** Who sends, who should or should not receive, and what differs from a plain packet between the two. */
type Case = [what: string, verdict: "allow" | "deny", from: GuestName, to: GuestName, fields: Fields];

export const packetOf = (from: GuestName, to: GuestName, { family, ...fields }: Fields): Packet => ({
  srcMac: macOf(from),
  dstMac: macOf(to),
  src: ipOf(from, family),
  dst: ipOf(to, family),
  ...fields,
});

export const tcp = (port: number, more: Fields = {}): Fields => ({ protocol: TCP, port, ...more });
export const udp = (port: number, more: Fields = {}): Fields => ({ protocol: UDP, port, ...more });
const icmp = (icmpType: number, more: Fields = {}): Fields => ({ protocol: ICMP, icmpType, ...more });
const icmp6 = (icmpType: number, more: Fields = {}): Fields => ({ family: 6, protocol: ICMP6, icmpType, ...more });
const arp = (more: Fields): Fields => ({ arp: {}, dstMac: BROADCAST_MAC, ...more });
const advert = (target: string, mac?: string): Fields => icmp6(136, { neighbour: { target, mac } });
const solicit = (mac?: string, more: Fields = {}): Fields =>
  icmp6(135, { neighbour: { target: "fd00::99", mac }, ...more });

const v6: Fields = { family: 6 };
const broadcast: Fields = { dstMac: BROADCAST_MAC, dst: "255.255.255.255" };
const multicast: Fields = { dstMac: "01:00:5e:00:00:fb", dst: "224.0.0.251" };
const allNodes: Fields = { dstMac: "33:33:00:00:00:01", dst: "ff02::1" };
const toVirtual: Fields = { dstMac: VIRTUAL.mac_address, dst: VIRTUAL.ip_address };
const NESTED_MAC = "02:00:00:00:00:99";
const fromVirtual: Fields = { srcMac: VIRTUAL.mac_address, src: VIRTUAL.ip_address };
const offer = udp(68, { sourcePort: 67 });
const query = udp(53, { sourcePort: 7001 });
const syslog = udp(514, { sourcePort: 7002 });

/** In order: a few cases answer the one before them. */
export const CASES: Case[] = [
  ["a TCP port", "allow", "bare", "server", tcp(80)],
  ["a TCP port, from another node", "allow", "far", "server", tcp(80)],
  ["the next TCP port", "deny", "bare", "server", tcp(81)],
  ["the next TCP port, from another node", "deny", "far", "server", tcp(81)],
  ["that port in UDP", "deny", "bare", "server", udp(80)],
  ["that port in IPv6", "deny", "bare", "server", tcp(80, v6)],
  ["that port as the source", "deny", "bare", "server", tcp(81, { sourcePort: 80 })],
  ["an IPv6 port", "allow", "far", "server", tcp(443, v6)],
  ["that port in IPv4", "deny", "far", "server", tcp(443)],
  ["below a range", "deny", "bare", "server", tcp(999)],
  ["a range's start", "allow", "bare", "server", tcp(1000)],
  ["a range's end", "allow", "bare", "server", tcp(1999)],
  ["above a range", "deny", "bare", "server", tcp(2000)],
  ["an SCTP port", "allow", "bare", "server", { protocol: SCTP, port: 3868 }],
  ["another SCTP port", "deny", "bare", "server", { protocol: SCTP, port: 3869 }],
  ["a protocol by number", "allow", "bare", "server", { protocol: 112 }],
  ["another protocol", "deny", "bare", "server", { protocol: 113 }],
  ["an ICMP type", "allow", "bare", "server", icmp(8)],
  ["another ICMP type", "deny", "bare", "server", icmp(13)],
  ["an ICMP type and code", "allow", "bare", "server", icmp(9, { icmpCode: 16 })],
  ["another ICMP code", "deny", "bare", "server", icmp(9)],
  ["ICMP type 255", "allow", "bare", "server", icmp(255, { icmpCode: 7 })],
  ["an ICMPv6 type", "allow", "bare", "server", icmp6(128)],
  ["an echo reply to no request", "deny", "bare", "server", icmp6(129)],
  ["a rule of the port's second group", "allow", "bare", "server", udp(5353)],
  ["TCP flags that make no sense", "deny", "bare", "server", tcp(80, { tcpFlags: 3 })],

  ["inside a prefix", "allow", "far", "server", udp(53)],
  ["outside a prefix", "deny", "bare", "server", udp(53)],
  ["inside an IPv6 prefix", "allow", "far", "server", udp(53, v6)],
  ["outside an IPv6 prefix", "deny", "bare", "server", udp(53, v6)],
  ["a remote group's member", "allow", "member", "server", tcp(5432)],
  ["a remote group's member on another node", "allow", "far", "server", tcp(5432)],
  ["a remote group's member in IPv6", "allow", "far", "server", tcp(5432, v6)],
  ["a member's allowed address", "allow", "member", "server", tcp(5432, { src: "10.0.0.111" })],
  ["a member, on another rule's port", "deny", "member", "server", tcp(22)],
  ["no member", "deny", "bare", "server", tcp(5432)],
  ["inside an address group", "allow", "open", "server", tcp(22, { src: "192.0.2.127" })],
  ["outside an address group", "deny", "open", "server", tcp(22, { src: "192.0.2.128" })],
  ["inside an address group, IPv6", "allow", "open", "server", tcp(22, { ...v6, src: "2001:db8:1::5" })],
  ["an address group of everything", "allow", "open", "server", udp(123, { src: "203.0.113.9" })],

  ["egress to a prefix", "allow", "server", "open", udp(514)],
  ["egress to elsewhere", "deny", "server", "bare", udp(514)],
  ["egress to a remote group", "allow", "server", "far", udp(700)],
  ["egress to no member", "deny", "server", "bare", udp(700)],
  ["egress that no rule implies", "deny", "server", "open", tcp(80)],
  ["an empty list, in", "deny", "bare", "closed", icmp(8)],
  ["an empty list, out", "deny", "closed", "bare", icmp(8)],
  ["no list, in", "allow", "open", "bare", tcp(12345)],
  ["no list, out", "allow", "bare", "open", tcp(12345)],

  ["a request that comes in", "allow", "far", "server", query],
  ["its reply", "allow", "server", "far", udp(7001, { sourcePort: 53 })],
  ["a reply to no request", "deny", "server", "far", udp(7009, { sourcePort: 53 })],
  ["a request that goes out", "allow", "server", "open", syslog],
  [
    "an ICMP error about it",
    "allow",
    "open",
    "server",
    icmp(3, { icmpCode: 4, about: packetOf("server", "open", syslog) }),
  ],
  ["an ICMP error about nothing", "deny", "open", "server", icmp(3, { about: packetOf("server", "open", udp(1)) })],
  ["the reply to that request", "allow", "open", "server", udp(7002, { sourcePort: 514 })],
  ["a request that only its sender allows", "deny", "member", "server", udp(700, { sourcePort: 700 })],
  ["the same ports the other way, which both allow", "allow", "server", "member", udp(700, { sourcePort: 700 })],
  ["a stateless request", "allow", "bare", "stateless", query],
  ["its reply, which has no rule", "deny", "stateless", "bare", udp(7001, { sourcePort: 53 })],
  ["stateless egress", "allow", "stateless", "bare", udp(9)],

  ["multicast that a rule allows", "allow", "bare", "server", udp(5353, multicast)],
  ["multicast from another node", "allow", "far", "server", udp(5353, multicast)],
  ["multicast to another node", "allow", "bare", "far", udp(700, multicast)],
  ["multicast to a port without groups", "allow", "far", "bare", udp(5354, multicast)],
  ["multicast that no rule allows", "deny", "bare", "server", udp(5354, multicast)],
  ["multicast that a neighbour's rule allows", "deny", "bare", "closed", udp(5353, multicast)],
  ["IPv6 multicast", "deny", "bare", "closed", udp(5353, { ...v6, ...allNodes })],
  ["unicast in a broadcast frame", "deny", "open", "server", udp(81, { dstMac: BROADCAST_MAC })],

  ["unicast to an unknown MAC", "deny", "bare", "closed", udp(81, { dstMac: NESTED_MAC })],
  ["unicast to an unknown MAC, from another node", "deny", "far", "closed", udp(81, { dstMac: NESTED_MAC })],
  ["unicast to a silent port's MAC", "deny", "bare", "closed", udp(5353, { dstMac: macOf("standby") })],
  ["an unknown MAC, to a port without port security", "allow", "far", "open", udp(81, { dstMac: NESTED_MAC })],
  ["from that MAC", "allow", "open", "bare", udp(81, { srcMac: NESTED_MAC })],
  ["to that MAC, now that it is known", "allow", "bare", "open", udp(81, { dstMac: NESTED_MAC })],
  ["a known MAC of another node, to that port", "deny", "bare", "open", udp(700, { dstMac: macOf("far") })],
  ["a VLAN tag, without port security", "deny", "open", "far", udp(700, { vlan: 1 })],

  ["an allowed address", "allow", "server", "open", udp(514, { src: VIP })],
  ["an allowed prefix", "allow", "server", "open", udp(514, { src: "10.0.9.200" })],
  ["an allowed MAC", "allow", "server", "open", udp(514, fromVirtual)],
  ["an allowed MAC with another address", "deny", "server", "open", udp(514, { srcMac: VIRTUAL.mac_address })],
  ["to an allowed address", "allow", "far", "server", tcp(80, { dst: VIP })],
  ["to a shared MAC", "allow", "bare", "server", tcp(80, toVirtual)],
  ["to a shared MAC, on a closed port", "deny", "bare", "server", tcp(81, toVirtual)],
  ["to a shared MAC, by the other holder's rule", "deny", "bare", "standby", tcp(80, toVirtual)],

  ["from a shared MAC, on another node", "allow", "far", "bare", udp(9, fromVirtual)],
  ["to a shared MAC, on another node", "allow", "bare", "far", udp(700, toVirtual)],
  ["a borrowed address", "deny", "bare", "open", udp(9, { src: ipOf("member") })],
  ["a borrowed IPv6 address", "deny", "member", "open", udp(9, { ...v6, src: ipOf("bare", 6) })],
  ["a borrowed MAC", "deny", "bare", "open", udp(9, { srcMac: "fa:16:3e:99:99:99" })],
  ["a borrowed MAC, not IP", "deny", "bare", "open", { ethertype: 0x88b5, srcMac: "fa:16:3e:99:99:99" }],
  ["its own MAC, not IP", "allow", "bare", "open", { ethertype: 0x88b5 }],
  ["no address", "deny", "bare", "open", udp(9, { src: "0.0.0.0" })],
  ["a VLAN tag", "deny", "bare", "server", tcp(80, { vlan: 1 })],
  ["its link-local address", "allow", "bare", "open", udp(9, { ...v6, src: linkLocalOf(macOf("bare")) })],
  [
    "anything, without port security",
    "allow",
    "open",
    "bare",
    udp(9, { src: "10.9.9.9", srcMac: "fa:16:3e:99:99:98" }),
  ],
  ["ARP for its own address", "allow", "closed", "server", arp({})],
  ["ARP for an allowed address", "allow", "server", "closed", arp({ src: VIP })],
  ["ARP for a borrowed address", "deny", "bare", "open", arp({ src: "10.0.0.1" })],
  ["ARP that names a borrowed MAC", "deny", "bare", "open", arp({ arp: { senderMac: macOf("member") } })],
  ["advertising its own address", "allow", "closed", "server", advert(ipOf("closed", 6), macOf("closed"))],
  ["advertising its own address without a MAC", "allow", "closed", "server", advert(ipOf("closed", 6))],
  ["advertising a borrowed address", "deny", "bare", "open", advert(ipOf("member", 6), macOf("bare"))],
  ["advertising a borrowed MAC", "deny", "bare", "open", advert(ipOf("bare", 6), macOf("member"))],
  ["soliciting", "allow", "closed", "server", solicit(macOf("closed"), allNodes)],
  ["soliciting before it has an address", "allow", "closed", "server", solicit(undefined, { ...allNodes, src: "::" })],
  ["soliciting under a borrowed MAC", "deny", "bare", "open", solicit(macOf("member"))],

  ["a DHCP request", "allow", "closed", "open", udp(67, { ...broadcast, sourcePort: 68, src: "0.0.0.0" })],
  ["a DHCPv6 request", "allow", "closed", "open", udp(547, { ...v6, ...allNodes, dst: "ff02::1:2", sourcePort: 546 })],
  ["a DHCP server's offer", "allow", "open", "closed", offer],
  ["a guest's offer", "deny", "member", "open", offer],
  ["a guest's offer from another port", "deny", "bare", "open", udp(68)],
  ["a guest's offer in fragments", "deny", "bare", "open", { ...offer, fragment: true }],
  ["a guest's DHCPv6 reply", "deny", "bare", "open", udp(546, { ...v6, sourcePort: 547 })],
  ["a router's advertisement", "allow", "open", "closed", icmp6(134, allNodes)],
  ["a guest's router advertisement", "deny", "member", "open", icmp6(134, allNodes)],
  ["a guest's router advertisement in fragments", "deny", "bare", "open", icmp6(134, { fragment: true })],
];
