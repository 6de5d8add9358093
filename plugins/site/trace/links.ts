// What the nodes can tell of the underlay between them, which no node's own trace sees.
import { listSome } from "nucleon/internal";
import type { Crossing, Ending } from "../../inspect/sdk.ts";
import type { Health } from "../protocol.ts";
import type { Failure } from "../site.ts";
import type { Nodes } from "./nodes.ts";

export type Finding = Pick<Ending, "verdict" | "why">;

const PATIENCE_MS = 2500;
const PAUSE_MS = 250;
const PROBES = { bfd: "BFD", ping: "ping" };

type Peer = Health["peers"][number];

const isUp = ({ up }: Peer): boolean => up;
/** BFD calls a host up for three intervals after its death. An answer to a ping is fresh. */
const hasJustAnswered = ({ up, by }: Peer): boolean => up && by === "ping";

/** Asks again until every peer is proven alive: a ping can be lost, and BFD may be just coming up or going down. */
async function probe(nodes: Nodes, from: string, hosts: string[], isProven: (peer: Peer) => boolean): Promise<Health> {
  for (const deadline = Date.now() + PATIENCE_MS; ; await Bun.sleep(PAUSE_MS)) {
    const health = await nodes.health(from, hosts);
    if (Date.now() > deadline || health.peers.every(isProven)) return health;
  }
}

/** The end of a packet for hosts that cannot be asked. A failed ssh alone does not prove that they are down. */
export async function atSilentHosts(
  nodes: Nodes,
  witness: string,
  label: string,
  failures: readonly Failure[],
): Promise<Finding> {
  const hosts = failures.map(({ name }) => name);
  const { peers } = await probe(nodes, witness, hosts, hasJustAnswered);
  const silent = peers.filter(({ up }) => !up);
  const where = `${label} is on host ${hosts.join(" or ")}`;
  if (silent.length < hosts.length)
    return {
      verdict: "unknown",
      why: `${where}, and ${failures.map(({ error }) => error.message.replace(/\.$/, "")).join("; ")}`,
    };
  const by = listSome([...new Set(silent.map(({ by }) => PROBES[by]))]);
  return {
    verdict: "dropped",
    why: `${where}, which is down: it cannot be asked, and answers no ${by} from ${witness}`,
  };
}

/** What is wrong with a tunnel that the sender's own trace let pass. Only `dropped` is certain. */
export async function faultOf(
  nodes: Nodes,
  from: string,
  to: string,
  crossing: Crossing,
): Promise<Finding | undefined> {
  if (!("tunnel" in crossing)) return undefined;
  const [near, far] = await Promise.all([probe(nodes, from, [to], isUp), nodes.health(to, [])]);
  const [sent, heard] = [near.tunnels.port, far.tunnels.port];
  if (crossing.tunnel.type === "vxlan" && sent !== heard)
    return { verdict: "dropped", why: `${from} sends VXLAN to UDP port ${sent}, and ${to} listens on ${heard}` };
  const silent = near.peers.find(({ up }) => !up);
  return silent && { verdict: "unknown", why: `${to}'s tunnel endpoint answers no ${PROBES[silent.by]} from ${from}` };
}
