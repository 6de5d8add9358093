import { fileURLToPath } from "node:url";
import type { Machine } from "../support/lab.ts";

const CLIENT = fileURLToPath(new URL("client.py", import.meta.url));

export const hex = (text: string): string => Buffer.from(text).toString("hex");

interface Message {
  /** In hex, by code. */
  options: Record<number, string>;
  /** For a renewal: the guest's address, and the server's. */
  from?: string;
  to?: string;
  /** Makes it DHCPv6. */
  type6?: number;
}

/** One hand-made DHCP message from a guest, and the reply. */
export async function exchange(guest: Machine, message: Message) {
  const ask = { mac: guest.info.mac_address, seconds: 20, ...message };
  return JSON.parse(await guest.run(["python3", CLIENT, JSON.stringify(ask)]));
}

/** What a client that asks for these codes is offered. It names no size, so the reply has at most 576 bytes. */
export const offer = (guest: Machine, codes: number[], options: Message["options"] = {}) =>
  exchange(guest, { options: { 53: "01", 55: Buffer.from([1, 3, 6, 12, 15, ...codes]).toString("hex"), ...options } });
