import { listSome, type Node, nameOf, part } from "nucleon/internal";
import { FILTERED_IN_FLOWS, refuseMixedGroups } from "./guests.ts";
import { hybridFirewall } from "./hybrid.ts";
import { openflowFirewall } from "./openflow/index.ts";
import { firewallDriverOf } from "./options.ts";
import { refuseUnenforceable } from "./permits.ts";

const unbridgedNames = (node: Node): string => listSome(FILTERED_IN_FLOWS.all(node).map(({ port }) => nameOf(port)));

/** Under the iptables_hybrid driver, flows still do anti-spoofing, and the groups of a guest that has no Linux bridge. */
const checkUnbridged = part((node) => {
  const names = unbridgedNames(node);
  if (names)
    node.warn(`no qbr bridge stands before ${names}, so flows enforce the security groups there, not iptables`);
  refuseUnenforceable(node, "openvswitch", FILTERED_IN_FLOWS);
  return [];
});

export const renderFirewall = part(function* (node) {
  const driver = firewallDriverOf(node.config);
  if (driver === "noop") {
    const names = unbridgedNames(node);
    if (names) node.warn(`the firewall driver is noop, so nothing enforces the security groups of ${names}`);
    return;
  }
  refuseUnenforceable(node, driver);
  yield* refuseMixedGroups(node);
  if (driver === "iptables_hybrid") {
    yield* checkUnbridged(node);
    yield* hybridFirewall(node);
  }
  yield* openflowFirewall(node);
});
