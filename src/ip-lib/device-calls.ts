import { ptr } from "bun:ffi";
import { arpFrame } from "../addresses/arp.ts";
import { familyOf, ipToBytes } from "../addresses/ip.ts";
import { checked, libc, openSocket, withSocket } from "../exec/libc.ts";
import { AF_INET, AF_INET6 } from "./netlink.ts";
import type { LinkState } from "./state.ts";

// System calls on one device of the calling thread's namespace. Each saves starting a process.

const AF_PACKET = 17;
const SOCK_DGRAM = 2;
const SOCK_RAW = 3;
const SOL_SOCKET = 1;
const SO_BINDTODEVICE = 25;
const SIOCETHTOOL = 0x8946;
const Ethtool = { GET_TX_CHECKSUM: 0x16, SET_TX_CHECKSUM: 0x17 };

function ethtool(device: string, command: number): number {
  const value = Buffer.from(new ArrayBuffer(8));
  value.writeUInt32LE(command);
  const request = Buffer.alloc(40);
  request.write(device, 0, 15);
  request.writeBigUInt64LE(BigInt(ptr(value)), 16);
  withSocket(AF_INET, SOCK_DGRAM, 0, (fd) => checked(`ethtool on ${device}`, libc().ioctl(fd, SIOCETHTOOL, request)));
  return value.readUInt32LE(4);
}

export const offloadsChecksums = (device: string): boolean => ethtool(device, Ethtool.GET_TX_CHECKSUM) !== 0;

export function stopChecksumOffload(device: string): void {
  ethtool(device, Ethtool.SET_TX_CHECKSUM);
}

/** Sends each round as a request and a reply, since IP stacks differ in which they accept. Returns the open socket. */
export function sendGratuitousArps(addresses: readonly { link: LinkState; ip: string; rounds: number }[]): number {
  const fd = openSocket(AF_PACKET, SOCK_RAW, 0);
  for (const { link, ip, rounds } of addresses) {
    const target = Buffer.alloc(20);
    target.writeUInt16LE(AF_PACKET);
    target.writeInt32LE(link.index, 4);
    for (let sent = 0; sent < rounds * 2; sent++) {
      const frame = arpFrame({ mac: link.mac, ip, isReply: sent % 2 === 1 });
      // Ignore errors: a link without carrier has no neighbours to update.
      libc().sendto(fd, frame, frame.length, 0, target, target.length);
    }
  }
  return fd;
}

export function sendDatagram(device: string, ip: string, port: number, payload: Buffer): void {
  const [domain, flowLabel] = familyOf(ip) === 4 ? [AF_INET, []] : [AF_INET6, [0, 0, 0, 0]];
  const target = Buffer.from([domain, 0, port >> 8, port & 0xff, ...flowLabel, ...ipToBytes(ip), ...Buffer.alloc(8)]);
  withSocket(domain, SOCK_DGRAM, 0, (fd) => {
    checked(
      `binding to ${device}`,
      libc().setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, Buffer.from(`${device}\0`), device.length + 1),
    );
    checked(`sending to ${ip}`, libc().sendto(fd, payload, payload.length, 0, target, target.length));
  });
}
