// What the text of a DHCP option's value means, and how many bytes it takes in a reply.
import { type Family, familyOf, parseIp, parsePrefixed, prefixOf } from "../../addresses/ip.ts";

export interface DhcpValue {
  form: "addresses" | "domains" | "hex" | "number" | "text";
  items: string[];
  bytes: number;
}

export interface ValueType {
  /** For messages: "is not …". */
  expected: string;
  parse(text: string, family: Family): DhcpValue | undefined;
}

const itemsOf = (text: string): string[] => text.split(",").map((item) => item.trim().replace(/^\[(.*)\]$/, "$1"));
const sum = (numbers: number[]): number => numbers.reduce((total, number) => total + number, 0);
const isAddress = (text: string | undefined, family: Family): boolean =>
  text !== undefined && parseIp(text) !== undefined && familyOf(text) === family;

const firstOf = (expected: string, ...types: ValueType[]): ValueType => ({
  expected,
  parse: (text, family) => types.map((type) => type.parse(text, family)).find(Boolean),
});

const hex: ValueType = {
  expected: "hex bytes such as 01:0a:ff",
  parse: (text) =>
    /^[0-9a-f]{1,2}(:[0-9a-f]{1,2})+$/i.test(text)
      ? { form: "hex", items: [text], bytes: text.split(":").length }
      : undefined,
};

const text: ValueType = {
  expected: "text that dnsmasq can send",
  // Even in quotes, dnsmasq takes a lone `s` or `i` for the size of a number, and cuts it off.
  parse: (text) =>
    /^-*[si]$/.test(text) ? undefined : { form: "text", items: [text], bytes: Buffer.byteLength(text) },
};

const addresses: ValueType = {
  expected: "a list of addresses of its IP version",
  parse(text, family) {
    const items = itemsOf(text);
    if (!items.every((item) => isAddress(item, family))) return undefined;
    return { form: "addresses", items: items.map(parseIp) as string[], bytes: items.length * (family === 4 ? 4 : 16) };
  },
};

/** RFC 3442 leaves out the bytes of a destination that its prefix does not cover. */
export const routeBytes = (destination: string): number => 5 + Math.ceil(prefixOf(destination) / 8);

const routes: ValueType = {
  expected: "a list of routes such as 10.9.0.0/16,10.0.1.9",
  parse(text, family) {
    const items = itemsOf(text);
    const destinations = items.filter((_, at) => at % 2 === 0);
    const isRoute = (cidr: string, at: number): boolean =>
      /^[\d.]+\/\d+$/.test(cidr) && parsePrefixed(cidr) !== undefined && isAddress(items[at * 2 + 1], 4);
    if (family !== 4 || !destinations.every(isRoute)) return undefined;
    return { form: "addresses", items, bytes: sum(destinations.map(routeBytes)) };
  },
};

/** DHCPv4 points back to an ending that an earlier name has spelled out (RFC 3397). */
function compressedBytes(names: string[]): number {
  const endings = new Set<string>();
  let bytes = 0;
  for (const labels of names.map((name) => name.split("."))) {
    const own = labels.map((_, at) => labels.slice(at).join("."));
    const known = own.findIndex((ending) => endings.has(ending));
    const spelled = known < 0 ? labels : labels.slice(0, known);
    bytes += sum(spelled.map(({ length }) => length + 1)) + (known < 0 ? 1 : 2);
    if (known < 0) for (const ending of own) endings.add(ending);
  }
  return bytes;
}

const domains: ValueType = {
  expected: "a list of domains with commas between them",
  parse(text, family) {
    const items = itemsOf(text);
    if (!items.every((item) => /^([\w-]{1,63}(\.|$))+$/.test(item))) return undefined;
    const names = items.map((item) => item.replace(/\.$/, ""));
    return { form: "domains", items, bytes: family === 4 ? compressedBytes(names) : text.length + 2 * items.length };
  },
};

/** Without a size, a number takes as many of 1, 2 or 4 bytes as it needs. */
function integer(size?: 1 | 2 | 4): ValueType {
  const [min, max] = size === 1 || size === 2 ? [0, 256 ** size - 1] : [-(2 ** 31), 2 ** 32 - 1];
  return {
    expected: `a whole number from ${min} to ${max}`,
    parse(text) {
      const value = /^\s*-?\d+\s*$/.test(text) ? Number(text) : Number.NaN;
      if (!(value >= min && value <= max)) return undefined;
      const needed = value < 0 || value > 0xffff ? 4 : value > 0xff ? 2 : 1;
      return { form: "number", items: [String(value)], bytes: size ?? needed };
    },
  };
}

const byteList: ValueType = {
  expected: "a list of numbers from 0 to 255",
  parse(text) {
    const items = itemsOf(text);
    if (items.length < 2 || !items.every((item) => /^\d+$/.test(item) && Number(item) <= 255)) return undefined;
    const digits = items.map((item) => Number(item).toString(16).padStart(2, "0"));
    return { form: "hex", items: [digits.join(":")], bytes: items.length };
  },
};

const duration: ValueType = {
  expected: "a time such as 600 or 10m",
  parse: (text) => (/^\d{1,9}[smhdw]?$/i.test(text) ? { form: "number", items: [text], bytes: 4 } : undefined),
};

const sized = (size: 1 | 2 | 4): ValueType => firstOf(integer(size).expected, integer(size), hex);

/** The types that an option's value can have. */
export const VALUE_TYPES = {
  addresses,
  domains,
  duration,
  text,
  uint8: sized(1),
  uint16: sized(2),
  uint32: sized(4),
  routes: firstOf(routes.expected, routes, hex),
  servers: firstOf("a list of addresses or of domains", addresses, hex, domains),
  opaque: firstOf(text.expected, addresses, hex, byteList, text),
  /** For an option whose type is not known, the value's looks decide. */
  any: firstOf(text.expected, addresses, routes, hex, integer(), byteList, text),
} satisfies Record<string, ValueType>;
