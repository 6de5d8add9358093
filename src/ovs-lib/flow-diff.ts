import { indexBy, memo } from "../util/collections.ts";
import { cookieOf, isLearnedCookie, isOurCookie } from "./cookies.ts";
import type { Flow } from "./flow.ts";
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
export const isConjunction = (actions: string): boolean => actions.startsWith("conjunction(");

/** Stands for a port that is not there and will not be made. No flow matches on it, and output to it goes nowhere. */
export const GONE = 0xfeff;

type OfportOf = (name: string) => number | undefined;

/** A run compiles its flows up to three times. An object's stay as they were while its ports keep their numbers. */
const compilations = new WeakMap<FlowsObject, { ofports: Map<string, number | undefined>; flows: WantedFlow[] }>();

function compileObject(object: FlowsObject, ofportOf: OfportOf): WantedFlow[] {
  const earlier = compilations.get(object);
  if (earlier && [...earlier.ofports].every(([name, ofport]) => ofportOf(name) === ofport)) return earlier.flows;

  const cookie = earlier?.flows[0]?.cookie ?? cookieOf(object.owner);
  const ofports = new Map<string, number | undefined>();
  let pending = false;
  const number = (whole: string, name: string): string => {
    const ofport = memo(ofports, name, () => ofportOf(name));
    pending ||= ofport === undefined;
    return String(ofport ?? whole);
  };
  const numbered = (text: string): string => (text.includes("{") ? text.replace(PORT, number) : text);

  const isForGonePort = ({ match }: Flow): boolean =>
    match.includes("{") && [...match.matchAll(PORT)].some(([whole, name = ""]) => number(whole, name) === `${GONE}`);
  const wanted = object.flows.filter((flow) => !isForGonePort(flow));
  const flows = wanted.map(({ table, priority, match: terms, actions }) => {
    const named = { match: `priority=${priority}${terms && `,${terms}`}`, actions };
    pending = false;
    const flow = {
      cookie,
      table,
      match: numbered(named.match),
      actions: numbered(actions),
      expires: false,
      named,
      pending,
      key: "",
    };
    flow.key = flowKey(flow);
    return flow;
  });
  compilations.set(object, { ofports, flows });
  return flows;
}

/** Numbers the ports, and joins flows that are clauses of several conjunctions. Otherwise the first of two twins wins. */
export function compileFlows(objects: readonly FlowsObject[], ofportOf: OfportOf): WantedFlow[] {
  const compiled = new Map<string, WantedFlow>();
  for (const object of objects) {
    for (const flow of compileObject(object, ofportOf)) {
      const twin = compiled.get(flow.key);
      if (!twin) compiled.set(flow.key, flow);
      else if (isConjunction(twin.actions) && isConjunction(flow.actions) && !twin.actions.includes(flow.actions)) {
        const actions = `${twin.actions},${flow.actions}`;
        compiled.set(flow.key, { ...twin, actions, named: { ...twin.named, actions } });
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
 * With `mayRepeat`, a flow may be added although it is there as another wanted flow's twin, which saves asking.
 */
export async function diffFlows(
  wanted: readonly WantedFlow[],
  live: readonly LiveFlow[],
  exclusive: boolean,
  respell: (specs: string[]) => Promise<LiveFlow[]>,
  mayRepeat = false,
): Promise<FlowDiff> {
  const liveByKey = indexBy(live, flowKey);
  const isThere = (flow: WantedFlow): boolean => !flow.pending && agree(flow, liveByKey.get(flow.key));
  const kept = new Set(wanted.filter(isThere).map(({ key }) => key));
  const occupied = new Set([...liveByKey].flatMap(([key, flow]) => (mayRepeat && kept.has(key) ? [] : rankOf(flow))));
  const add: FlowDiff["add"] = [];
  const doubtful: WantedFlow[] = [];
  for (const flow of wanted.filter(({ key }) => !kept.has(key))) {
    if (flow.pending || !occupied.has(rankOf(flow))) add.push({ flow });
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
