import { DROP, move, output, resubmit, setRegister } from "../ovs-lib/actions.ts";
import { type Action, type Flow, flow } from "../ovs-lib/flow.ts";

/**
 * The tables of br-int that every feature shares. A packet from a local port passes them in this order; one from
 * elsewhere joins at DELIVER. Each passes on at priority 0, so a feature takes part by adding flows above that.
 */
export const Stage = {
  CLASSIFY: 0,
  QOS: 40,
  FROM_PORT: 45,
  SWITCH: 50,
  DELIVER: 55,
  QOS_TO_PORT: 56,
  /** Only for a port whose MACs are not known beforehand. */
  LEARN_MAC: 57,
  OUTPUT: 58,
  /** These three take an untagged frame. What the first does not know goes to the second, and multicast to the third. */
  BY_MAC: 59,
  UNKNOWN_MAC: 67,
  FLOOD: 68,
  /** The flood list without HA routers, for ARP that cannot concern them. */
  FLOOD_BESIDE_HA: 69,
} as const;

/** Holds one flow that no packet reaches. When that is gone, the switch has restarted. */
export const CANARY_TABLE = 23;

/** The local VLAN of a packet's network. Only a packet from another bridge also carries it as a tag. */
export const NETWORK_REGISTER = "reg6";

/** Hands a packet of the network with this local VLAN to its local ports. */
export const deliver = (vlan: number): Action[] => [setRegister(NETWORK_REGISTER, vlan), resubmit(Stage.DELIVER)];

export const admitPort = (name: string, vlan: number): Flow =>
  flow(Stage.CLASSIFY, 9, { inPort: name }, [
    move("NXM_OF_IN_PORT[]", "NXM_NX_REG5[0..15]"),
    setRegister(NETWORK_REGISTER, vlan),
    resubmit(Stage.QOS),
  ]);

export const reachPort = (name: string, vlan: number, mac: string): Flow =>
  flow(Stage.BY_MAC, 20, { [NETWORK_REGISTER]: vlan, ethDst: mac }, [output(name)]);

/** Drops all that a port sends. The dead VLAN alone would let its ports talk to each other. */
export const shutPort = (name: string): Flow => flow(Stage.CLASSIFY, 200, { inPort: name }, DROP);
