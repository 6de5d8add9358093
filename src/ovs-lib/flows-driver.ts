import type { Offence } from "../engine/blame.ts";
import type { Delta } from "../engine/delta.ts";
import { SWITCH_PORTS_BY_NAME } from "../engine/objects.ts";
import type { PlanContext, Step } from "../engine/plan.ts";
import { type Change, change } from "../model/change.ts";
import { mapLimited } from "../util/collections.ts";
import { isLearnedCookie, isOurCookie } from "./cookies.ts";
import { blameFlows, describesAny } from "./flow-blame.ts";
import { compileFlows, diffFlows, type FlowDiff, GONE, type OfportOf, type WantedFlow } from "./flow-diff.ts";
import { flowKey, flowSpec, type LiveFlow, reachableTables } from "./flow-dump.ts";
import { InstalledFlows } from "./installed-flows.ts";
import type { BridgeObject } from "./objects.ts";
import { ownershipOf } from "./rows.ts";
import type { BridgeState, SwitchState } from "./switch-state.ts";

/** Above this many new flows, those in tables that are still unreachable are installed ahead of the bridge's bundle. */
const PRELOAD_THRESHOLD = 1000;
const MAX_CONNECTIONS = 24;

const isForeign = ({ cookie, expires }: LiveFlow): boolean =>
  !isOurCookie(cookie) && !isLearnedCookie(cookie) && !expires;
const addition = (flow: LiveFlow): string => `add ${flowSpec(flow)}`;
/** Deletes without a cookie, since with one the switch scans all flows of that cookie for each deletion. */
const deletion = ({ table, match }: LiveFlow): string => `delete_strict table=${table},${match}`;
const bare = (text: string): string => text.replace(/[{}]/g, "");

const changesOf = (bridge: string, { add, remove }: FlowDiff): Change[] => [
  ...add.map(({ flow: { table, named }, replaces }) =>
    change(
      "flow",
      `${bridge}/table=${table},${bare(named.match)}`,
      replaces && `actions=${replaces.actions}`,
      `actions=${bare(named.actions)}`,
    ),
  ),
  ...remove.map(({ table, match, actions }) =>
    change("flow", `${bridge}/table=${table},${match}`, `actions=${actions}`),
  ),
];

/** Other programs' flows that ours took the place of, by bridge. */
const displacedFlows = ({ ledger }: PlanContext): Record<string, string[]> =>
  ledger.section<string[]>("displaced-flows");

async function readFlows({ host }: PlanContext, live: BridgeState | undefined): Promise<LiveFlow[]> {
  const protocols = live?.fields.protocols as string[] | undefined;
  if (!live) return [];
  if (!protocols || protocols.includes("OpenFlow13")) return host.ovs.allFlows(live.name);
  return host.ovs.dumpFlows(live.name, { protocol: protocols[0] });
}

/** The foreign flows to reinstall after a change of fail mode or controller has flushed the flow table. */
const lostFlows = (before: readonly LiveFlow[], after: readonly LiveFlow[]): LiveFlow[] => {
  const installed = new Set(after.map(flowKey));
  return before.filter((flow) => isForeign(flow) && !installed.has(flowKey(flow)));
};

/** Whether it is the default NORMAL flow of a bridge in standalone mode. */
const isBuiltIn = (flow: LiveFlow, bridge: BridgeState | undefined): boolean =>
  bridge?.fields.fail_mode !== "secure" && flowSpec(flow) === "cookie=0x0,table=0,priority=0,actions=NORMAL";

/** One bridge's flow mods, once the ports have their ofports. */
interface Mods {
  bridge: string;
  /** Additions to tables that are unreachable until the rest is installed. */
  unreachable: string[];
  rest: string[];
  added: WantedFlow[];
}

interface BridgePlan {
  diff: FlowDiff;
  mods(): Promise<Mods>;
  /** The switch has taken the mods. */
  sent?(): void;
}

/** A port's ofport. It has none yet if it is about to be made, and a guest may have been unplugged since it was read. */
const ofportsIn =
  ({ desired }: PlanContext, { ports }: SwitchState): OfportOf =>
  (name) =>
    ports.get(name)?.ofport ??
    (desired.where(SWITCH_PORTS_BY_NAME, name).some(({ ownership }) => ownership !== "guest") ? undefined : GONE);

/** `live` is asked for only when there are enough flows to preload. */
async function modsOf(
  bridge: string,
  { add, remove }: FlowDiff,
  live: () => Promise<readonly LiveFlow[]>,
  lost: readonly LiveFlow[] = [],
): Promise<Mods> {
  const ready = add.filter(({ flow }) => !flow.pending).map(({ flow }) => flow);
  const inUse = ready.length > PRELOAD_THRESHOLD ? reachableTables(await live()) : undefined;
  const { unreachable = [], rest = [] } = Object.groupBy(ready, ({ table }) =>
    (inUse?.has(table) ?? true) ? "rest" : "unreachable",
  );
  return {
    bridge,
    unreachable: unreachable.map(addition),
    rest: [...remove.map(deletion), ...lost.map(addition), ...rest.map(addition)],
    added: ready,
  };
}

/** Compares all of a bridge's flows with a dump. */
async function planByDump(context: PlanContext, bridge: BridgeObject): Promise<BridgePlan> {
  const { host, desired, facts, notes, installed } = context;
  const { ovs } = host;
  const objects = desired.all("flows").filter((object) => object.bridge === bridge.name);
  const compare = (live: readonly LiveFlow[], state: SwitchState, mayRepeat = false): Promise<FlowDiff> => {
    const wanted = compileFlows(objects, ofportsIn(context, state));
    const normalize = (specs: string[]): Promise<LiveFlow[]> =>
      ovs.normalize(specs).catch(blameFlows(bridge.name, specs, wanted));
    return diffFlows(wanted, live, bridge.exclusive ?? false, normalize, mayRepeat);
  };

  const row = facts.switch.bridges.get(bridge.name);
  const seen = await readFlows(context, row);
  const diff = await compare(seen, facts.switch);
  if (row && !ownershipOf(row) && !bridge.exclusive) {
    const displaced = diff.add.flatMap(({ replaces }) =>
      replaces && isForeign(replaces) && !isBuiltIn(replaces, row) ? [flowSpec(replaces)] : [],
    );
    if (displaced.length > 0) displacedFlows(context)[bridge.name] ??= displaced;
  }
  if (installed && diff.add.length + diff.remove.length === 0) {
    const flows = new InstalledFlows(bridge.name, objects, ofportsIn(context, facts.switch));
    // With two spellings of one match, only the switch's own parser can tell what a change does.
    if (flows.size === seen.filter(({ cookie }) => isOurCookie(cookie)).length) installed.set(bridge.name, flows);
  }
  return {
    diff,
    mods: async () => {
      const wasReset = notes.resetBridges.has(bridge.name);
      const live = wasReset ? await ovs.dumpFlows(bridge.name) : seen;
      const due = notes.portsChange ? await compare(live, await ovs.state(), true) : diff;
      const lost = wasReset && !bridge.exclusive ? lostFlows(seen, live).filter((flow) => !isBuiltIn(flow, row)) : [];
      if (due.add.length + due.remove.length + lost.length > 0) installed?.delete(bridge.name);
      return modsOf(bridge.name, due, async () => live, lost);
    },
  };
}

/**
 * Compares the flows that have changed with what the daemon has installed. A bundle takes whole or not at all, so the
 * read-back only counts. Undefined when the count is wrong: the switch has lost flows, or one has replaced another.
 */
async function planByDelta(context: PlanContext, bridge: string, delta: Delta): Promise<BridgePlan | undefined> {
  const { host, facts, notes, installed } = context;
  const flows = installed?.get(bridge);
  const isSameBridge = facts.switch.bridges.get(bridge) === delta.before.switch.bridges.get(bridge);
  if (!flows || !isSameBridge || notes.resetBridges.has(bridge) || delta.touches("bridge")) return undefined;
  flows.follow(delta, ofportsIn(context, facts.switch));
  const diff = flows.difference();
  if (flows.isUnverified && diff.add.length + diff.remove.length === 0) {
    if ((await host.ovs.countOurFlows(bridge)) !== flows.size) return undefined;
    flows.isUnverified = false;
  }
  return {
    diff,
    mods: async () => {
      if (notes.portsChange) flows.follow(delta, ofportsIn(context, await host.ovs.state()));
      return modsOf(bridge, flows.difference(), () => host.ovs.dumpFlows(bridge));
    },
    sent: () => flows.sent(),
  };
}

async function planBridge(context: PlanContext, bridge: BridgeObject): Promise<BridgePlan & { name: string }> {
  const { name } = bridge;
  const plan = context.delta && (await planByDelta(context, name, context.delta));
  if (!plan) context.installed?.delete(name);
  return { name, ...(plan ?? (await planByDump(context, bridge))) };
}

/**
 * Installs the unreachable flows over parallel connections. That is faster with many ports, since ovs-vswitchd polls
 * every port after each fifty messages of a connection.
 */
async function preload({ host: { ovs } }: PlanContext, all: readonly Mods[]): Promise<void> {
  const total = all.reduce((sum, { unreachable }) => sum + unreachable.length, 0);
  const size = Math.max(PRELOAD_THRESHOLD, Math.ceil(total / MAX_CONNECTIONS));
  const batches = all.flatMap(({ bridge, unreachable, added }) =>
    Array.from({ length: Math.ceil(unreachable.length / size) }, (_, index) => ({
      bridge,
      added,
      mods: unreachable.slice(index * size, (index + 1) * size),
    })),
  );
  await mapLimited(batches, batches.length, ({ bridge, mods, added }) =>
    ovs.bundle(bridge, mods).catch(blameFlows(bridge, mods, added)),
  );
}

/** Releases an adopted bridge: removes our flows, and restores those that they displaced. */
async function planRelease(context: PlanContext, row: BridgeState): Promise<Step[]> {
  const { ovs } = context.host;
  const seen = await readFlows(context, row);
  const ours = seen.filter(({ cookie }) => isOurCookie(cookie));
  const displaced = displacedFlows(context);
  const returning = (displaced[row.name] ?? []).map((spec) => `add ${spec}`);
  const restore = async (): Promise<void> => {
    const { fields } = (await ovs.state()).bridges.get(row.name) ?? row;
    const protocol = (fields.protocols as string[] | undefined)?.at(-1);
    await ovs.addFlows(
      row.name,
      [...lostFlows(seen, await ovs.dumpFlows(row.name, { protocol })).map(addition), ...returning],
      protocol,
    );
    delete displaced[row.name];
  };
  return [
    {
      phase: "flows",
      changes: changesOf(row.name, { add: [], remove: ours }),
      run: () => ovs.bundle(row.name, [...ours.map(deletion), ...returning]),
    },
    { phase: "notify", changes: [], run: restore },
  ];
}

/** One bundle for each bridge, in the order in which the bridges are described. */
export async function planFlows(context: PlanContext): Promise<Step[]> {
  const { desired, facts, notes } = context;
  const bridges = desired.all("bridge");
  for (const { name } of context.delta?.removed("bridge") ?? []) context.installed?.delete(name);
  const released = [...facts.switch.bridges.values()].filter(
    (row) => ownershipOf(row) === "adopted" && !bridges.some(({ name }) => name === row.name),
  );
  const [plans, releases] = await Promise.all([
    Promise.all(bridges.map((bridge) => planBridge(context, bridge))),
    Promise.all(released.map((row) => planRelease(context, row))),
  ]);
  const changes = plans.flatMap(({ name, diff }) => changesOf(name, diff));
  if (changes.length === 0 && !notes.portsChange) return releases.flat();
  const run = async (): Promise<void> => {
    const all = await mapLimited(plans, plans.length, (plan) => plan.mods());
    await preload(context, all);
    for (const { bridge, rest, added } of all)
      await context.host.ovs.bundle(bridge, rest).catch(blameFlows(bridge, rest, added));
    for (const plan of plans) plan.sent?.();
  };
  const offences = plans.map(({ name, diff }) =>
    describesAny(
      name,
      diff.add.map(({ flow }) => flow),
    ),
  );
  const askedBy: Offence = (object) => offences.some((offence) => offence(object));
  return [{ phase: "flows", changes, askedBy, needs: ["ovs-ofctl"], run }, ...releases.flat()];
}
