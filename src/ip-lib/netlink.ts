import { constants } from "node:os";
import { checked, errno, libc, openSocket, systemError, withSocket } from "../exec/libc.ts";

// Netlink uses host byte order, which is little-endian on both supported architectures.

const AF_NETLINK = 16;
const SOCK_RAW = 3;
const SOCK_NONBLOCK = 0x800;
const [SOL_SOCKET, SO_RCVBUF] = [1, 8];
/** Room for some 2,000 notifications, where `net.core.rmem_max` allows it. */
const QUEUE_BYTES = 4 << 20;
const HEADER = 16;
const NLMSG_ERROR = 2;
const NLMSG_DONE = 3;
const REQUEST_AND_ACK = 0x5;
const REQUEST_DUMP = 0x301;
const DUMP_INTERRUPTED = 0x10;

export const NETLINK_ROUTE = 0;
export const NETLINK_NETFILTER = 12;
export const AF_INET = 2;
export const AF_INET6 = 10;

export type Attributes = (Buffer | undefined)[];

export const aligned = (length: number): number => (length + 3) & ~3;

/** The attributes that follow a fixed header, by type. */
export function attributesOf(body: Buffer | undefined, offset = 0): Attributes {
  const attributes: Attributes = [];
  for (let at = offset; body && at + 4 <= body.length; ) {
    const length = body.readUInt16LE(at);
    if (length < 4) break;
    attributes[body.readUInt16LE(at + 2) & 0x3fff] = body.subarray(at + 4, at + length);
    at += aligned(length);
  }
  return attributes;
}

export function attribute(type: number, value: Buffer): Buffer {
  const bytes = Buffer.alloc(aligned(4 + value.length));
  bytes.writeUInt16LE(4 + value.length, 0);
  bytes.writeUInt16LE(type, 2);
  value.copy(bytes, 4);
  return bytes;
}

export const textOf = (value: Buffer | undefined): string | undefined => value?.toString("utf8", 0, value.length - 1);

interface Message {
  type: number;
  flags: number;
  body: Buffer;
}

let receiveBuffer: Buffer | undefined;

/** The messages of one datagram, or the errno. */
function receive(fd: number): Message[] | number {
  receiveBuffer ??= Buffer.allocUnsafe(1 << 16);
  const length = libc().recv(fd, receiveBuffer, receiveBuffer.length, 0);
  if (length < 0) return errno();
  const received = Buffer.from(receiveBuffer.subarray(0, length));
  const messages: Message[] = [];
  for (let at = 0; at < length; at += aligned(received.readUInt32LE(at))) {
    const body = received.subarray(at + HEADER, at + received.readUInt32LE(at));
    messages.push({ type: received.readUInt16LE(at + 4), flags: received.readUInt16LE(at + 6), body });
  }
  return messages;
}

export class Netlink {
  constructor(private readonly fd: number) {}

  private exchange(type: number, flags: number, body: Buffer): { bodies: Buffer[]; consistent: boolean } {
    const message = Buffer.concat([Buffer.alloc(HEADER), body]);
    message.writeUInt32LE(message.length, 0);
    message.writeUInt16LE(type, 4);
    message.writeUInt16LE(flags, 6);
    checked("netlink send", libc().sendto(this.fd, message, message.length, 0, null, 0));

    const bodies: Buffer[] = [];
    for (let consistent = true; ; ) {
      const received = receive(this.fd);
      if (typeof received === "number") throw systemError("netlink receive", received);
      for (const reply of received) {
        if (reply.flags & DUMP_INTERRUPTED) consistent = false;
        if (reply.type === NLMSG_ERROR || reply.type === NLMSG_DONE) {
          const status = reply.body.readInt32LE();
          if (status < 0) throw systemError("netlink request", -status);
          return { bodies, consistent };
        }
        bodies.push(reply.body);
      }
    }
  }

  /** Dumps a table. An interrupted dump (NLM_F_DUMP_INTR) may have gaps, so it is retried. */
  dump(type: number, body: Buffer): Buffer[] {
    for (let attempt = 0; attempt < 50; attempt++) {
      const { bodies, consistent } = this.exchange(type, REQUEST_DUMP, body);
      if (consistent) return bodies;
    }
    throw new Error("the kernel's tables keep changing while they are read");
  }

  request(type: number, body: Buffer): Buffer[] {
    return this.exchange(type, REQUEST_AND_ACK, body).bodies;
  }
}

/** The kernel's notifications to some multicast groups. They wait in the socket until they are asked for. */
export class Subscription {
  private readonly fd: number;

  constructor(protocol: number, groups: number) {
    this.fd = openSocket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, protocol);
    libc().setsockopt(this.fd, SOL_SOCKET, SO_RCVBUF, Int32Array.of(QUEUE_BYTES), 4);
    const address = Uint32Array.of(AF_NETLINK, 0, groups);
    checked("netlink bind", libc().bind(this.fd, address, address.byteLength));
  }

  /** Those since the last call. Undefined if the queue overflowed, and some are lost. */
  drain(): Message[] | undefined {
    let messages: Message[] | undefined = [];
    for (;;) {
      const received = receive(this.fd);
      if (received === constants.errno.EAGAIN) return messages;
      if (received === constants.errno.ENOBUFS) messages = undefined;
      else if (typeof received === "number") throw systemError("netlink receive", received);
      else messages?.push(...received);
    }
  }

  close(): void {
    libc().close(this.fd);
  }
}

export const withNetlink = <T>(protocol: number, use: (netlink: Netlink) => T): T =>
  withSocket(AF_NETLINK, SOCK_RAW, protocol, (fd) => use(new Netlink(fd)));
