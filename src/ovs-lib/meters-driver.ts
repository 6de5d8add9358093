import { blamed, oneOf } from "../engine/blame.ts";
import { type PlanContext, READS_AT_ONCE, type Step } from "../engine/plan.ts";
import { type Change, change } from "../model/change.ts";
import { indexBy, mapLimited, unique } from "../util/collections.ts";
import type { MeterObject } from "./objects.ts";
import { deleteMeter, dumpMeters, type Meters, setMeter, settingsOf } from "./requests.ts";
import type { BridgeState } from "./switch-state.ts";

/** Whether the bridge speaks OpenFlow 1.3, which meters need. An empty `protocols` means all versions. */
const canMeter = (bridge: BridgeState | undefined): boolean =>
  bridge !== undefined && ((bridge.fields.protocols as string[] | undefined)?.includes("OpenFlow13") ?? true);

async function planBridge(context: PlanContext, bridge: string): Promise<Step[]> {
  const {
    host: { ovs },
    desired,
    facts,
    ledger,
    notes,
  } = context;
  const records = ledger.section<number[]>("meters");
  const described = desired.all("meter").filter((meter) => meter.bridge === bridge);
  const wanted = [...indexBy(described, ({ id }) => id).values()];
  const ids = new Set(wanted.map(({ id }) => id));
  const released = (records[bridge] ?? []).filter((id) => !ids.has(id));
  records[bridge] = [...ids, ...released];

  const read = (): Promise<Meters> => ovs.request(bridge, dumpMeters());
  const seen: Meters = canMeter(facts.switch.bridges.get(bridge)) ? await read() : new Map();
  const staleIn = (live: Meters): MeterObject[] => wanted.filter((meter) => live.get(meter.id) !== settingsOf(meter));
  const changeOf = (id: number, after?: string): Change => change("meter", `${bridge}/${id}`, seen.get(id), after);
  const toDelete = released.filter((id) => seen.has(id));

  const write = async (): Promise<void> => {
    const live = notes.resetBridges.has(bridge) ? await read() : seen;
    await mapLimited(staleIn(live), READS_AT_ONCE, (meter) =>
      ovs.request(bridge, setMeter(live.has(meter.id) ? "mod" : "add", meter)).catch((error: unknown) => {
        throw blamed(error, oneOf([meter]));
      }),
    );
  };
  const prune = async (): Promise<void> => {
    if (toDelete.length > 0 && canMeter((await ovs.state()).bridges.get(bridge)))
      await mapLimited(toDelete, READS_AT_ONCE, (id) => ovs.request(bridge, deleteMeter(id)));
    if (ids.size > 0) records[bridge] = [...ids];
    else delete records[bridge];
  };

  const steps: Step[] = [];
  const changes = staleIn(seen).map((meter) => changeOf(meter.id, settingsOf(meter)));
  if (changes.length > 0 || (wanted.length > 0 && notes.resetBridges.has(bridge)))
    steps.push({ phase: "sets", changes, askedBy: oneOf(staleIn(seen)), needs: ["ovs-ofctl"], run: write });
  if (released.length > 0) steps.push({ phase: "prune", changes: toDelete.map((id) => changeOf(id)), run: prune });
  return steps;
}

/** Adds meters before the flows that use them, and deletes them after, since deleting a meter deletes its flows. */
export async function planMeters(context: PlanContext): Promise<Step[]> {
  const { desired, ledger } = context;
  const bridges = unique([
    ...desired.all("meter").map(({ bridge }) => bridge),
    ...Object.keys(ledger.section("meters")),
  ]);
  return (await Promise.all(bridges.map((bridge) => planBridge(context, bridge)))).flat();
}
