// The rule tables are resubmitted to once for each of a port's groups, and only set the ALLOWED flag.
import {
  type Action,
  action,
  DROP,
  type Flow,
  type FlowsObject,
  flow,
  flows,
  labelOf,
  type Match,
  type Node,
  resubmit,
  setRegister,
} from "nucleon/internal";
import { type Guest, groupNumber } from "../guests.ts";
import type { Direction, Members, Permit, Permits } from "../permits.ts";
import type { SecurityGroup } from "../resources.ts";
import { FILTERED_PORT, Flag, Fw, flags, GROUP, ipOf, SERVICE, setFlags } from "./layout.ts";
import { allowedServices } from "./services.ts";
import { requestedBy, requesterFlows } from "./tracking.ts";

const ALLOW = [setFlags(Flag.ALLOWED)];
const conjunction = (id: number, clause: 1 | 2): Action[] => [action(`conjunction(${id},${clause}/2)`)];
const remoteIs = (direction: Direction, cidr: string): Match =>
  direction === "ingress" ? { ipSrc: cidr } : { ipDst: cidr };

const ADDRESS_FIELDS = [
  ["ip", "NXM_OF_IP_SRC[]", "NXM_OF_IP_DST[]"],
  ["ipv6", "NXM_NX_IPV6_SRC[]", "NXM_NX_IPV6_DST[]"],
] as const;

/**
 * Tries rules without a remote first, since their megaflows cover all addresses. For the others, a reply's source and
 * destination are swapped during the lookup, so that it matches as its request.
 */
export function* sharedRuleFlows(): Iterable<Flow> {
  yield flow(Fw.OPEN_RULES, 30, flags(Flag.ALLOWED), []);
  for (const [protocol, source, destination] of ADDRESS_FIELDS) {
    const swap = action(`push:${source},push:${destination},pop:${source},pop:${destination}`);
    yield flow(Fw.OPEN_RULES, 10, { protocol, ...flags(Flag.REPLY) }, [swap, resubmit(Fw.REMOTE_RULES), swap]);
  }
  yield flow(Fw.OPEN_RULES, 0, {}, [resubmit(Fw.REMOTE_RULES)]);
  yield flow(Fw.REMOTE_RULES, 0, {}, DROP);
}

export const membershipFlow = (node: Node, { ofport, filter }: Guest): Flow =>
  flow(
    Fw.GROUPS,
    10,
    { [FILTERED_PORT]: [ofport, 0xffff] },
    (filter?.groups ?? []).flatMap((group) => [setRegister(GROUP, groupNumber(node, group)), resubmit(Fw.OPEN_RULES)]),
  );

function* memberFlows(id: number, direction: Direction, { family, cidrs, widePairs }: Members): Iterable<Flow> {
  const [protocol, clause] = [ipOf(family), conjunction(id, 1)];
  yield flow(Fw.REMOTE_RULES, 10, { conjunctionId: id }, ALLOW);
  for (const cidr of cidrs) yield flow(Fw.REMOTE_RULES, 10, { protocol, ...remoteIs(direction, cidr) }, clause);
  for (const { ip_address, mac_address } of widePairs) {
    const match: Match = { protocol, ...remoteIs(direction, ip_address) };
    const mac = direction === "ingress" ? { ethSrc: mac_address } : { ethDst: mac_address };
    yield flow(Fw.REMOTE_RULES, 10, { ...match, ...mac, ...flags(0, Flag.REPLY) }, clause);
    // Match the requester's MAC from ct_label, since the guest's own reply may go back through a router.
    const macInReply = direction === "ingress" ? requestedBy(mac_address) : { ethSrc: mac_address };
    yield flow(Fw.REMOTE_RULES, 10, { ...match, ...macInReply, ...flags(Flag.REPLY) }, clause);
  }
}

/**
 * The groups' rules. Those with the same remote and direction share a conjunction: any member, and any of those rules.
 */
export function* groupFlows(node: Node, groups: readonly SecurityGroup[], permits: Permits): Iterable<FlowsObject> {
  const remotes = new Map<number, FlowsObject>();
  let needsRequester = false;
  const conjunctionFor = (direction: Direction, members: Members): number => {
    needsRequester ||= direction === "ingress" && members.widePairs.length > 0;
    const id = node.allocator.number(
      { name: "conjunction", min: 1, max: 2 ** 24 },
      `${members.key}/${direction}`,
    ) as number;
    if (!remotes.has(id))
      remotes.set(id, flows(node.integrationBridge, members.label, memberFlows(id, direction, members)));
    return id;
  };
  const flowsOf = (group: SecurityGroup, permit: Permit): Flow[] =>
    allowedServices(permit).map((service) => {
      const { direction, family, prefix, members } = permit;
      const match: Match = {
        protocol: ipOf(family),
        [GROUP]: groupNumber(node, group),
        [SERVICE]: service,
        ...(direction === "egress" ? flags(Flag.EGRESS) : flags(0, Flag.EGRESS)),
      };
      if (members) return flow(Fw.REMOTE_RULES, 10, match, conjunction(conjunctionFor(direction, members), 2));
      if (prefix) return flow(Fw.REMOTE_RULES, 20, { ...match, ...remoteIs(direction, prefix) }, ALLOW);
      return flow(Fw.OPEN_RULES, 20, match, ALLOW);
    });

  for (const group of groups) {
    const list = permits.of(group, "openvswitch").flatMap((permit) => flowsOf(group, permit));
    yield flows(node.integrationBridge, labelOf("security_groups", group), list);
  }
  yield* remotes.values();
  if (needsRequester) yield flows(node.integrationBridge, "firewall", requesterFlows());
}
