// Conntrack flows. Every packet of a connection is checked against the rules for its first one, so removing a rule ends
// its connections both ways in the same bundle, with no conntrack flush.
import {
  type Action,
  action,
  DROP,
  type Flow,
  flow,
  type Match,
  NETWORK_REGISTER,
  resubmit,
  Stage,
} from "nucleon/internal";
import type { Guest } from "../guests.ts";
import { FILTERED_OFPORT, FILTERED_PORT, Flag, Fw, flags, IP_PROTOCOLS, setFlags } from "./layout.ts";

/** The zone and the marks are those of Neutron's driver, so that either can take connections over from the other. */
const ZONE = "zone=NXM_NX_REG6[0..15]";
const Mark = { LIVE: 0, ENDED: 1 } as const;

const commit = (mark: number, ...more: string[]): Action =>
  action(`ct(commit,${ZONE},exec(${[`set_field:${mark}->ct_mark`, ...more].join(",")}))`);
const CHECK_RULES = [resubmit(Fw.SERVICE), resubmit(Fw.GROUPS), resubmit(Fw.VERDICT)];
const ACCEPT = [resubmit(Fw.ACCEPT)];
const TRACK = action(`ct(table=${Fw.STATE},${ZONE})`);
const ECHO_REPLIES: Match[] = [
  { protocol: "icmp", icmpType: 0 },
  { protocol: "icmp6", icmpType: 129 },
];

/**
 * Sends a flow router's echo reply through conntrack again. The kernel cannot set an ICMP type, so ovs-vswitchd
 * executes those actions one by one, and the conntrack result is lost: the reply arrives with its request's state. The
 * second lookup runs in the kernel alone, which would keep that state without `ct_clear`.
 */
function* routerEchoReplyFlows(): Iterable<Flow> {
  for (const reply of ECHO_REPLIES)
    yield flow(Fw.STATE, 60, { ...reply, ctState: "-rpl", ...flags(0, Flag.LEAVING | Flag.RETRACKED) }, [
      setFlags(Flag.RETRACKED),
      action("ct_clear"),
      TRACK,
    ]);
}

function* stateFlows(): Iterable<Flow> {
  yield* routerEchoReplyFlows();
  // Check invalid ICMP against the rules: conntrack knows only a few types, and a rule may name any.
  for (const protocol of ["icmp", "icmp6"] as const)
    yield flow(Fw.STATE, 50, { protocol, ctState: "+inv+trk" }, CHECK_RULES);
  yield flow(Fw.STATE, 40, { ctState: "+inv+trk" }, DROP);
  yield flow(Fw.STATE, 31, { ctState: "+rel+trk", ctMark: Mark.ENDED }, DROP);
  yield flow(Fw.STATE, 30, { ctState: "+rel+trk" }, ACCEPT);

  const reply = Flag.TRACKED | Flag.REPLY;
  yield flow(Fw.STATE, 20, { ctState: "+rpl+trk", ...flags(Flag.LEAVING) }, [
    setFlags(reply, Flag.EGRESS),
    ...CHECK_RULES,
  ]);
  yield flow(Fw.STATE, 20, { ctState: "+rpl+trk", ...flags(0, Flag.LEAVING) }, [
    setFlags(reply | Flag.EGRESS),
    ...CHECK_RULES,
  ]);
  yield flow(Fw.STATE, 10, { ctState: "+trk" }, [setFlags(Flag.TRACKED), ...CHECK_RULES]);
  yield flow(Fw.STATE, 0, {}, DROP);
}

function* verdictFlows(): Iterable<Flow> {
  const allowed = flags(Flag.ALLOWED | Flag.TRACKED);
  yield flow(Fw.VERDICT, 31, { ...allowed, ctState: "+new+trk" }, [resubmit(Fw.COMMIT)]);
  yield flow(Fw.VERDICT, 30, { ...allowed, ctMark: Mark.ENDED }, [resubmit(Fw.COMMIT)]);
  yield flow(Fw.VERDICT, 20, flags(Flag.ALLOWED), ACCEPT);
  for (const protocol of IP_PROTOCOLS) {
    yield flow(
      Fw.VERDICT,
      10,
      { protocol, ...flags(Flag.TRACKED, Flag.COPY), ctState: "+est+trk", ctMark: Mark.LIVE },
      [commit(Mark.ENDED)],
    );
    yield flow(Fw.COMMIT, 0, { protocol }, [commit(Mark.LIVE), ...ACCEPT]);
  }
  yield flow(Fw.VERDICT, 0, {}, DROP);
}

export function* trackingFlows(): Iterable<Flow> {
  for (const protocol of IP_PROTOCOLS) {
    yield flow(Fw.TRACK, 20, { protocol, ...flags(Flag.STATEFUL) }, [TRACK]);
    yield flow(Fw.TRACK, 10, { protocol }, CHECK_RULES);
  }
  yield flow(Fw.TRACK, 0, {}, DROP);
  yield* stateFlows();
  yield* verdictFlows();
}

export const acceptFlows = (): Flow[] => [
  flow(Fw.ACCEPT, 20, flags(Flag.LEAVING), [resubmit(Stage.SWITCH)]),
  flow(Fw.ACCEPT, 10, flags(Flag.COPY), [action(`output:${FILTERED_OFPORT}`)]),
  flow(Fw.ACCEPT, 0, {}, [resubmit(Stage.QOS_TO_PORT)]),
];

/**
 * Accepts what returns from conntrack for a guest that iptables filters. Just after a change of driver, the datapath's
 * cached flows still send its packets there, and they would find no rules.
 */
export const leaveToIptables = ({ ofport }: Guest): Flow =>
  flow(Fw.STATE, 70, { [FILTERED_PORT]: [ofport, 0xffff] }, ACCEPT);

/** Stores the source MAC of a request to a guest in ct_label, for `requestedBy`. */
export const requesterFlows = (): Flow[] =>
  IP_PROTOCOLS.map((protocol) =>
    flow(Fw.COMMIT, 5, { protocol, ...flags(0, Flag.LEAVING | Flag.REPLY) }, [
      commit(Mark.LIVE, "move:NXM_OF_ETH_SRC[]->NXM_NX_CT_LABEL[0..47]"),
      ...ACCEPT,
    ]),
  );

export const requestedBy = (mac: string): Match => ({ ctLabel: `0x${mac.replaceAll(":", "").replace(/^0+/, "")}` });

/**
 * Skips the sender's commit when the receiver is on this node, since the two share one conntrack entry. An entry for a
 * packet that the receiver refused would turn the receiver's own requests into replies.
 */
export const leaveCommitTo = ({ vlan }: Guest, mac: string): Flow =>
  flow(Fw.COMMIT, 10, { ...flags(Flag.LEAVING), [NETWORK_REGISTER]: vlan, ethDst: mac }, ACCEPT);
