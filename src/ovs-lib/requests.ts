// The small requests to a bridge. Each has two forms: OpenFlow 1.3, and `ovs-ofctl` for use behind a root helper.
import { asFile } from "../util/text.ts";
import { OUR_COOKIES } from "./cookies.ts";
import type { MeterObject } from "./objects.ts";
import { message, packetOut, padding, Type, u16, u32, u64 } from "./openflow.ts";

export interface BridgeRequest<T> {
  messages: Buffer[];
  decode(replies: Buffer[]): T;
  /** The command of `ovs-ofctl`, and what follows the bridge's name. */
  ofctl: [command: string, ...operands: string[]];
  input?: string;
  parse(output: string): T;
}

const Multipart = { AGGREGATE: 2, METER_CONFIG: 10 };
const MULTIPART_HEADER = 8;
/** Any port, any group, or all meters. */
const ANY = 0xffffffff;
const ALL_TABLES = 0xff;
const EMPTY_MATCH = [...u16(1), ...u16(4), ...padding(4)];
const CONTROLLER_PORT = 0xfffffffd;
const OUTPUT = 0;
const MeterCommand = { add: 0, mod: 1, del: 2 };
const MeterFlag = { kbps: 1, pktps: 2, burst: 4, stats: 8 };
const DROP_BAND = 1;
const BAND_LENGTH = 16;

const multipart = (type: number, fields: readonly number[]): Buffer =>
  message(Type.MULTIPART_REQUEST, [...u16(type), ...padding(6), ...fields]);

const withoutReply = { decode: (): void => {}, parse: (): void => {} };

export function countOurFlows(table = ALL_TABLES): BridgeRequest<number> {
  const { cookie, mask } = OUR_COOKIES;
  const selection = [table, ...padding(3), ...u32(ANY), ...u32(ANY), ...padding(4), ...u64(cookie), ...u64(mask)];
  const inTable = table === ALL_TABLES ? "" : `table=${table},`;
  return {
    messages: [multipart(Multipart.AGGREGATE, [...selection, ...EMPTY_MATCH])],
    // The counts of packets and of bytes come first.
    decode: ([reply]) => reply?.readUInt32BE(MULTIPART_HEADER + 16) ?? 0,
    ofctl: ["dump-aggregate", `${inTable}cookie=0x${cookie.toString(16)}/0x${mask.toString(16)}`],
    parse: (output) => Number(/flow_count=(\d+)/.exec(output)?.[1]),
  };
}

/** Each meter's settings, by id, as `ovs-ofctl` spells them. */
export type Meters = Map<number, string>;

const bandOf = (meter: MeterObject): { unit: "kbps" | "pktps"; rate: number; burst: number } =>
  "kbps" in meter
    ? { unit: "kbps", rate: meter.kbps, burst: meter.burstKbits }
    : { unit: "pktps", rate: meter.pps, burst: meter.burstPackets };

export function settingsOf(meter: MeterObject): string {
  const { unit, rate, burst } = bandOf(meter);
  return `${unit} burst stats bands= type=drop rate=${rate} burst_size=${burst}`;
}

function* decodeMeters(reply: Buffer): Iterable<[number, string]> {
  for (let at = MULTIPART_HEADER; at < reply.length; at += reply.readUInt16BE(at)) {
    const flags = reply.readUInt16BE(at + 2);
    const words = [...Object.entries(MeterFlag).flatMap(([name, bit]) => (flags & bit ? name : [])), "bands="];
    for (let band = at + 8; band < at + reply.readUInt16BE(at); band += reply.readUInt16BE(band + 2)) {
      const type = reply.readUInt16BE(band);
      words.push(`type=${type === DROP_BAND ? "drop" : type}`, `rate=${reply.readUInt32BE(band + 4)}`);
      if (flags & MeterFlag.burst) words.push(`burst_size=${reply.readUInt32BE(band + 8)}`);
    }
    yield [reply.readUInt32BE(at + 4), words.join(" ")];
  }
}

function parseMeter(entry: string): [number, string] {
  // Strip the reply headers, of which a long dump has several.
  const [id, ...words] = entry
    .replace(/^OFPST_.*$/gm, "")
    .trim()
    .split(/\s+/);
  return [Number(id), words.join(" ")];
}

export const dumpMeters = (): BridgeRequest<Meters> => ({
  messages: [multipart(Multipart.METER_CONFIG, [...u32(ANY), ...padding(4)])],
  decode: (replies) => new Map(replies.flatMap((reply) => [...decodeMeters(reply)])),
  ofctl: ["dump-meters"],
  parse: (output) =>
    new Map(
      output
        .split(/\bmeter=/)
        .slice(1)
        .map(parseMeter),
    ),
});

export function setMeter(command: "add" | "mod", meter: MeterObject): BridgeRequest<void> {
  const { unit, rate, burst } = bandOf(meter);
  const flags = MeterFlag[unit] | MeterFlag.burst | MeterFlag.stats;
  const band = [...u16(DROP_BAND), ...u16(BAND_LENGTH), ...u32(rate), ...u32(burst), ...padding(4)];
  return {
    messages: [message(Type.METER_MOD, [...u16(MeterCommand[command]), ...u16(flags), ...u32(meter.id), ...band])],
    ofctl: [`${command}-meter`, `meter=${meter.id} ${settingsOf(meter)}`],
    ...withoutReply,
  };
}

export const deleteMeter = (id: number): BridgeRequest<void> => ({
  messages: [message(Type.METER_MOD, [...u16(MeterCommand.del), ...u16(0), ...u32(id)])],
  ofctl: ["del-meter", `meter=${id}`],
  ...withoutReply,
});

/** Sends each frame, which is in hex, out of its port. */
export const sendFrames = (frames: readonly { ofport: number; bytes: string }[]): BridgeRequest<void> => ({
  messages: frames.map(({ ofport, bytes }) =>
    packetOut(CONTROLLER_PORT, [...u16(OUTPUT), ...u16(16), ...u32(ofport), ...padding(8)], Buffer.from(bytes, "hex")),
  ),
  ofctl: ["bundle", "-"],
  input: asFile(
    frames.map(({ ofport, bytes }) => `packet-out in_port=controller,packet=${bytes},actions=output:${ofport}`),
  ),
  ...withoutReply,
});
