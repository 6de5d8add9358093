import { indexBy, memo, unique } from "../util/collections.ts";
import { cookieOf, isLearnedCookie, isOurCookie } from "./cookies.ts";
import type { Flow } from "./flow.ts";
import { flowKey, flowSpec, type LiveFlow } from "./flow-dump.ts";
import type { FlowsObject } from "./objects.ts";

/** A flow to install: with port numbers for the switch, and with port names for people. */
export interface WantedFlow extends LiveFlow {
  object: FlowsObject;
  key: string;
  named: { match: string; actions: string };
  /** It names a port that has no ofport yet. */
  pending: boolean;
}

const PORT = /\{([^{}]+)\}/g;
export const isConjunction = (actions: string): boolean => actions.startsWith("conjunction(");

/** The ofport of a port that is missing and will not be created. No flow matches on it, and output to it is dropped. */
export const GONE = 0xfeff;

export type OfportOf = (name: string) => number | undefined;

/** An object's flows, and the ofports that they were compiled with. */
export interface Compilation {
  ofports: ReadonlyMap<string, number | undefined>;
  flows: readonly WantedFlow[];
}

/** Caches an object's compiled flows while its ports keep their ofports, since a run compiles up to three times. */
const compilations = new WeakMap<FlowsObject, Compilation>();

export function compileObject(object: FlowsObject, ofportOf: OfportOf): Compilation {
  const earlier = compilations.get(object);
  if (earlier && [...earlier.ofports].every(([name, ofport]) => ofportOf(name) === ofport)) return earlier;

  const cookie = earlier?.flows[0]?.cookie ?? cookieOf(object.ownerId ?? object.owner);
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
      object,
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
  const compilation = { ofports, flows };
  compilations.set(object, compilation);
  return compilation;
}

/** The one flow for those that share a match. Conjunction clauses are merged, and of other duplicates the first wins. */
export function merged(flows: readonly WantedFlow[]): WantedFlow {
  const first = flows[0] as WantedFlow;
  if (flows.length === 1 || !isConjunction(first.actions)) return first;
  const actions = unique(flows.map((flow) => flow.actions).filter(isConjunction)).join(",");
  return { ...first, actions, named: { ...first.named, actions } };
}

/** Resolves port names to ofports, and leaves one flow for each match. */
export function compileFlows(objects: readonly FlowsObject[], ofportOf: OfportOf): WantedFlow[] {
  const byKey = new Map<string, WantedFlow[]>();
  for (const object of objects) addByKey(byKey, compileObject(object, ofportOf).flows);
  return [...byKey.values()].map(merged);
}

export function addByKey(byKey: Map<string, WantedFlow[]>, flows: readonly WantedFlow[]): void {
  for (const flow of flows) if (!byKey.get(flow.key)?.push(flow)) byKey.set(flow.key, [flow]);
}

export interface FlowDiff {
  /** Each with the flow that it replaces, if any. */
  add: { flow: WantedFlow; replaces?: LiveFlow }[];
  remove: LiveFlow[];
}

export const agree = (a: LiveFlow, b: LiveFlow | undefined): boolean =>
  a.cookie === b?.cookie && a.actions === b.actions && !b.expires;

/** A flow's table and priority as one number, which needs no normalizing. */
const rankOf = ({ table, match }: LiveFlow): number =>
  table * 2 ** 16 + Number.parseInt(match.slice("priority=".length), 10);

/**
 * Compares wanted flows with a dump. One that is not in the dump verbatim is passed to `normalize`, Open vSwitch's own
 * parser, before it counts as missing. `mayRepeat` saves that call where it can, and may then add again a flow that is
 * installed as the duplicate of another.
 */
export async function diffFlows(
  wanted: readonly WantedFlow[],
  live: readonly LiveFlow[],
  exclusive: boolean,
  normalize: (specs: string[]) => Promise<LiveFlow[]>,
  mayRepeat = false,
): Promise<FlowDiff> {
  const liveByKey = indexBy(live, flowKey);
  const kept = new Set<string>();
  const missing: WantedFlow[] = [];
  for (const flow of wanted) {
    if (!flow.pending && agree(flow, liveByKey.get(flow.key))) kept.add(flow.key);
    else missing.push(flow);
  }
  const occupied = new Set<number>();
  for (const [key, flow] of missing.length > 0 ? liveByKey : [])
    if (!mayRepeat || !kept.has(key)) occupied.add(rankOf(flow));
  const add: FlowDiff["add"] = [];
  const toNormalize: WantedFlow[] = [];
  for (const flow of missing) {
    if (flow.pending || !occupied.has(rankOf(flow))) add.push({ flow });
    else toNormalize.push(flow);
  }
  const normalized = await normalize(toNormalize.map(flowSpec));
  if (normalized.length !== toNormalize.length)
    throw new Error(`ovs-ofctl read ${normalized.length} of ${toNormalize.length} flows`);
  for (const [key, indexes] of Map.groupBy(normalized.keys(), (index) => flowKey(normalized[index] as LiveFlow))) {
    const present = liveByKey.get(key);
    const holds = kept.has(key) || indexes.some((index) => agree(normalized[index] as LiveFlow, present));
    if (!holds) add.push({ flow: toNormalize[indexes[0] as number] as WantedFlow, replaces: present });
    kept.add(key);
  }
  const isOursToRemove = ({ cookie }: LiveFlow): boolean =>
    exclusive ? !isLearnedCookie(cookie) : isOurCookie(cookie);
  const remove: LiveFlow[] = [];
  for (const [key, flow] of liveByKey) if (!kept.has(key) && isOursToRemove(flow)) remove.push(flow);
  return { add, remove };
}
