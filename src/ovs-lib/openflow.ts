// The framing of OpenFlow 1.3.
import type { Socket } from "node:net";

const VERSION = 4;
const HEADER_LENGTH = 8;

export const Type = {
  HELLO: 0,
  ERROR: 1,
  ECHO_REQUEST: 2,
  ECHO_REPLY: 3,
  EXPERIMENTER: 4,
  SET_CONFIG: 9,
  PACKET_IN: 10,
  PACKET_OUT: 13,
  MULTIPART_REQUEST: 18,
  MULTIPART_REPLY: 19,
  BARRIER_REQUEST: 20,
  BARRIER_REPLY: 21,
  METER_MOD: 29,
};

export interface Message {
  type: number;
  xid: number;
  body: Buffer;
}

export const u16 = (value: number): number[] => [value >>> 8, value & 0xff];
export const u32 = (value: number): number[] => [...u16(value >>> 16), ...u16(value & 0xffff)];
export const u64 = (value: bigint): number[] => [...u32(Number(value >> 32n)), ...u32(Number(value & 0xffffffffn))];
export const padding = (length: number): number[] => new Array(length).fill(0);

export function message(type: number, fields: readonly number[] = [], data: Uint8Array = new Uint8Array()): Buffer {
  const header = [VERSION, type, ...u16(HEADER_LENGTH + fields.length + data.length), ...u32(0)];
  return Buffer.concat([Buffer.from([...header, ...fields]), data]);
}

const NO_BUFFER = 0xffffffff;

export const packetOut = (inPort: number, actions: readonly number[], frame: Uint8Array): Buffer =>
  message(
    Type.PACKET_OUT,
    [...u32(NO_BUFFER), ...u32(inPort), ...u16(actions.length), ...padding(6), ...actions],
    frame,
  );

/** Hands on each message that arrives, and answers the switch's echo requests. */
export function onMessage(socket: Socket, handle: (message: Message) => void): void {
  let pending: Buffer = Buffer.alloc(0);
  socket.on("data", (chunk: Buffer) => {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= HEADER_LENGTH && pending.length >= pending.readUInt16BE(2)) {
      const whole = pending.subarray(0, Math.max(pending.readUInt16BE(2), HEADER_LENGTH));
      pending = pending.subarray(whole.length);
      const type = whole.readUInt8(1);
      if (type === Type.ECHO_REQUEST) socket.write(Buffer.from(whole).fill(Type.ECHO_REPLY, 1, 2));
      else handle({ type, xid: whole.readUInt32BE(4), body: whole.subarray(HEADER_LENGTH) });
    }
  });
}
