// Builds the ARP request or neighbour solicitation (RFC 4861, 4.3) for a next hop.
import { arpFrame, ipFromBytes, ipToBytes } from "nucleon/internal";
import { FIELDS } from "../hops.ts";
import { icmpv6Packet } from "./icmp.ts";
import type { Registers } from "./openflow.ts";
import type { IpPacket } from "./packets.ts";

const NEIGHBOUR_SOLICITATION = 135;
const SOURCE_LINK_ADDRESS = 1;
const ON_LINK_HOP_LIMIT = 255;
const SOLICITED_NODE_PREFIX = ipToBytes("ff02::1:ff00:0").slice(0, 13);

export function nextHopOf({ family }: IpPacket, registers: Registers): Buffer {
  const { words } = FIELDS[family].nextHop;
  const address = Buffer.alloc(4 * words.length);
  for (const [index, word] of words.entries()) address.writeUInt32BE(registers[word] ?? 0, 4 * index);
  return address;
}

/** The request, with the VLAN and source of a tagged frame. Flows then rewrite its sender. */
export function solicitation(frame: Buffer, { family, source }: IpPacket, target: Buffer): Buffer {
  const mac = frame.subarray(6, 12);
  if (family === 4) {
    const sender = mac.toString("hex").replace(/..(?!$)/g, "$&:");
    const vlan = frame.readUInt16BE(14) & 0xfff;
    return arpFrame({ mac: sender, ip: ipFromBytes(source), target: ipFromBytes(target), vlan });
  }
  const group = Buffer.from([...SOLICITED_NODE_PREFIX, ...target.subarray(13)]);
  const icmp = Buffer.from([NEIGHBOUR_SOLICITATION, 0, 0, 0, 0, 0, 0, 0, ...target, SOURCE_LINK_ADDRESS, 1, ...mac]);
  const ethernet = Buffer.from([0x33, 0x33, ...group.subarray(12), ...frame.subarray(6, 18)]);
  return Buffer.concat([ethernet, icmpv6Packet(source, group, ON_LINK_HOP_LIMIT, icmp)]);
}
