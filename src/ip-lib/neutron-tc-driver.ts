// Removes the policers that Neutron's L3 agent has left on a router's device: filters of an htb and an ingress qdisc.
import * as z from "zod";
import { type PlanContext, READS_AT_ONCE, type Step } from "../engine/plan.ts";
import { change } from "../model/change.ts";
import { mapLimited } from "../util/collections.ts";
import type { NeutronTcObject } from "./objects.ts";

const qdiscs = z.array(z.object({ kind: z.string(), dev: z.string() }));
const PARENT_OF: Readonly<Record<string, string>> = { htb: "root", ingress: "ingress" };

async function planDevice({ host: { exec } }: PlanContext, { netns, device }: NeutronTcObject): Promise<Step[]> {
  const listed = qdiscs.parse(JSON.parse(await exec.output(["tc", "-json", "qdisc", "show"], { netns })));
  return listed.flatMap(({ kind, dev }): Step[] => {
    const parent = PARENT_OF[kind];
    if (dev !== device || !parent) return [];
    // The device may have been made anew by now. The read-back tells whether the qdisc is gone.
    const run = async (): Promise<void> => {
      await exec.run(["tc", "qdisc", "del", "dev", device, parent], { netns, mayFail: true });
    };
    return [{ phase: "prune", netns, changes: [change("qdisc", `${netns}/${device}/${parent}`, kind)], run }];
  });
}

/** Each namespace is read until it is found clean, and then never again: only a running agent of Neutron's adds any. */
export async function planNeutronTc(context: PlanContext): Promise<Step[]> {
  const { desired, delta, facts, ledger, scope } = context;
  if (delta && !delta.touches("neutron-tc")) return [];
  const clean = ledger.section<true>("neutron-tc");
  const described = desired.all("neutron-tc");
  const namespaces = new Set(described.map(({ netns }) => netns));
  for (const netns of Object.keys(clean)) if (!namespaces.has(netns)) delete clean[netns];

  const unread = described.filter(({ netns }) => !(netns in clean) && !scope.failed.has(netns));
  const steps = await mapLimited(unread, READS_AT_ONCE, async (object) => {
    const found = facts.namespaces.has(object.netns) ? await planDevice(context, object) : [];
    if (found.length === 0) clean[object.netns] = true;
    return found;
  });
  return steps.flat();
}
