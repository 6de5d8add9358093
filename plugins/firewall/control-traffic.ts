import type { Family } from "nucleon/internal";
import { type Direction, IpProtocol } from "./permits.ts";

/** A kind of control packet that bypasses security group rules. */
export interface ControlPacket {
  name: string;
  family: Family;
  protocol: number;
  sourcePort?: number;
  port?: number;
  icmpType?: number;
}

const udp = (name: string, family: Family, sourcePort: number | undefined, port: number): ControlPacket => ({
  name,
  family,
  protocol: IpProtocol.UDP,
  sourcePort,
  port,
});
const icmp6 = (name: string, icmpType: number): ControlPacket => ({
  name,
  family: 6,
  protocol: IpProtocol.ICMPV6,
  icmpType,
});

export const DHCP_REQUEST = udp("a DHCP request", 4, 68, 67);
export const DHCP6_REQUEST = udp("a DHCPv6 request", 6, 546, 547);
export const ROUTER_SOLICITATION = icmp6("a router solicitation", 133);
export const ROUTER_ADVERTISEMENT = icmp6("a router advertisement", 134);
export const NEIGHBOUR_SOLICITATION = icmp6("a neighbour solicitation", 135);
export const NEIGHBOUR_ADVERTISEMENT = icmp6("a neighbour advertisement", 136);
export const LISTENER_REPORTS = [131, 132, 143].map((type) => icmp6("a multicast listener report", type));

/** DHCP, neighbour discovery and MLD, which a guest needs to get an address and find its neighbours. */
export const ALWAYS_ALLOWED: Record<Direction, readonly ControlPacket[]> = {
  egress: [
    DHCP_REQUEST,
    DHCP6_REQUEST,
    ROUTER_SOLICITATION,
    NEIGHBOUR_SOLICITATION,
    NEIGHBOUR_ADVERTISEMENT,
    ...LISTENER_REPORTS,
  ],
  ingress: [
    udp("a DHCP reply", 4, 67, 68),
    udp("a DHCPv6 reply", 6, 547, 546),
    ROUTER_ADVERTISEMENT,
    NEIGHBOUR_SOLICITATION,
    NEIGHBOUR_ADVERTISEMENT,
    icmp6("a multicast listener query", 130),
  ],
};

/** Rogue DHCP replies and RAs, dropped under port security. The source port is open, since clients accept any. */
export const FORBIDDEN_EGRESS: readonly ControlPacket[] = [
  udp("a DHCP reply", 4, undefined, 68),
  udp("a DHCPv6 reply", 6, undefined, 546),
  ROUTER_ADVERTISEMENT,
];
