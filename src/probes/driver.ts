// Duplicate address detection. The ledger holds the addresses that this node has cleared, so each is probed once a
// boot, and not when it moves between two of the node's ports.
import { addressOf } from "../addresses/ip.ts";
import { thisBoot } from "../daemons/processes.ts";
import type { Culprit } from "../engine/blame.ts";
import { type PlanContext, READS_AT_ONCE, type Step } from "../engine/plan.ts";
import type { ResourceRef } from "../model/omit.ts";
import { ownershipOf } from "../ovs-lib/rows.ts";
import { mapLimited, same, unique } from "../util/collections.ts";
import { inquire } from "./inquiry.ts";
import type { Claim, Clouds, ProbeObject, Unpinned } from "./objects.ts";
import { cannotAsk, inUseElsewhere, mayLetGo } from "./refusal.ts";

interface Records {
  cleared: string[];
  /** While a node was down, its routers may have been moved to another. */
  boot?: string;
  /** What was cleared before this boot. It is kept until a run has succeeded. */
  earlier?: string[];
  /** The peers that have returned a hello. */
  met: string[];
  /** Of the last file, for a retry, which does not read it again. */
  unpinned?: Unpinned;
}

const keyOf = ({ networkId, ip }: Claim): string => `${networkId}/${ip}`;

const claimsOf = ({ desired }: PlanContext): Claim[] => desired.all("claims").flatMap(({ claims }) => claims);

/** The records of a node that has none. One that is in use has had its addresses and peers since before probes. */
function firstRecords(context: PlanContext, { clouds }: ProbeObject): Records {
  if (!clouds || ![...context.facts.switch.bridges.values()].some(ownershipOf)) return { cleared: [], met: [] };
  const { before, after } = clouds;
  const isUnchanged = ({ resource: { collection, id } }: Claim): boolean =>
    same(before.lookup(collection, id), after.lookup(collection, id));
  return { cleared: claimsOf(context).filter(isUnchanged).map(keyOf), met: before.cloud.hosts.map(({ name }) => name) };
}

/** Leaves out the addresses that are on the host already, and are adopted. */
async function withoutPresent({ host, facts }: PlanContext, claims: readonly Claim[]): Promise<Claim[]> {
  const namespaces = unique(claims.flatMap(({ netns }) => (netns && facts.namespaces.get(netns) ? netns : [])));
  const found = await mapLimited(namespaces, READS_AT_ONCE, async (netns) => {
    const { addresses } = await host.ip.read(netns, "addresses");
    return addresses.map(({ cidr }) => `${netns}/${addressOf(cidr)}`);
  });
  const present = new Set(found.flat());
  return claims.filter(({ netns, ip }) => !present.has(`${netns}/${ip}`));
}

/** Whether the bridges, tunnels and uplinks that the probes leave by are there before the run makes any. */
function canLeaveNow({ desired, facts }: PlanContext, claims: readonly Claim[]): boolean {
  const names = new Set(claims.map(({ outlet }) => outlet.bridge));
  const { bridges, ports } = facts.switch;
  const needed = desired.all("switch-port").filter((port) => names.has(port.bridge) && !port.externalIds?.["iface-id"]);
  return (
    [...names].map((name) => bridges.get(name)).every((bridge) => bridge && ownershipOf(bridge)) &&
    needed.every(({ name }) => ports.has(name))
  );
}

function probeStep(context: PlanContext, probe: ProbeObject, clouds: Clouds, fresh: Claim[], records: Records): Step {
  const { hosts = [], subnets = [] } = records.unpinned ?? {};
  const earlier = new Set(records.earlier);
  const isRestored = (claim: Claim): boolean => earlier.has(keyOf(claim));
  // A peer's silence counts only against an address that this node never had. The peer may be booting too.
  const unsure = fresh.filter((claim) => claim.poolOf && subnets.includes(claim.poolOf) && !isRestored(claim));
  const isNew = new Set(fresh);
  const running = new Set(claimsOf(context).flatMap((claim) => (isNew.has(claim) ? [] : (claim.routerId ?? []))));
  // A router that is new here waits as a whole. One that runs here goes on without the port or the floating IP.
  const refOf = ({ routerId: id, resource }: Claim): ResourceRef =>
    id && !running.has(id) && resource.collection === "ports" && !clouds.after.get("routers", id).distributed
      ? { collection: "routers", id }
      : resource;
  // One address that was lost during a boot must not keep the whole node down.
  const blame = (claim: Claim, reason: string): Culprit => ({ ...refOf(claim), reason, mayWait: isRestored(claim) });
  return {
    // Otherwise they wait for their ports, and go out while the filters are written.
    phase: canLeaveNow(context, fresh) ? "probe" : "filters",
    changes: [],
    needs: ["ovs-ofctl"],
    run: async () => {
      const {
        clashes: answers,
        strangers,
        greeted,
      } = await inquire(context.host, probe, clouds, {
        claims: fresh,
        unmet: probe.tunnels.filter(({ host }) => !records.met.includes(host)),
        mustAnswer: unsure.length > 0 ? hosts : [],
      });
      records.met = unique([...records.met, ...greeted]);
      // What the node had is lost only to another node: not to a guest that squats on it, nor to a proxy ARP upstream.
      const clashes = answers.filter((answer) => !isRestored(answer.claim) || mayLetGo(clouds, answer));
      if (clashes.length > 0) throw inUseElsewhere(clouds, probe.host, clashes, blame);
      if (strangers.length > 0) throw cannotAsk(unsure, strangers, blame);
      records.cleared.push(...fresh.map(keyOf));
    },
  };
}

function noteBoot(records: Records): void {
  const boot = thisBoot();
  if ((records.boot ?? boot) !== boot)
    records.earlier = unique([...(records.earlier ?? []), ...records.cleared.splice(0)]);
  records.boot = boot;
}

export async function planProbes(context: PlanContext): Promise<Step[]> {
  const [probe] = context.desired.all("probe");
  const section = context.ledger.section<Records>("probes");
  if (!probe) delete section.node;
  if (!probe || context.checking) return [];

  section.node ??= firstRecords(context, probe);
  const records = section.node;
  const { clouds, tunnels, returns } = probe;
  const peers = new Set(tunnels.map(({ host }) => host));
  records.met = records.met.filter((name) => peers.has(name));
  records.unpinned = probe.unpinned ?? records.unpinned;
  if (context.delta && !context.delta.touches("claims")) return [];

  noteBoot(records);
  const claims = claimsOf(context);
  const [cleared, earlier] = [new Set(records.cleared), new Set(records.earlier)];
  const unknown = claims.filter((claim) => !cleared.has(keyOf(claim)) && (!returns || earlier.has(keyOf(claim))));
  const fresh = new Set(clouds ? await withoutPresent(context, unknown) : []);
  records.cleared = claims.filter((claim) => !fresh.has(claim)).map(keyOf);
  const steps = clouds && fresh.size > 0 ? [probeStep(context, probe, clouds, [...fresh], records)] : [];
  if (records.earlier) steps.push({ phase: "discard", changes: [], run: async () => void delete records.earlier });
  return steps;
}
