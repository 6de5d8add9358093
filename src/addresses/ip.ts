import ipaddr from "ipaddr.js";

export type Family = 4 | 6;

/** An inclusive run of addresses. */
export interface IpRange {
  first: bigint;
  last: bigint;
}

export const familyOf = (address: string): Family => (address.includes(":") ? 6 : 4);
export const bitsOf = (family: Family): number => (family === 4 ? 32 : 128);
export const anyAddress = (family: Family): string => (family === 4 ? "0.0.0.0/0" : "::/0");

/**
 * Validates IPv4 by regex: large files hold tens of thousands of addresses, and ipaddr.js builds an object for each.
 */
const FOUR_PART_DECIMAL = /^(?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(?:\.(?!$)|$)){4}$/;

/** The canonical form of an address, or undefined. Octal, short and zoned forms are refused: tools disagree on them. */
export function parseIp(text: string): string | undefined {
  if (!text.includes(":")) return FOUR_PART_DECIMAL.test(text) ? text : undefined;
  return !text.includes("%") && ipaddr.IPv6.isValid(text) ? ipaddr.IPv6.parse(text).toRFC5952String() : undefined;
}

/** `ADDRESS/LENGTH` in canonical form, host bits kept. A bare address gets the full length. */
export function parsePrefixed(text: string): string | undefined {
  const [address = "", length, ...rest] = text.split("/");
  const ip = parseIp(address);
  if (ip === undefined || rest.length > 0) return undefined;
  if (length === undefined) return hostCidr(ip);
  return /^\d{1,3}$/.test(length) && Number(length) <= bitsOf(familyOf(ip)) ? `${ip}/${Number(length)}` : undefined;
}

export const hostCidr = (ip: string): string => `${ip}/${bitsOf(familyOf(ip))}`;

export function addressOf(cidr: string): string {
  const slash = cidr.indexOf("/");
  return slash < 0 ? cidr : cidr.slice(0, slash);
}

export function prefixOf(cidr: string): number {
  const slash = cidr.indexOf("/");
  return slash < 0 ? bitsOf(familyOf(cidr)) : Number(cidr.slice(slash + 1));
}

const octetsOf = (bits: number): number[] => [bits >>> 24, (bits >>> 16) & 255, (bits >>> 8) & 255, bits & 255];

export const ipToBytes = (ip: string): number[] =>
  familyOf(ip) === 4 ? octetsOf(ipv4Bits(ip)) : ipaddr.IPv6.parse(ip).toByteArray();

export const ipFromBytes = (bytes: ArrayLike<number>): string =>
  bytes.length === 4 ? Array.from(bytes).join(".") : new ipaddr.IPv6(Array.from(bytes)).toRFC5952String();

const [DOT, SLASH, ZERO] = [0x2e, 0x2f, 0x30];

/** The 32 bits of an IPv4 address, or of a CIDR's. It allocates nothing, since every rule of a large file comes here. */
function ipv4Bits(text: string): number {
  let bits = 0;
  let octet = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === SLASH) break;
    if (code === DOT) {
      bits = bits * 256 + octet;
      octet = 0;
    } else if (code >= ZERO && code <= ZERO + 9) octet = octet * 10 + code - ZERO;
    else throw new RangeError(`${text} is not an IPv4 address`);
  }
  return bits * 256 + octet;
}

export const ipToNumber = (ip: string): bigint => BigInt(familyOf(ip) === 4 ? ipv4Bits(ip) : `0x${ipToHex(ip)}`);

export function ipFromNumber(value: bigint, family: Family): string {
  const low = Number(value & 0xffffffffn);
  if (family === 4) return `${low >>> 24}.${(low >>> 16) & 255}.${(low >>> 8) & 255}.${low & 255}`;
  const length = bitsOf(family) / 8;
  return ipFromBytes(Array.from({ length }, (_, index) => Number((value >> BigInt(8 * (length - 1 - index))) & 0xffn)));
}

export const ipToHex = (ip: string): string =>
  familyOf(ip) === 4 ? ipv4Bits(ip).toString(16).padStart(8, "0") : Buffer.from(ipToBytes(ip)).toString("hex");

export function rangeOf(cidr: string): IpRange {
  if (familyOf(cidr) === 4) {
    const size = 2 ** (32 - prefixOf(cidr));
    const first = Math.floor(ipv4Bits(cidr) / size) * size;
    return { first: BigInt(first), last: BigInt(first + size - 1) };
  }
  const hostMask = (1n << BigInt(128 - prefixOf(cidr))) - 1n;
  const first = ipToNumber(addressOf(cidr)) & ~hostMask;
  return { first, last: first | hostMask };
}

/**
 * The usable host range: without the network address and IPv4's broadcast, unless the subnet is too small to have them.
 */
export function hostRangeOf(cidr: string): IpRange {
  const { first, last } = rangeOf(cidr);
  if (last - first < 2n) return { first, last };
  return { first: first + 1n, last: familyOf(cidr) === 4 ? last - 1n : last };
}

export const inRange = ({ first, last }: IpRange, value: bigint): boolean => first <= value && value <= last;

/** The CIDR with its host bits cleared. */
export const networkOf = (cidr: string): string =>
  `${ipFromNumber(rangeOf(cidr).first, familyOf(cidr))}/${prefixOf(cidr)}`;

export const netmaskOf = (cidr: string): string => ipaddr.IPv4.subnetMaskFromPrefixLength(prefixOf(cidr)).toString();

/** Whether `inner`, an address or a CIDR, lies wholly inside `cidr`. */
export function contains(cidr: string, inner: string): boolean {
  const [family, length] = [familyOf(cidr), prefixOf(cidr)];
  if (family !== familyOf(inner) || prefixOf(inner) < length) return false;
  if (family === 6) return inRange(rangeOf(cidr), ipToNumber(addressOf(inner)));
  return length === 0 || (ipv4Bits(cidr) ^ ipv4Bits(inner)) >>> (32 - length) === 0;
}

export const overlaps = (a: string, b: string): boolean => contains(a, b) || contains(b, a);
