import { objectsToCompare, recordIndex, releasedKeys, waitingKeys } from "../engine/compared.ts";
import type { PlanContext, Step } from "../engine/plan.ts";
import { mapLimited } from "../util/collections.ts";
import type { FrameObject } from "./objects.ts";
import { sendFrames } from "./requests.ts";

const BY_BYTES = recordIndex("frame", ({ bytes }) => bytes);

/**
 * Sends the due frames by packet-out, once the flows are installed. None is reported, since it changes nothing on the
 * node.
 */
export async function planFrames(context: PlanContext): Promise<Step[]> {
  const { host, desired, delta, ledger, facts, notes } = context;
  const { ovs } = host;
  const sent = ledger.section<true>("frames");
  for (const bytes of releasedKeys(context, BY_BYTES, sent)) delete sent[bytes];
  const waiting = waitingKeys(context, "frame");
  // A bridge that is made anew has lost the flows that it had learned.
  const hasSameBridges = delta?.before.switch.bridges === facts.switch.bridges && notes.resetBridges.size === 0;
  const frames = hasSameBridges ? objectsToCompare(context, BY_BYTES, waiting) : desired.all("frame");

  const isDue = async ({ bridge, bytes, untilFlow }: FrameObject): Promise<boolean> => {
    if (untilFlow === undefined) return !sent[bytes];
    if (!facts.switch.bridges.has(bridge) || notes.resetBridges.has(bridge)) return true;
    return (await ovs.dumpFlows(bridge, { filter: untilFlow })).length === 0;
  };
  const due = (await mapLimited(frames, 4, async (frame) => ((await isDue(frame)) ? [frame] : []))).flat();
  waiting.clear();
  for (const { bytes } of due) waiting.add(bytes);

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
