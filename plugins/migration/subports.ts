// A hypervisor announces only a NIC's own MAC, and knows nothing of the subports of a trunk.
import {
  action,
  type Flow,
  flow,
  NETWORK_REGISTER,
  type Node,
  type Port,
  portRef,
  resubmit,
  Stage,
  setEthSrc,
  setField,
  setRegister,
} from "nucleon/internal";
import { RARP } from "../firewall/index.ts";
import { subPortsOf, trunkOn } from "../trunk/index.ts";
import { workingDevicesOf } from "./migrating.ts";
import { Table } from "./resumed.ts";

/** Open vSwitch gives up on a frame after 4,096 table look-ups, and each copy takes a dozen. */
const MAX_ANNOUNCED = 200;

/** Repeats a parent's RARP as if each of its subports had sent it. */
export function* subPortAnnouncements(node: Node, parent: Port): Iterable<Flow> {
  const trunk = trunkOn(node, parent.id);
  const vlanOf = ({ network_id }: Port): number => node.localVlan(node.get("networks", network_id));
  const copies = (trunk ? subPortsOf(node, trunk) : []).slice(0, MAX_ANNOUNCED).flatMap(({ port_id }) => {
    const port = node.lookup("ports", port_id);
    const [device] = port ? workingDevicesOf(node, port) : [];
    if (!port || !device) return [];
    const asSubPort = [
      setEthSrc(port.mac_address),
      ...["arp_sha", "arp_tha"].map((field) => setField(field, port.mac_address)),
      setField("in_port", portRef(device)),
      setRegister(NETWORK_REGISTER, vlanOf(port)),
    ];
    return action(`clone(${[...asSubPort, resubmit(Stage.SWITCH)].join(",")})`);
  });
  const fromParent = { ethType: RARP, [NETWORK_REGISTER]: vlanOf(parent), ethSrc: parent.mac_address };
  if (copies.length > 0) yield flow(Table.MIGRATION_SUBPORTS, 1, fromParent, copies);
}
