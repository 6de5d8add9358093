// The rule tables are resubmitted to once for each of a port's groups, and only set the ALLOWED flag.
import {
  type Action,
  action,
  DROP,
  type Flow,
  type FlowOwner,
  flow,
  flows,
  type HostObject,
  type Match,
  type Node,
  ownerOf,
  part,
  resubmit,
  setRegister,
  stretchesOf,
} from "nucleon/internal";
import { FILTERED_IN_FLOWS, type Guest, groupNumber } from "../guests.ts";
import {
  type Direction,
  isRemoteInUse,
  keyOf,
  membersOf,
  type Permit,
  permitOf,
  type Remote,
  rulesOf,
} from "../permits.ts";
import type { MemberPair, SecurityGroupRule } from "../resources.ts";
import { FILTERED_PORT, Flag, Fw, flags, GROUP, ipOf, OWNER, SERVICE, setFlags } from "./layout.ts";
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
    (filter?.groupIds ?? []).flatMap((id) => [setRegister(GROUP, groupNumber(node, id)), resubmit(Fw.OPEN_RULES)]),
  );

/** Rules with the same remote and direction share a conjunction: any member, and any of those rules. */
interface Conjunction {
  remote: Remote;
  direction: Direction;
}

const holderOf = ({ remote, direction }: Conjunction): string => `${keyOf(remote)}/${direction}`;

const idOf = (node: Node, shared: Conjunction): number =>
  node.allocator.number({ name: "conjunction", min: 1, max: 2 ** 24 }, holderOf(shared)) as number;

function* widePairFlows(id: number, { remote, direction }: Conjunction, pairs: readonly MemberPair[]): Iterable<Flow> {
  const clause = conjunction(id, 1);
  for (const { ip_address, mac_address } of pairs) {
    const match: Match = { protocol: ipOf(remote.family), ...remoteIs(direction, ip_address) };
    const mac = direction === "ingress" ? { ethSrc: mac_address } : { ethDst: mac_address };
    yield flow(Fw.REMOTE_RULES, 10, { ...match, ...mac, ...flags(0, Flag.REPLY) }, clause);
    // Match the requester's MAC from ct_label, since the guest's own reply may go back through a router.
    const macInReply = direction === "ingress" ? requestedBy(mac_address) : { ethSrc: mac_address };
    yield flow(Fw.REMOTE_RULES, 10, { ...match, ...macInReply, ...flags(Flag.REPLY) }, clause);
  }
}

const addressFlows = part(function* (node, _first: string, cidrs: string[], shared: Conjunction, owner: FlowOwner) {
  const [protocol, clause] = [ipOf(shared.remote.family), conjunction(idOf(node, shared), 1)];
  const list = cidrs.map((cidr) =>
    flow(Fw.REMOTE_RULES, 10, { protocol, ...remoteIs(shared.direction, cidr) }, clause),
  );
  yield flows(node.integrationBridge, owner, list);
});

const memberFlows = part(function* (node, _holder: string, shared: Conjunction, owner: FlowOwner) {
  const id = idOf(node, shared);
  const { cidrs, widePairs } = membersOf(node, shared.remote);
  yield flows(node.integrationBridge, owner, [
    flow(Fw.REMOTE_RULES, 10, { conjunctionId: id }, ALLOW),
    ...widePairFlows(id, shared, widePairs),
  ]);
  for (const [first, stretch] of stretchesOf(cidrs, String)) yield* addressFlows(node, first, stretch, shared, owner);
  if (shared.direction === "ingress" && widePairs.length > 0)
    yield flows(node.integrationBridge, OWNER, requesterFlows());
});

/** The members of a security group or an address group, for each conjunction that has it as its remote. */
function* remoteFlows(
  node: Node,
  collection: Remote["collection"],
  id: string,
  owner: FlowOwner,
): Iterable<HostObject> {
  for (const family of [4, 6] as const)
    for (const direction of ["ingress", "egress"] as const) {
      const shared = { remote: { collection, id, family }, direction };
      if (isRemoteInUse(node, shared.remote, "openvswitch", FILTERED_IN_FLOWS, direction))
        yield* memberFlows(node, holderOf(shared), shared, owner);
    }
}

const permitFlows = (node: Node, permit: Permit): Flow[] =>
  allowedServices(permit).map((service) => {
    const { rule, direction, family, prefix, remote } = permit;
    const match: Match = {
      protocol: ipOf(family),
      [GROUP]: groupNumber(node, rule.security_group_id),
      [SERVICE]: service,
      ...(direction === "egress" ? flags(Flag.EGRESS) : flags(0, Flag.EGRESS)),
    };
    if (remote) return flow(Fw.REMOTE_RULES, 10, match, conjunction(idOf(node, { remote, direction }), 2));
    if (prefix) return flow(Fw.REMOTE_RULES, 20, { ...match, ...remoteIs(direction, prefix) }, ALLOW);
    return flow(Fw.OPEN_RULES, 20, match, ALLOW);
  });

const ruleFlows = part(function* (node, _first: string, rules: SecurityGroupRule[], owner: FlowOwner) {
  yield flows(
    node.integrationBridge,
    owner,
    rules.flatMap((rule) => permitFlows(node, permitOf(rule))),
  );
});

const securityGroupFlows = part(function* (node, id: string) {
  const owner = ownerOf("security_groups", node.get("security_groups", id));
  const rules = FILTERED_IN_FLOWS.uses(node, id) ? rulesOf(node, id, "openvswitch") : [];
  for (const [first, stretch] of stretchesOf(rules, (rule) => rule.id)) yield* ruleFlows(node, first, stretch, owner);
  yield* remoteFlows(node, "security_groups", id, owner);
});

const addressGroupFlows = part((node, id: string) =>
  remoteFlows(node, "address_groups", id, ownerOf("address_groups", node.get("address_groups", id))),
);

/** The groups' rules and members. A group is known by its id, so that its parts outlast a change of its addresses. */
export const groupFlows = part(function* (node) {
  for (const { id } of node.cloud.security_groups) yield* securityGroupFlows(node, id);
  for (const { id } of node.cloud.address_groups) yield* addressGroupFlows(node, id);
});
