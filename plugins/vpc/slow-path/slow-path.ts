// The slow path of all routers of a node: ICMP errors, fragments and next hop resolution. It has no model of the
// routers: the registers carry all that it needs, and go back with each packet-out.
import {
  ATTEMPTS_SHIFT,
  CHECK,
  FAULT,
  Fault,
  MTU_MASK,
  NEW_ADDRESS,
  ROUTER_REGISTER,
  RouterTable as Table,
} from "../tables.ts";
import { echoReply, icmpError, mayGetError, type Reported } from "./icmp.ts";
import type { PacketIn, PacketOut } from "./openflow.ts";
import { finishIpv4Header, fragment, frameLike, type IpPacket, mayFragment, parseFrame } from "./packets.ts";
import { nextHopOf, solicitation } from "./solicit.ts";

/**
 * The rate limit for errors of one kind from one router to one host, and for ARP or ND from one router for one address.
 */
export const MAX_PER_SECOND = 10;

/** How long a packet waits after each ARP request or solicitation. The total is the kernel's. */
const BACKOFF_MS = [20, 180, 800, 2000];

const mtuOf = ({ registers }: PacketIn): number => (registers[CHECK] ?? 0) & MTU_MASK;

/** Sets an address of a non-first IPv4 fragment, which has no L4 checksum to update. `packet` is a view of the frame. */
function translate(punted: PacketIn, packet: IpPacket, side: "source" | "destination"): PacketOut[] {
  if (packet.family !== 4) return [];
  packet[side].writeUInt32BE(punted.registers[NEW_ADDRESS] ?? 0);
  finishIpv4Header(packet.bytes);
  return [{ ...punted, table: Table.TRANSLATED }];
}

export class SlowPath {
  private readonly counts = new Map<string, number>();
  private second = 0;

  constructor(private readonly now = (): number => performance.now()) {}

  private isWithinRate({ registers }: PacketIn, fault: Fault, address: Buffer): boolean {
    const second = Math.floor(this.now() / 1000);
    if (second !== this.second) this.counts.clear();
    this.second = second;
    const key = `${registers[ROUTER_REGISTER]} ${fault} ${address.toString("hex")}`;
    const count = (this.counts.get(key) ?? 0) + 1;
    this.counts.set(key, count);
    return count <= MAX_PER_SECOND;
  }

  private report(punted: PacketIn, packet: IpPacket, fault: Reported): PacketOut[] {
    if (!mayGetError(packet) || !this.isWithinRate(punted, fault, packet.source)) return [];
    const frame = frameLike(punted.frame, packet.family, icmpError(packet, fault, mtuOf(punted)));
    return [{ ...punted, table: Table.ICMP_ERROR, frame }];
  }

  private shrink(punted: PacketIn, packet: IpPacket): PacketOut[] {
    // Padding or a trailer may be what made the frame too long.
    const fits = packet.bytes.length <= mtuOf(punted);
    if (!fits && !mayFragment(packet)) return this.report(punted, packet, Fault.TOO_BIG);
    const pieces = fits ? [packet.bytes] : fragment(packet, mtuOf(punted));
    return pieces.map((piece) => ({
      ...punted,
      table: Table.FITS,
      frame: frameLike(punted.frame, packet.family, piece),
    }));
  }

  /**
   * Sends ARP or ND for the next hop, and reinjects the packet later. Flows snoop the reply; without one, it comes back
   * here.
   */
  private resolve(punted: PacketIn, packet: IpPacket): PacketOut[] {
    const { registers, frame } = punted;
    const check = registers[CHECK] ?? 0;
    const [target, afterMs] = [nextHopOf(packet, registers), BACKOFF_MS[check >>> ATTEMPTS_SHIFT]];
    if (afterMs === undefined || !target.some(Boolean)) return this.report(punted, packet, Fault.HOST_UNREACHABLE);
    const retry = {
      registers: { ...registers, [CHECK]: check + 2 ** ATTEMPTS_SHIFT },
      frame,
      table: Table.V2_ARP,
      afterMs,
    };
    if (!this.isWithinRate(punted, Fault.UNRESOLVED, target)) return [retry];
    return [{ registers, table: Table.SOLICIT, frame: solicitation(frame, packet, target) }, retry];
  }

  answer(punted: PacketIn): PacketOut[] {
    const packet = parseFrame(punted.frame);
    const fault = Object.values(Fault).find((one) => one === punted.registers[FAULT]);
    if (!packet || !fault) return [];
    if (fault === Fault.TOO_BIG) return this.shrink(punted, packet);
    if (fault === Fault.UNRESOLVED) return this.resolve(punted, packet);
    if (fault === Fault.NEW_SOURCE) return translate(punted, packet, "source");
    if (fault === Fault.NEW_DESTINATION) return translate(punted, packet, "destination");
    const reply = fault === Fault.FOR_ROUTER && echoReply(packet);
    if (!reply) return this.report(punted, packet, fault);
    return [{ ...punted, table: Table.ICMP_ERROR, frame: frameLike(punted.frame, packet.family, reply) }];
  }
}
