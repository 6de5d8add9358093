import { indexBy } from "../util/collections.ts";
import { cookieOf, isLearnedCookie, isOurCookie } from "./cookies.ts";
import { flowKey, flowSpec, type LiveFlow } from "./flow-dump.ts";
import type { FlowsObject } from "./objects.ts";

/** A flow to install: with port numbers for the switch, and with port names for people. */
export interface WantedFlow extends LiveFlow {
  key: string;
  named: { match: string; actions: string };
  /** It names a port that has no number yet. */
  pending: boolean;
}

const PORT = /\{([^{}]+)\}/g;
const isConjunction = (actions: string): boolean => actions.startsWith("conjunction(");

/** Numbers the ports, and joins flows that are clauses of several conjunctions. Otherwise the first of two twins wins. */
export function compileFlows(
  objects: readonly FlowsObject[],
  ofportOf: (name: string) => number | undefined,
): WantedFlow[] {
  const compiled = new Map<string, WantedFlow>();
  for (const { owner, flows } of objects) {
    const cookie = cookieOf(owner);
    for (const { table, priority, match: terms, actions } of flows) {
      const match = `priority=${priority}${terms && `,${terms}`}`;
      let pending = false;
      const numbered = (text: string): string =>
        !text.includes("{")
          ? text
          : text.replace(PORT, (whole, name: string) => {
              const ofport = ofportOf(name);
              pending ||= ofport === undefined;
              return String(ofport ?? whole);
            });
      const live: LiveFlow = { cookie, table, match: numbered(match), actions: numbered(actions), expires: false };
      const key = flowKey(live);
      const twin = compiled.get(key);
      if (!twin) compiled.set(key, Object.assign(live, { key, named: { match, actions }, pending }));
      else if (isConjunction(twin.actions) && isConjunction(actions) && !twin.actions.includes(actions)) {
        twin.actions += `,${actions}`;
        twin.named.actions = twin.actions;
      }
    }
  }
  return [...compiled.values()];
}

export interface FlowDiff {
  /** Each with the flow that it replaces, if any. */
  add: { flow: WantedFlow; replaces?: LiveFlow }[];
  remove: LiveFlow[];
}

const agree = (a: LiveFlow, b: LiveFlow | undefined): boolean =>
  a.cookie === b?.cookie && a.actions === b.actions && !b.expires;

/**
 * A flow can be spelled in many ways. One that is not in the dump word for word is put to `respell`,
 * which is Open vSwitch's own parser, before it counts as missing.
 */
export async function diffFlows(
  wanted: readonly WantedFlow[],
  live: readonly LiveFlow[],
  exclusive: boolean,
  respell: (specs: string[]) => Promise<LiveFlow[]>,
): Promise<FlowDiff> {
  if (live.length === 0) return { add: wanted.map((flow) => ({ flow })), remove: [] };
  const liveByKey = indexBy(live, flowKey);
  const kept = new Set<string>();
  const doubtful = wanted.filter((flow) => {
    const { key } = flow;
    if (flow.pending || !agree(flow, liveByKey.get(key))) return !flow.pending;
    kept.add(key);
    return false;
  });

  const spelled = await respell(doubtful.map(flowSpec));
  if (spelled.length !== doubtful.length)
    throw new Error(`ovs-ofctl read ${spelled.length} of ${doubtful.length} flows`);
  const add: FlowDiff["add"] = wanted.filter(({ pending }) => pending).map((flow) => ({ flow }));
  for (const [key, indexes] of Map.groupBy(spelled.keys(), (index) => flowKey(spelled[index] as LiveFlow))) {
    const present = liveByKey.get(key);
    const holds = kept.has(key) || indexes.some((index) => agree(spelled[index] as LiveFlow, present));
    if (!holds) add.push({ flow: doubtful[indexes[0] as number] as WantedFlow, replaces: present });
    kept.add(key);
  }
  const isOursToRemove = ({ cookie }: LiveFlow): boolean =>
    exclusive ? !isLearnedCookie(cookie) : isOurCookie(cookie);
  return {
    add,
    remove: [...liveByKey].filter(([key, flow]) => !kept.has(key) && isOursToRemove(flow)).map(([, flow]) => flow),
  };
}
