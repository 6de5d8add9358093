import type { Offence } from "../engine/blame.ts";
import { type Change, change, type PlanContext, type Step } from "../engine/plan.ts";
import { mapLimited } from "../util/collections.ts";
import { isLearnedCookie, isOurCookie } from "./cookies.ts";
import { blameFlows, describesAny } from "./flow-blame.ts";
import { compileFlows, diffFlows, type FlowDiff, GONE, type WantedFlow } from "./flow-diff.ts";
import { flowKey, flowSpec, type LiveFlow, reachableTables } from "./flow-dump.ts";
import type { BridgeObject } from "./objects.ts";
import { ownershipOf } from "./rows.ts";
import type { BridgeState, SwitchState } from "./switch-state.ts";

/** Of more new flows than this, those for tables that are not yet in use go ahead of their bridge's bundle. */
const MOST_IN_ONE_GO = 1000;
const MOST_CONNECTIONS = 24;

const isForeign = ({ cookie, expires }: LiveFlow): boolean =>
  !isOurCookie(cookie) && !isLearnedCookie(cookie) && !expires;
const addition = (flow: LiveFlow): string => `add ${flowSpec(flow)}`;
/** With a cookie in it, the switch would search all flows of that cookie for each one. */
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

/** Setting a fail mode or a controller empties the table. Whatever else was in it goes back in. */
const lostFlows = (before: readonly LiveFlow[], after: readonly LiveFlow[]): LiveFlow[] => {
  const standing = new Set(after.map(flowKey));
  return before.filter((flow) => isForeign(flow) && !standing.has(flowKey(flow)));
};

/** The flow that a standalone bridge gives itself. */
const isBuiltIn = (flow: LiveFlow, bridge: BridgeState | undefined): boolean =>
  bridge?.fields.fail_mode !== "secure" && flowSpec(flow) === "cookie=0x0,table=0,priority=0,actions=NORMAL";

/** One bridge's work, as it stands once the ports have their numbers. */
interface Mods {
  bridge: string;
  /** Additions that no packet can meet before the rest is in. */
  unseen: string[];
  rest: string[];
  added: WantedFlow[];
}

async function planBridge(
  context: PlanContext,
  bridge: BridgeObject,
): Promise<{ changes: Change[]; askedBy: Offence; mods: () => Promise<Mods> }> {
  const {
    host: { ovs },
    desired,
    facts,
    notes,
  } = context;
  const objects = desired.all("flows").filter((object) => object.bridge === bridge.name);
  const expected = new Set(
    desired
      .all("switch-port")
      .filter(({ ownership }) => ownership !== "guest")
      .map(({ name }) => name),
  );
  const compare = (live: readonly LiveFlow[], { ports }: SwitchState, mayRepeat = false): Promise<FlowDiff> => {
    // A guest's interface may have gone since it was seen.
    const wanted = compileFlows(objects, (name) => ports.get(name)?.ofport ?? (expected.has(name) ? undefined : GONE));
    const respell = (specs: string[]): Promise<LiveFlow[]> =>
      ovs.respell(specs).catch(blameFlows(bridge.name, specs, wanted));
    return diffFlows(wanted, live, bridge.exclusive ?? false, respell, mayRepeat);
  };

  const row = facts.switch.bridges.get(bridge.name);
  const seen = await readFlows(context, row);
  const planned = await compare(seen, facts.switch);
  if (row && !ownershipOf(row) && !bridge.exclusive) {
    const displaced = planned.add.flatMap(({ replaces }) =>
      replaces && isForeign(replaces) && !isBuiltIn(replaces, row) ? [flowSpec(replaces)] : [],
    );
    if (displaced.length > 0) displacedFlows(context)[bridge.name] ??= displaced;
  }
  return {
    changes: changesOf(bridge.name, planned),
    askedBy: describesAny(
      bridge.name,
      planned.add.map(({ flow }) => flow),
    ),
    mods: async () => {
      const wasReset = notes.resetBridges.has(bridge.name);
      const live = wasReset ? await ovs.dumpFlows(bridge.name) : seen;
      const { add, remove } = notes.portsChange ? await compare(live, await ovs.state(), true) : planned;
      const lost = wasReset && !bridge.exclusive ? lostFlows(seen, live).filter((flow) => !isBuiltIn(flow, row)) : [];
      const ready = add.filter(({ flow }) => !flow.pending).map(({ flow }) => flow);
      const inUse = ready.length > MOST_IN_ONE_GO ? reachableTables(live) : undefined;
      const { unseen = [], rest = [] } = Object.groupBy(ready, ({ table }) =>
        (inUse?.has(table) ?? true) ? "rest" : "unseen",
      );
      return {
        bridge: bridge.name,
        unseen: unseen.map(addition),
        rest: [...remove.map(deletion), ...lost.map(addition), ...rest.map(addition)],
        added: ready,
      };
    },
  };
}

/** The switch reads fifty messages of each connection, and then polls every port. So with many ports, more connections are faster. */
async function preload({ host: { ovs } }: PlanContext, all: readonly Mods[]): Promise<void> {
  const total = all.reduce((sum, { unseen }) => sum + unseen.length, 0);
  const size = Math.max(MOST_IN_ONE_GO, Math.ceil(total / MOST_CONNECTIONS));
  const batches = all.flatMap(({ bridge, unseen, added }) =>
    Array.from({ length: Math.ceil(unseen.length / size) }, (_, index) => ({
      bridge,
      added,
      mods: unseen.slice(index * size, (index + 1) * size),
    })),
  );
  await mapLimited(batches, batches.length, ({ bridge, mods, added }) =>
    ovs.bundle(bridge, mods).catch(blameFlows(bridge, mods, added)),
  );
}

/** A bridge that was found, and is given back: our flows go, and the ones that it had return. */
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
  const released = [...facts.switch.bridges.values()].filter(
    (row) => ownershipOf(row) === "adopted" && !bridges.some(({ name }) => name === row.name),
  );
  const [plans, releases] = await Promise.all([
    Promise.all(bridges.map((bridge) => planBridge(context, bridge))),
    Promise.all(released.map((row) => planRelease(context, row))),
  ]);
  const changes = plans.flatMap((plan) => plan.changes);
  if (changes.length === 0 && !notes.portsChange) return releases.flat();
  const run = async (): Promise<void> => {
    const all = await mapLimited(plans, plans.length, (plan) => plan.mods());
    await preload(context, all);
    for (const { bridge, rest, added } of all)
      await context.host.ovs.bundle(bridge, rest).catch(blameFlows(bridge, rest, added));
  };
  const askedBy: Offence = (object) => plans.some((plan) => plan.askedBy(object));
  return [{ phase: "flows", changes, askedBy, needs: ["ovs-ofctl"], run }, ...releases.flat()];
}
