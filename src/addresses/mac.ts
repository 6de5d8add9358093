import { addressOf, ipFromBytes, ipToBytes, networkOf } from "./ip.ts";

export const BROADCAST_MAC = "ff:ff:ff:ff:ff:ff";

export const macToBytes = (mac: string): number[] => mac.split(":").map((octet) => Number.parseInt(octet, 16));

export const macFromBytes = (bytes: ArrayLike<number>): string =>
  Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(":");

/** Lower case with colons, from the colon, dash or dotted form; undefined for anything else. */
export function parseMac(text: string): string | undefined {
  if (/^[0-9a-f]{2}(:[0-9a-f]{2}){5}$/i.test(text)) return text.toLowerCase();
  if (!/^([0-9a-f]{2}(-[0-9a-f]{2}){5}|[0-9a-f]{4}(\.[0-9a-f]{4}){2})$/i.test(text)) return undefined;
  return macFromBytes(Buffer.from(text.replace(/[-.]/g, ""), "hex"));
}

export const isUnicastMac = (mac: string): boolean =>
  mac !== "00:00:00:00:00:00" && Number.parseInt(mac.slice(0, 2), 16) % 2 === 0;

/** The EUI-64 (SLAAC) address of a MAC in a /64 prefix. */
export function eui64(prefix: string, mac: string): string {
  const [a = 0, b = 0, c = 0, ...low] = macToBytes(mac);
  return ipFromBytes([...ipToBytes(addressOf(networkOf(prefix))).slice(0, 8), a ^ 2, b, c, 0xff, 0xfe, ...low]);
}

export const linkLocalOf = (mac: string): string => eui64("fe80::/64", mac);
