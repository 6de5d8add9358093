import { ipToBytes } from "./ip.ts";
import { BROADCAST_MAC, macToBytes } from "./mac.ts";

export interface Arp {
  mac: string;
  ip: string;
  /** The target IP. Without one the frame is a gratuitous ARP for `ip`. */
  target?: string;
  isReply?: boolean;
  vlan?: number;
}

/** A broadcast ARP frame whose sender is `mac` and `ip`. */
export function arpFrame({ mac, ip, target = ip, isReply = false, vlan }: Arp): Buffer {
  const [own, broadcast] = [macToBytes(mac), macToBytes(BROADCAST_MAC)];
  const tag = vlan === undefined ? [] : [0x81, 0, vlan >> 8, vlan & 0xff];
  const header = [0x08, 0x06, 0, 1, 0x08, 0, 6, 4, 0, isReply ? 2 : 1];
  const addresses = [own, ipToBytes(ip), isReply ? own : broadcast, ipToBytes(target)];
  return Buffer.from([broadcast, own, tag, header, ...addresses].flat());
}
