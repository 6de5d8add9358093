import { type HostObject, listSome, type Node, nameOf } from "nucleon/internal";
import { type Guest, groupsUsedBy, guestsOf, refuseMixedGroups } from "./guests.ts";
import { behindBridge, hybridFirewall } from "./hybrid.ts";
import { openflowFirewall } from "./openflow/index.ts";
import { firewallDriverOf } from "./options.ts";
import { Permits, refuseUnenforceable } from "./permits.ts";

const filteredNames = (guests: readonly Guest[]): string =>
  listSome(guests.filter(({ filter }) => filter).map(({ port }) => nameOf(port)));

/** The iptables_hybrid driver. Flows still do anti-spoofing, and the groups of a guest that has no Linux bridge. */
function* renderHybrid(node: Node, guests: readonly Guest[], permits: Permits): Iterable<HostObject> {
  const bridged = new Map(guests.map((guest) => [guest, behindBridge(node, guest)]));
  const direct = guests.filter((guest) => !bridged.get(guest));
  const names = filteredNames(direct);
  if (names)
    node.warn(`no qbr bridge stands before ${names}, so flows enforce the security groups there, not iptables`);
  for (const { id } of groupsUsedBy(direct))
    refuseUnenforceable(node, node.where("security_group_rules", "security_group_id", id), "openvswitch");

  yield* hybridFirewall(
    node,
    [...bridged.values()].filter((guest) => guest !== undefined),
    permits,
  );
  yield* openflowFirewall(node, guests, permits, new Set(guests.filter((guest) => bridged.get(guest))));
}

export function* renderFirewall(node: Node): Iterable<HostObject> {
  const driver = firewallDriverOf(node.config);
  const guests = guestsOf(node);
  if (driver === "noop") {
    const names = filteredNames(guests);
    if (names) node.warn(`the firewall driver is noop, so nothing enforces the security groups of ${names}`);
    return;
  }
  refuseUnenforceable(node, node.cloud.security_group_rules, driver);
  refuseMixedGroups(node);
  yield* (driver === "openvswitch" ? openflowFirewall : renderHybrid)(node, guests, new Permits(node));
}
