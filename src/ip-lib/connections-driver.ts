import { objectsToCompare, recordIndex, releasedKeys } from "../engine/compared.ts";
import type { PlanContext, Step } from "../engine/plan.ts";
import { change } from "../model/change.ts";
import { unique } from "../util/collections.ts";
import { endConnections } from "./conntrack.ts";
import type { ConnectionsObject } from "./objects.ts";
import { idIn } from "./plan-contents.ts";

const BY_ID = recordIndex("connections", ({ netns, id }) => idIn(netns, id));

/** After the rules have changed, deletes the conntrack entries of removed objects, and those that a new object displaces. */
export async function planConnections(context: PlanContext): Promise<Step[]> {
  const { host, desired, ledger, facts } = context;
  const records = ledger.section<ConnectionsObject>("connections");
  const wanted = new Map(objectsToCompare(context, BY_ID).map((object) => [idIn(object.netns, object.id), object]));
  const ended = releasedKeys(context, BY_ID, records).map((key) => [key, records[key] as ConnectionsObject] as const);
  const begun = [...wanted].flatMap(([key, object]) => (object.displaces && !records[key] ? [object] : []));
  for (const [key, { displaces: _, ...object }] of wanted) records[key] = object;

  const endedIn = Map.groupBy(ended, ([, { netns }]) => netns);
  const begunIn = Map.groupBy(begun, ({ netns }) => netns);
  return unique([...endedIn.keys(), ...begunIn.keys()]).map((netns) => {
    const entries = endedIn.get(netns) ?? [];
    const filters = [
      ...entries.flatMap(([, { filters }]) => filters),
      ...(begunIn.get(netns) ?? []).flatMap(({ displaces = [] }) => displaces),
    ];
    // A namespace that is gone, or going, takes its connections along.
    const exists = netns === undefined || (desired.hasNamespace(netns) && facts.namespaces.get(netns));
    return {
      phase: "notify",
      netns,
      changes: exists ? entries.map(([key, { id }]) => change("connections", key, id)) : [],
      needs: exists && !host.exec.direct ? ["conntrack"] : [],
      run: async () => {
        if (exists) await endConnections(host.exec, netns, filters);
        for (const [key] of entries) delete records[key];
      },
    };
  });
}
