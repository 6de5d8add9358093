// Where br-router keeps a packet's next hop. An IPv4 address takes one register, and an IPv6 address four.
import {
  type Action,
  addressOf,
  bitsOf,
  type Family,
  familyOf,
  hex,
  ipToNumber,
  type Match,
  move,
  prefixOf,
  setField,
} from "nucleon/internal";
import { NEXT_HOP, NEXT_HOP_FIELD, SNAT_HOP } from "./tables.ts";

export const FAMILIES = [4, 6] as const;

export const FIELDS = {
  4: {
    protocol: "ip",
    source: "NXM_OF_IP_SRC[]",
    destination: "NXM_OF_IP_DST[]",
    nextHop: { name: NEXT_HOP, field: NEXT_HOP_FIELD, words: [NEXT_HOP] },
    snatHop: { name: SNAT_HOP, field: "NXM_NX_REG3[]" },
  },
  6: {
    protocol: "ipv6",
    source: "NXM_NX_IPV6_SRC[]",
    destination: "NXM_NX_IPV6_DST[]",
    nextHop: { name: "xxreg3", field: "NXM_NX_XXREG3[]", words: ["reg12", "reg13", "reg14", "reg15"] },
    snatHop: { name: "xxreg2", field: "NXM_NX_XXREG2[]" },
  },
} as const;

export const protocolOf = (address: string): "ip" | "ipv6" => FIELDS[familyOf(address)].protocol;

export const setNextHop = (ip: string): Action => setField(FIELDS[familyOf(ip)].nextHop.name, hex(ipToNumber(ip)));

export const setSnatHop = (family: Family, ip: string | undefined): Action =>
  setField(FIELDS[family].snatHop.name, hex(ip ? ipToNumber(ip) : 0));

export const nextHopIsDestination = (family: Family): Action =>
  move(FIELDS[family].destination, FIELDS[family].nextHop.field);

export const nextHopIsSnat = (family: Family): Action =>
  move(FIELDS[family].snatHop.field, FIELDS[family].nextHop.field);

/** Packets on a network whose next hop is this address, or lies in this CIDR. */
export function toNextHop(vlan: number, cidr: string): Match {
  const family = familyOf(cidr);
  const address = ipToNumber(addressOf(cidr));
  const match: Match = { protocol: FIELDS[family].protocol, vlan };
  for (const [index, register] of FIELDS[family].nextHop.words.entries()) {
    const word = Number((address >> BigInt(bitsOf(family) - 32 * (index + 1))) & 0xffffffffn);
    const length = prefixOf(cidr) - 32 * index;
    if (length > 0) match[register] = length >= 32 ? word : [word, 2 ** 32 - 2 ** (32 - length)];
  }
  return match;
}
