// The part of OpenFlow 1.3 needed to receive a bridge's packet-ins and to send packet-outs.
import { connect } from "node:net";
import { openflow, type Register } from "nucleon/internal";

export type Registers = Partial<Record<Register, number>>;

export interface PacketIn {
  /** Those that are not 0. */
  registers: Registers;
  frame: Buffer;
}

export interface PacketOut extends PacketIn {
  /** Where it enters the pipeline. */
  table: number;
  afterMs?: number;
}

const { Type, message, padding, u16, u32 } = openflow;

const NICIRA = 0x2320;
const Nicira = { RESUBMIT_TABLE: 14, SET_CONTROLLER_ID: 20 };
const Action = { SET_FIELD: 25, EXPERIMENTER: 0xffff };
/** The OXM class in which fields 0 to 15 are the registers. */
const NXM_1 = 1;
const REGISTER_COUNT = 16;
const WHOLE_PACKET = 0xffff;
const LOCAL_PORT = 0xfffffffe;
const SAME_IN_PORT = 0xfff8;

/**
 * HELLO, the controller id and SET_CONFIG. A management connection gets no packet-ins until it sets `miss_send_len`.
 */
const handshake = (controllerId: number): Buffer =>
  Buffer.concat([
    message(Type.HELLO),
    message(Type.EXPERIMENTER, [...u32(NICIRA), ...u32(Nicira.SET_CONTROLLER_ID), ...padding(6), ...u16(controllerId)]),
    message(Type.SET_CONFIG, [...u16(0), ...u16(WHOLE_PACKET)]),
  ]);

function parsePacketIn(body: Buffer): PacketIn {
  const match = body.subarray(16);
  const length = match.readUInt16BE(2);
  const registers: Registers = {};
  for (let at = 4; at < length; at += 4 + match.readUInt8(at + 3)) {
    const field = match.readUInt8(at + 2) >> 1;
    if (match.readUInt16BE(at) === NXM_1 && field < REGISTER_COUNT)
      registers[`reg${field}` as Register] = match.readUInt32BE(at + 4);
  }
  return { registers, frame: match.subarray(Math.ceil(length / 8) * 8 + 2) };
}

function setRegister([name, value]: [string, number]): number[] {
  const oxm = [...u16(NXM_1), Number(name.slice("reg".length)) << 1, 4, ...u32(value)];
  return [...u16(Action.SET_FIELD), ...u16(16), ...oxm, ...padding(4)];
}

function resubmit(table: number): number[] {
  const fields = [...u16(Nicira.RESUBMIT_TABLE), ...u16(SAME_IN_PORT), table, ...padding(3)];
  return [...u16(Action.EXPERIMENTER), ...u16(16), ...u32(NICIRA), ...fields];
}

/**
 * A packet-out from the LOCAL port. Without a real in_port, OVS could not resume it after conntrack on another bridge.
 */
function packetOut({ registers, table, frame }: PacketOut): Buffer {
  const actions = [...Object.entries(registers).flatMap(setRegister), ...resubmit(table)];
  return openflow.packetOut(LOCAL_PORT, actions, frame);
}

const MAX_WAITING = 4096;

export interface Controller {
  /** Flows reach it with `controller(id=…)`. */
  id: number;
  answer(packet: PacketIn): PacketOut[];
  onConnect(): void;
  warn(message: string): void;
}

/** Serves a bridge's management socket until it closes. Packets that come while the switch is not reading are dropped. */
export function control(path: string, controller: Controller, signal: AbortSignal): Promise<void> {
  const socket = connect({ path, signal }, () => socket.write(handshake(controller.id)));
  let waiting = 0;
  function send(packet: PacketOut): void {
    if (!packet.afterMs) return void (socket.writable && socket.write(packetOut(packet)));
    if (waiting >= MAX_WAITING) return;
    // Copy the frame, which is a view that would keep the whole read buffer alive.
    const kept = { ...packet, frame: Buffer.from(packet.frame), afterMs: 0 };
    waiting++;
    setTimeout(() => {
      waiting--;
      send(kept);
    }, packet.afterMs).unref();
  }
  openflow.onMessage(socket, ({ type, body }) => {
    if (type === Type.HELLO) controller.onConnect();
    else if (type === Type.ERROR) controller.warn(`the switch refused a message: ${body.toString("hex", 0, 4)}`);
    else if (type === Type.PACKET_IN && !socket.writableNeedDrain)
      for (const packet of controller.answer(parsePacketIn(body))) send(packet);
  });
  socket.on("error", (error) => signal.aborted || controller.warn(`${path}: ${error.message}`));
  return new Promise((resolve) => socket.on("close", () => resolve()));
}
