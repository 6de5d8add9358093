import { indexBy, memo } from "../util/collections.ts";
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
  const cookies = new Map<string, string>();
  for (const { owner, flows } of objects) {
    const cookie = memo(cookies, owner, () => cookieOf(owner));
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

/** A table and a priority, which have only one spelling. */
const rankOf = ({ table, match }: LiveFlow): number =>
  table * 2 ** 16 + Number.parseInt(match.slice("priority=".length), 10);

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
  const liveByKey = indexBy(live, flowKey);
  const kept = new Set<string>();
  const occupied = new Set(live.map(rankOf));
  const add: FlowDiff["add"] = [];
  const doubtful: WantedFlow[] = [];
  for (const flow of wanted) {
    if (!flow.pending && agree(flow, liveByKey.get(flow.key))) kept.add(flow.key);
    else if (flow.pending || !occupied.has(rankOf(flow))) add.push({ flow });
    else doubtful.push(flow);
  }

  const spelled = await respell(doubtful.map(flowSpec));
  if (spelled.length !== doubtful.length)
    throw new Error(`ovs-ofctl read ${spelled.length} of ${doubtful.length} flows`);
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
