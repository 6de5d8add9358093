import { ipToBytes } from "./ip.ts";
import { BROADCAST_MAC, macToBytes } from "./mac.ts";

export interface Arp {
  mac: string;
  ip: string;
  /** The address that is asked for. Without one the frame is gratuitous: it only says where `ip` is. */
  target?: string;
  isReply?: boolean;
  vlan?: number;
}

/** A broadcast ARP frame from the holder of `mac` and `ip`. */
export function arpFrame({ mac, ip, target = ip, isReply = false, vlan }: Arp): Buffer {
  const [own, everyone] = [macToBytes(mac), macToBytes(BROADCAST_MAC)];
  const tag = vlan === undefined ? [] : [0x81, 0, vlan >> 8, vlan & 0xff];
  const header = [0x08, 0x06, 0, 1, 0x08, 0, 6, 4, 0, isReply ? 2 : 1];
  const addresses = [own, ipToBytes(ip), isReply ? own : everyone, ipToBytes(target)];
  return Buffer.from([everyone, own, tag, header, ...addresses].flat());
}
