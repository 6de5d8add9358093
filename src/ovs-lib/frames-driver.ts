import type { PlanContext, Step } from "../engine/plan.ts";
import { mapLimited } from "../util/collections.ts";
import type { FrameObject } from "./objects.ts";
import { sendFrames } from "./requests.ts";

/**
 * Sends the due frames by packet-out, once the flows are installed. None is reported, since it changes nothing on the
 * node.
 */
export async function planFrames({ host: { ovs }, desired, ledger, facts, notes }: PlanContext): Promise<Step[]> {
  const sent = ledger.section<true>("frames");
  const frames = desired.all("frame");
  const wanted = new Set(frames.map(({ bytes }) => bytes));
  for (const bytes of Object.keys(sent)) if (!wanted.has(bytes)) delete sent[bytes];

  const isDue = async ({ bridge, bytes, untilFlow }: FrameObject): Promise<boolean> => {
    if (untilFlow === undefined) return !sent[bytes];
    if (!facts.switch.bridges.has(bridge) || notes.resetBridges.has(bridge)) return true;
    return (await ovs.dumpFlows(bridge, { filter: untilFlow })).length === 0;
  };
  const due = (await mapLimited(frames, 4, async (frame) => ((await isDue(frame)) ? [frame] : []))).flat();

  return [...Map.groupBy(due, ({ bridge }) => bridge)].map(([bridge, batch]) => ({
    phase: "notify",
    changes: [],
    run: async () => {
      const { ports } = await ovs.state();
      const ready = batch.flatMap((frame) => {
        const ofport = ports.get(frame.port)?.ofport;
        return ofport ? [{ ...frame, ofport }] : [];
      });
      if (ready.length > 0) await ovs.request(bridge, sendFrames(ready));
      for (const { bytes, untilFlow } of ready) if (untilFlow === undefined) sent[bytes] = true;
    },
  }));
}
