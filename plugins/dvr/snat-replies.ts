// Routes a VM's replies to the SNAT namespace in spite of its floating IP, for connections that were DNATed there.
// Their requests go from `sg-` straight to the VM, so this namespace knows them only as connections without NAT.
import {
  type ConnectionFilter,
  chains,
  type HostObject,
  hex,
  hostCidr,
  type Node,
  PROTOCOL_NUMBERS,
  type Router,
  type RuleSetId,
} from "nucleon/internal";
import { type AssociatedFloatingIp, snatRepliesHook } from "../l3/index.ts";
import { snatTableOf } from "./snat.ts";

const TO_SNAT = 0x4;
const MARK = `-j MARK --set-xmark ${hex(TO_SNAT)}/0xffffffff`;
const CHAIN = "to-snat";

/** `priority` is that of the routing rule, which must come before the floating IP's. */
export function* snatReplies(
  node: Node,
  router: Router,
  set: RuleSetId,
  fip: AssociatedFloatingIp,
  priority: number,
): Iterable<HostObject> {
  const { floating_ip_address: floating, fixed_ip_address: fixed } = fip;
  const served = snatRepliesHook.ask(node, fip).flat();
  const table = served.length > 0 ? snatTableOf(node, router, fixed) : undefined;
  if (table === undefined) return;
  const { netns } = set;
  const from = hostCidr(fixed);
  yield { kind: "rule", netns, family: 4, priority, from, mark: TO_SNAT, table };
  yield* chains(set, 4, "mangle", {
    // A connection with NAT is the floating IP's, whichever side opened it.
    PREROUTING: [`-s ${from} -m conntrack ! --ctstate SNAT,DNAT -j $${CHAIN}`],
    // "Destination unreachable" is how a closed UDP port replies.
    [CHAIN]: [`-s ${from} -p icmp -m icmp --icmp-type 3 ${MARK}`],
  });

  for (const { protocol, first, last } of served) {
    const ports = first === last ? first : `${first}:${last}`;
    const notOpening = protocol === "tcp" ? " ! --tcp-flags SYN,ACK SYN" : "";
    yield* chains(set, 4, "mangle", {
      [CHAIN]: [`-s ${from} -p ${protocol} -m ${protocol} --sport ${ports}${notOpening} ${MARK}`],
    });
    const sent: ConnectionFilter = {
      family: 4,
      protocol: PROTOCOL_NUMBERS[protocol],
      source: fixed,
      sourcePorts: [first, last],
    };
    yield {
      kind: "connections",
      netns,
      id: `${protocol} replies of ${fixed} port ${ports}`,
      // Without the mark, their packets would leave by the veth untranslated.
      filters: [{ ...sent, replyDestination: fixed }],
      // Replies from before this node applied took the floating IP, and would keep it while their client retries.
      displaces: protocol === "udp" ? [{ ...sent, replyDestination: floating, unreplied: true }] : undefined,
    };
  }
}
