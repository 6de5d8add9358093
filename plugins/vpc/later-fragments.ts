// Floating IP NAT of non-first TCP and UDP fragments on the userspace datapath. When that sets an address, it updates an
// L4 checksum even in a fragment that has none, and so corrupts the payload. The slow path sets the address instead.
import { type Action, type Flow, flow, type Node, resubmit, setRegister } from "nucleon/internal";
import { NO_ERRORS } from "./faults.ts";
import { asNumber, EXIT, FAULT, Fault, NEW_ADDRESS, RouterTable as Table } from "./tables.ts";

type Side = typeof Fault.NEW_SOURCE | typeof Fault.NEW_DESTINATION;

/** How an inbound packet goes on, whether the datapath or the slow path has set its destination. */
export const AFTER_DNAT = [NO_ERRORS, resubmit(Table.METER_IN), resubmit(Table.V2_ROUTING)];

/** A subroutine that returns for every packet whose address the datapath can set. */
export const divertLaterFragment = (side: Side, address: string): Action[] => [
  setRegister(FAULT, side),
  setRegister(NEW_ADDRESS, asNumber(address)),
  resubmit(Table.LATER_FRAGMENT),
];

export function* laterFragmentStages(node: Node): Iterable<Flow> {
  if (node.datapathType === "system") return;
  for (const protocol of ["tcp", "udp"] as const)
    yield flow(Table.LATER_FRAGMENT, 1, { protocol, fragment: "later" }, [resubmit(Table.SLOW_PATH), EXIT]);
  yield flow(Table.TRANSLATED, 1, { [FAULT]: Fault.NEW_SOURCE }, [NO_ERRORS, resubmit(Table.V2_FIP)]);
  yield flow(Table.TRANSLATED, 1, { [FAULT]: Fault.NEW_DESTINATION }, AFTER_DNAT);
}
