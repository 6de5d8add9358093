import type { Delta } from "../engine/delta.ts";
import { SWITCH_PORTS_BY_NAME } from "../engine/objects.ts";
import type { PlanContext } from "../engine/plan.ts";
import { isLearnedCookie, isOurCookie } from "./cookies.ts";
import { blameFlows } from "./flow-blame.ts";
import { compileFlows, diffFlows, type FlowDiff, GONE, type WantedFlow } from "./flow-diff.ts";
import { flowKey, flowSpec, type LiveFlow, reachableTables } from "./flow-dump.ts";
import { InstalledFlows, type Numbering } from "./installed-flows.ts";
import type { BridgeObject } from "./objects.ts";
import { ownershipOf } from "./rows.ts";
import type { BridgeState, SwitchState } from "./switch-state.ts";

/** Above this many new flows, those in tables that are still unreachable are installed ahead of the bridge's bundle. */
export const PRELOAD_THRESHOLD = 1000;

const isForeign = ({ cookie, expires }: LiveFlow): boolean =>
  !isOurCookie(cookie) && !isLearnedCookie(cookie) && !expires;
export const addition = (flow: LiveFlow): string => `add ${flowSpec(flow)}`;
/** Deletes without a cookie, since with one the switch scans all flows of that cookie for each deletion. */
export const deletion = ({ table, match }: LiveFlow): string => `delete_strict table=${table},${match}`;
const isEmpty = ({ add, remove }: FlowDiff): boolean => add.length + remove.length === 0;

/** Other programs' flows that ours took the place of, by bridge. */
export const displacedFlows = ({ ledger }: PlanContext): Record<string, string[]> =>
  ledger.section<string[]>("displaced-flows");

export async function readFlows({ host }: PlanContext, live: BridgeState | undefined): Promise<LiveFlow[]> {
  const protocols = live?.fields.protocols as string[] | undefined;
  if (!live) return [];
  if (!protocols || protocols.includes("OpenFlow13")) return host.ovs.allFlows(live.name);
  return host.ovs.dumpFlows(live.name, { protocol: protocols[0] });
}

/** The foreign flows to reinstall after a change of fail mode or controller has flushed the flow table. */
export const lostFlows = (before: readonly LiveFlow[], after: readonly LiveFlow[]): LiveFlow[] => {
  const installed = new Set(after.map(flowKey));
  return before.filter((flow) => isForeign(flow) && !installed.has(flowKey(flow)));
};

/** Whether it is the default NORMAL flow of a bridge in standalone mode. */
const isBuiltIn = (flow: LiveFlow, bridge: BridgeState | undefined): boolean =>
  bridge?.fields.fail_mode !== "secure" && flowSpec(flow) === "cookie=0x0,table=0,priority=0,actions=NORMAL";

/** One bridge's flow mods, once the ports have their ofports. */
export interface Mods {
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
const numberingOf = ({ desired }: PlanContext, { ports }: SwitchState): Numbering => ({
  ports,
  ofportOf: (name) =>
    ports.get(name)?.ofport ??
    (desired.where(SWITCH_PORTS_BY_NAME, name).some(({ ownership }) => ownership !== "guest") ? undefined : GONE),
});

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
    const wanted = compileFlows(objects, numberingOf(context, state).ofportOf);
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
  if (installed && isEmpty(diff)) {
    const flows = new InstalledFlows(bridge.name, objects, numberingOf(context, facts.switch), context.delta);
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
      if (!isEmpty(due) || lost.length > 0) installed?.delete(bridge.name);
      return modsOf(bridge.name, due, async () => live, lost);
    },
    sent: () => {
      // The refill of a restarted switch is only counted, since the next pass compares everything.
      if (!installed || seen.length > 0 || notes.portsChange || context.scope.everything) return;
      const flows = new InstalledFlows(bridge.name, objects, numberingOf(context, facts.switch), context.delta);
      if (diff.add.every(({ flow }) => !flow.pending))
        installed.set(bridge.name, Object.assign(flows, { isUnverified: true }));
    },
  };
}

/** Reads back what was sent. A bundle takes whole or not at all, so a count shows whether one flow has replaced another, or any are lost. */
async function isCountRight({ host }: PlanContext, bridge: string, flows: InstalledFlows): Promise<boolean> {
  flows.isUnverified &&= (await host.ovs.countOurFlows(bridge)) !== flows.size;
  return !flows.isUnverified;
}

/** The read-back of a refill. */
async function planByCount(context: PlanContext, bridge: string): Promise<BridgePlan | undefined> {
  const flows = context.installed?.get(bridge);
  if (!flows?.isUnverified || context.notes.portsChange || !(await isCountRight(context, bridge, flows)))
    return undefined;
  const diff = { add: [], remove: [] };
  return { diff, mods: () => modsOf(bridge, diff, async () => []) };
}

/** Compares the flows that have changed with what the daemon has installed. Undefined when that is not to be trusted. */
async function planByDelta(context: PlanContext, bridge: string, delta: Delta): Promise<BridgePlan | undefined> {
  const { host, facts, notes, installed } = context;
  const flows = installed?.get(bridge);
  const isSameBridge = facts.switch.bridges.get(bridge) === delta.before.switch.bridges.get(bridge);
  if (!flows || !isSameBridge || notes.resetBridges.has(bridge) || delta.touches("bridge")) return undefined;
  flows.follow(delta, numberingOf(context, facts.switch));
  const diff = flows.difference();
  if (isEmpty(diff) && !(await isCountRight(context, bridge, flows))) return undefined;
  return {
    diff,
    mods: async () => {
      if (notes.portsChange) flows.follow(delta, numberingOf(context, await host.ovs.state()));
      return modsOf(bridge, flows.difference(), () => host.ovs.dumpFlows(bridge));
    },
    sent: () => flows.sent(),
  };
}

/**
 * In a pass that follows the change, one bridge's dump brings that of all. The switch may have restarted unnoticed, and
 * once the canary flow is back, nothing tells that the other bridges are empty.
 */
export async function planBridges(
  context: PlanContext,
  bridges: readonly BridgeObject[],
): Promise<(BridgePlan & { name: string })[]> {
  const { delta, installed } = context;
  const known = await Promise.all(
    bridges.map(({ name }) => (delta ? planByDelta(context, name, delta) : planByCount(context, name))),
  );
  const dumpsAll = delta && known.includes(undefined);
  return Promise.all(
    bridges.map(async (bridge, index) => {
      const plan = dumpsAll ? undefined : known[index];
      if (!plan) installed?.delete(bridge.name);
      return { name: bridge.name, ...(plan ?? (await planByDump(context, bridge))) };
    }),
  );
}
