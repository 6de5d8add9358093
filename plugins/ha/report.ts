// A survey in words and in metrics, for `status`, `doctor`, `/healthz` and `/metrics`.
import { type Gauge, type HealthReport, listSome } from "nucleon/internal";
import { UNFINISHED_DRAIN } from "./monitor.ts";
import type { PeerState, Survey } from "./survey.ts";

export interface Remark {
  check: "peer" | "router";
  subject: string;
  status: "ok" | "warning" | "failed";
  message: string;
  cure?: string;
}

const MOST_NAMED = 20;

function remarkOnPeer({ name, local_ip, state, drained, lost_routers }: PeerState): Remark {
  const topic = { check: "peer", subject: name } as const;
  if (state === "up") return { ...topic, status: "ok", message: drained ? "is up, and drained" : "is up" };
  const lost = lost_routers.length > 0 ? listSome(lost_routers, MOST_NAMED) : undefined;
  if (state === "unheard")
    return {
      ...topic,
      status: "warning",
      message: `is down, or has yet to apply: it has never answered BFD${lost ? `; no other host can run ${lost}` : ""}`,
      cure: `Apply on ${name}, and check the underlay to ${local_ip}.`,
    };
  return {
    ...topic,
    // A peer whose routers run elsewhere, as in planned maintenance, is no failure of this node's.
    status: lost ? "failed" : "warning",
    message: `is down${lost ? `, and has taken these routers with it: ${lost}` : ""}`,
    cure: `Check ${name}, and the underlay to ${local_ip}.`,
  };
}

export const remarksOf = ({ peers, ha_routers, drained }: Survey): Remark[] => [
  ...peers.map(remarkOnPeer),
  ...ha_routers.map(({ name, ha_state, gives_way }): Remark => {
    const topic = { check: "router", subject: name } as const;
    const state = `is ${ha_state}${drained ? ", and this host is drained" : ""}`;
    if (gives_way.length === 0) return { ...topic, status: "ok", message: state };
    const message = `${state}; this host gives way, as ${gives_way.join(" and ")}`;
    const cure = gives_way.includes(UNFINISHED_DRAIN)
      ? "If none is running, run `nucleon host drain` again, or `nucleon host undrain`."
      : "Mend that. If the router's other hosts are dead, run `nucleon host reclaim --force`.";
    return { ...topic, status: "failed", message, cure };
  }),
];

export const sentenceOf = ({ check, subject, message }: Remark): string => `${check} ${subject} ${message}`;

function gaugesOf({ peers, ha_routers, drained }: Survey): Gauge[] {
  const perPeer = (name: string, help: string, value: (peer: PeerState) => boolean): Gauge => ({
    name,
    help,
    samples: peers.map((peer) => [{ peer: peer.name }, Number(value(peer))]),
  });
  return [
    { name: "drained", help: "1 while this host is drained.", samples: [[{}, Number(drained)]] },
    perPeer("peer_up", "1 while the peer answers BFD.", ({ state }) => state === "up"),
    perPeer("peer_drained", "1 while the peer is drained.", (peer) => peer.drained),
    {
      name: "router_active",
      help: "1 while the HA router is active here, and 0 while it stands by.",
      samples: ha_routers.map(({ id, name, ha_state }) => [{ router: name, id }, Number(ha_state === "active")]),
    },
    {
      name: "router_lost",
      help: "A router that a silent peer carries, and that no other host can run.",
      samples: peers.flatMap(({ name, lost_routers }) =>
        [...new Set(lost_routers)].map((router) => [{ router, peer: name }, 1] as const),
      ),
    },
  ];
}

export function healthOf(survey: Survey): HealthReport {
  // Leave out the peers that are up, so that a node with nothing to say answers just "ok".
  const remarks = remarksOf(survey).filter(({ check, status }) => check === "router" || status !== "ok");
  const { problems = [], notes = [] } = Object.groupBy(remarks, ({ status }) =>
    status === "failed" ? "problems" : "notes",
  );
  return { problems: problems.map(sentenceOf), notes: notes.map(sentenceOf), gauges: gaugesOf(survey) };
}
