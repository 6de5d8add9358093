import { learnedCookie } from "./cookies.ts";
import { type Action, hex, type Masked, masked, portRef, type Register } from "./flow.ts";

/** For an action that has no function here. Its text must never hold users' input. */
export const action = (text: string): Action => text as Action;

export const DROP: readonly Action[] = [];
export const NORMAL = action("NORMAL");
export const IN_PORT = action("IN_PORT");
export const POP_VLAN = action("pop_vlan");
export const DECREMENT_TTL = action("dec_ttl");

export const output = (port: string): Action => action(`output:${portRef(port)}`);
export const resubmit = (table: number): Action => action(`resubmit(,${table})`);
export const move = (from: string, to: string): Action => action(`move:${from}->${to}`);
export const load = (value: number | bigint, to: string): Action => action(`load:${hex(value)}->${to}`);
export const setField = (field: string, value: string | number): Action => action(`set_field:${value}->${field}`);

export const setEthSrc = (mac: string): Action => setField("eth_src", mac);
export const setEthDst = (mac: string): Action => setField("eth_dst", mac);
export const setTunnelId = (id: number): Action => setField("tun_id", hex(id));
export const setRegister = (register: Register, value: Masked): Action => setField(register, masked(value));

const VLAN_PRESENT = 0x1000;

/** Rewrites the VLAN id of a tagged packet. */
export const setVlan = (vlan: number): Action => setField("vlan_vid", VLAN_PRESENT | vlan);

/** Tags an untagged packet. */
export const pushVlan = (vlan: number): Action => action(`push_vlan:0x8100,${setVlan(vlan)}`);

/** ARP responder: turns a request into the reply, and sends it out of the ingress port. */
export const answerArp = (ip: string, mac: string, back = IN_PORT): Action[] => [
  move("NXM_OF_ETH_SRC[]", "NXM_OF_ETH_DST[]"),
  setEthSrc(mac),
  setField("arp_op", 2),
  move("NXM_NX_ARP_SHA[]", "NXM_NX_ARP_THA[]"),
  move("NXM_OF_ARP_SPA[]", "NXM_OF_ARP_TPA[]"),
  setField("arp_sha", mac),
  setField("arp_spa", ip),
  back,
];

/**
 * A learn action for MAC learning on tunnels: traffic to the packet's source MAC leaves untagged, by the same tunnel
 * and key. The learned flows are deleted with the last flow that learns under the same `cookieName`.
 */
export const learnTunnelSource = (
  table: number,
  cookieName: string,
  extra: readonly string[] = [],
  { seconds, priority } = { seconds: 300, priority: 1 },
): Action =>
  action(
    `learn(${[
      `table=${table},hard_timeout=${seconds},priority=${priority},delete_learned,cookie=${learnedCookie(cookieName)}`,
      "NXM_OF_VLAN_TCI[0..11],NXM_OF_ETH_DST[]=NXM_OF_ETH_SRC[]",
      "load:0->NXM_OF_VLAN_TCI[],load:NXM_NX_TUN_ID[]->NXM_NX_TUN_ID[]",
      ...extra,
      "output:NXM_OF_IN_PORT[]",
    ].join(",")})`,
  );
