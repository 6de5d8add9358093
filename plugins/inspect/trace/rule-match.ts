// Matches a packet against one rule of `iptables-save`.
import { addressOf, contains, optionPositions, PROTOCOL_NUMBERS, splitWords } from "nucleon/internal";
import { echoTypeOf, type Packet, protocolNumberOf } from "./packet.ts";

/** A packet with what netfilter knows of it. */
export interface NetfilterPacket {
  packet: Packet;
  /** As it came in, before any NAT. */
  original: Packet;
  inDevice: string;
  outDevice?: string;
  /** The ports of a Linux bridge. */
  bridged?: { in: string; out: string };
  mark: number;
  isTracked: boolean;
  /** The CIDRs of the namespace's own addresses. */
  ownAddresses: readonly string[];
  inSet(name: string, ip: string): Promise<boolean | undefined>;
}

export interface RuleOption {
  name: string;
  values: string[];
  negated: boolean;
}

export interface Rule {
  matches: RuleOption[];
  target?: string;
  isGoto: boolean;
  /** The first value of each of the target's options. */
  settings: Map<string, string>;
}

export function parseRule(text: string): Rule {
  const words = splitWords(text) ?? [];
  const positions = optionPositions(words);
  const options = positions.map((at, index) => ({
    name: words[at] as string,
    values: words.slice(at + 1, positions[index + 1]).filter((word) => word !== "!"),
    negated: words[at - 1] === "!",
  }));
  const found = options.findIndex(({ name }) => name === "-j" || name === "-g");
  const jump = found < 0 ? options.length : found;
  return {
    matches: options.slice(0, jump),
    target: options[jump]?.values[0],
    isGoto: options[jump]?.name === "-g",
    settings: new Map(options.slice(jump + 1).map(({ name, values }) => [name, values[0] ?? ""])),
  };
}

/** `VALUE` or `VALUE/MASK`. */
export function maskedOf(text: string): [value: number, mask: number] {
  const [value, mask = "0xffffffff"] = text.split("/");
  return [Number(value), Number(mask)];
}

const isDevice = (pattern: string, device = ""): boolean =>
  pattern.endsWith("+") ? device.startsWith(pattern.slice(0, -1)) : device === pattern;

const inPorts = (list: string, port: number): boolean =>
  list.split(",").some((range) => {
    const [min, max = min] = range.split(":");
    return Number(min) <= port && port <= Number(max);
  });

/** Undefined for a non-contiguous mask, which is no prefix. */
const inPrefix = (cidr: string, ip: string): boolean | undefined =>
  /\/.*[.:]/.test(cidr) ? undefined : contains(cidr, ip);

function hasState(list: string, { packet, original, isTracked }: NetfilterPacket): boolean {
  const states = isTracked
    ? ["NEW", packet.dst !== original.dst && "DNAT", packet.src !== original.src && "SNAT"]
    : ["UNTRACKED"];
  return list.split(",").some((state) => states.includes(state));
}

const hasType = (types: string, ip: string, { ownAddresses }: NetfilterPacket): boolean =>
  types.split(",").includes(ownAddresses.some((cidr) => addressOf(cidr) === ip) ? "LOCAL" : "UNICAST");

const isEcho = (type: string, { packet }: NetfilterPacket): boolean =>
  ["any", `${echoTypeOf(packet)}`, `${echoTypeOf(packet)}/0`].includes(type);

type Test = (value: string, on: NetfilterPacket, second: string) => boolean | undefined | Promise<boolean | undefined>;

const always: Test = () => true;

const TESTS: Readonly<Record<string, Test>> = {
  "-s": (cidr, { packet }) => inPrefix(cidr, packet.src),
  "-d": (cidr, { packet }) => inPrefix(cidr, packet.dst),
  "-i": (pattern, { inDevice }) => isDevice(pattern, inDevice),
  "-o": (pattern, { outDevice }) => isDevice(pattern, outDevice),
  "-p": (name, { packet }) => name === "all" || (PROTOCOL_NUMBERS[name] ?? Number(name)) === protocolNumberOf(packet),
  "-f": () => false,
  // A module is evaluated by its options, except these, which have none or reuse another module's with a different
  // meaning.
  "-m": (name) => (["connmark", "socket", "rpfilter"].includes(name) ? undefined : true),
  "--comment": always,
  "--limit": always,
  "--limit-burst": always,
  // The traced packet is within any rate.
  "--hashlimit-above": () => false,
  "--sport": (list, { packet }) => inPorts(list, packet.srcPort),
  "--dport": (list, { packet }) => inPorts(list, packet.dstPort),
  "--sports": (list, { packet }) => inPorts(list, packet.srcPort),
  "--dports": (list, { packet }) => inPorts(list, packet.dstPort),
  "--ports": (list, { packet }) => inPorts(list, packet.srcPort) || inPorts(list, packet.dstPort),
  "--tcp-flags": (mask, _, set) => set === (/SYN|ALL/.test(mask) ? "SYN" : "NONE"),
  "--icmp-type": isEcho,
  "--icmpv6-type": isEcho,
  // The firewall's own use of u32 picks ICMP type 255.
  "--u32": (test) => (test.includes("@0x0>>0x10=0xff") ? false : undefined),
  "--state": hasState,
  "--ctstate": hasState,
  "--ctdir": (direction, { isTracked }) => isTracked && direction === "ORIGINAL",
  "--ctorigsrc": (cidr, { original }) => inPrefix(cidr, original.src),
  "--ctorigdst": (cidr, { original }) => inPrefix(cidr, original.dst),
  "--ctorigdstport": (list, { original }) => inPorts(list, original.dstPort),
  "--mark": (text, { mark }) => (mark & maskedOf(text)[1]) >>> 0 === maskedOf(text)[0],
  "--mac-source": (mac, { original }) => mac.toLowerCase() === original.srcMac,
  "--src-type": (types, on) => hasType(types, on.packet.src, on),
  "--dst-type": (types, on) => hasType(types, on.packet.dst, on),
  "--physdev-in": (pattern, { bridged }) => bridged !== undefined && isDevice(pattern, bridged.in),
  "--physdev-out": (pattern, { bridged }) => bridged !== undefined && isDevice(pattern, bridged.out),
  "--physdev-is-bridged": (_, { bridged }) => bridged !== undefined,
  "--match-set": (name, { packet, inSet }, side) =>
    side === "src" || side === "dst" ? inSet(name, packet[side]) : undefined,
};

/** Whether the rule matches; or the name of a match that cannot be evaluated, if the result depends on it. */
export async function fits({ matches }: Rule, on: NetfilterPacket): Promise<boolean | string> {
  let unknownMatch: string | undefined;
  let isOpaque = false;
  for (const { name, values, negated } of matches) {
    const [value = "", second = ""] = values;
    if (name !== "-m" && isOpaque) continue;
    const result: boolean | undefined = await TESTS[name]?.(value, on, second);
    if (name === "-m") isOpaque = result === undefined;
    if (result === undefined) unknownMatch ??= name === "-m" ? `-m ${value}` : name;
    else if (result === negated) return false;
  }
  return unknownMatch ?? true;
}
