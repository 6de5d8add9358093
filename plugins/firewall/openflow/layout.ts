import { type Action, type Family, type Masked, type Match, setRegister } from "nucleon/internal";
import type { ControlPacket } from "../control-traffic.ts";
import type { Guest } from "../guests.ts";
import { IpProtocol } from "../permits.ts";

/** The owner of the flows that all guests share. */
export const OWNER = "firewall";

/** The firewall's tables on br-int, in the order in which a packet meets them. Neutron's driver has 71 to 94. */
export const Fw = {
  SOURCE: 100,
  UNADDRESSED: 101,
  SENT: 102,
  FRAGMENT: 103,
  TRACK: 104,
  STATE: 105,
  SERVICE: 106,
  GROUPS: 107,
  OPEN_RULES: 108,
  REMOTE_RULES: 109,
  VERDICT: 110,
  COMMIT: 111,
  ACCEPT: 112,
} as const;

/** The group whose rules are being tried. */
export const GROUP = "reg7";
/** The connection's service: its protocol in bits 16 to 23, and below that its port, or its ICMP type and code. */
export const SERVICE = "reg8";
/** The ofport of the port being filtered, in the low 16 bits, and the flags above it. */
export const FILTERED_PORT = "reg9";
export const FILTERED_OFPORT = "NXM_NX_REG9[0..15]";

export const Flag = {
  /** The port has security groups. */
  FILTERED: 1 << 16,
  STATEFUL: 1 << 17,
  /** The packet comes from the port. */
  LEAVING: 1 << 18,
  /** The port's egress rules apply: the packet is an outgoing request or an incoming reply. */
  EGRESS: 1 << 19,
  /** The packet has a valid conntrack state. */
  TRACKED: 1 << 20,
  REPLY: 1 << 21,
  ALLOWED: 1 << 22,
  /** The packet is one of several copies, and goes to this port alone. */
  COPY: 1 << 23,
  /** The packet has been through conntrack a second time. */
  RETRACKED: 1 << 24,
} as const;

/** Matches the flags of `on` being set, and those of `off` being clear. */
export const flags = (on: number, off = 0): { [FILTERED_PORT]: Masked } => ({ [FILTERED_PORT]: [on, on | off] });
export const setFlags = (on: number, off = 0): Action => setRegister(FILTERED_PORT, [on, on | off]);

/** Loads a guest's ofport and flags as the port being filtered. */
export const selectPort = ({ ofport, filter }: Guest, more = 0): Action =>
  setRegister(FILTERED_PORT, ofport | more | (filter ? Flag.FILTERED : 0) | (filter?.stateful ? Flag.STATEFUL : 0));

export const ipOf = (family: Family): "ip" | "ipv6" => (family === 4 ? "ip" : "ipv6");
export const IP_PROTOCOLS = ["ip", "ipv6"] as const;

/** A hypervisor announces a migrated VM with RARP. */
export const RARP = 0x8035;

export const matchOf = ({ family, protocol, sourcePort, port, icmpType }: ControlPacket): Match => ({
  protocol: protocol === IpProtocol.ICMPV6 ? "icmp6" : family === 4 ? "udp" : "udp6",
  srcPort: sourcePort,
  dstPort: port,
  icmpType,
});
