import { change, type PlanContext, type Step } from "../engine/plan.ts";
import { endConnections } from "./conntrack.ts";
import type { ConnectionsObject } from "./objects.ts";
import { idIn } from "./plan-contents.ts";

/** Ends the connections of whatever was described before and is not now, once the rules that let them in are gone. */
export async function planConnections({ host, desired, ledger, facts }: PlanContext): Promise<Step[]> {
  const records = ledger.section<ConnectionsObject>("connections");
  const wanted = new Map(desired.all("connections").map((object) => [idIn(object.netns, object.id), object]));
  const ended = Object.entries(records).filter(([key]) => !wanted.has(key));
  for (const [key, object] of wanted) records[key] = object;

  return [...Map.groupBy(ended, ([, { netns }]) => netns)].map(([netns, entries]) => {
    // A namespace that is gone, or going, takes its connections along.
    const lives = netns === undefined || (desired.namespaces.has(netns) && facts.namespaces.get(netns));
    return {
      phase: "notify",
      netns,
      changes: lives ? entries.map(([key, { id }]) => change("connections", key, id)) : [],
      needs: lives && !host.exec.direct ? ["conntrack"] : [],
      run: async () => {
        if (lives)
          await endConnections(
            host.exec,
            netns,
            entries.flatMap(([, { filters }]) => filters),
          );
        for (const [key] of entries) delete records[key];
      },
    };
  });
}
