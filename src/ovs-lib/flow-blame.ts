// Which of the described flows an error of `ovs-ofctl` is about.
import { blamed, type Offence } from "../engine/blame.ts";
import { CommandError } from "../exec/exec.ts";
import { lines } from "../util/text.ts";
import { isConjunction, type WantedFlow } from "./flow-diff.ts";
import { flowKey, flowSpec, parseFlowLine } from "./flow-dump.ts";

export function describesAny(bridge: string, wanted: readonly WantedFlow[]): Offence {
  let actionsByMatch: Map<string, string> | undefined;
  return (object) => {
    if (object.kind !== "flows" || object.bridge !== bridge) return false;
    actionsByMatch ??= new Map(wanted.map(({ table, named }) => [`${table} ${named.match}`, named.actions]));
    return object.flows.some(({ table, priority, match, actions }) => {
      const refused = actionsByMatch?.get(`${table} priority=${priority}${match && `,${match}`}`);
      // The clauses of several conjunctions are installed as one flow.
      return isConjunction(actions) ? refused?.includes(actions) : refused === actions;
    });
  };
}

/** The parser names a line of its input. The switch quotes the flows that it refuses, in its own spelling. */
function refusedFlows(stderr: string, input: readonly string[], wanted: readonly WantedFlow[]): WantedFlow[] {
  const line = input[Number(/-:(\d+): /.exec(stderr)?.[1]) - 1];
  if (line !== undefined) return wanted.filter((flow) => line.endsWith(flowSpec(flow)));
  return lines(stderr)
    .flatMap((row) => parseFlowLine(row.slice(row.indexOf("OFPT_FLOW_MOD"))) ?? [])
    .flatMap((quoted) => {
      const near = wanted.filter(({ cookie, table }) => cookie === quoted.cookie && table === quoted.table);
      return near.find(({ key }) => key === flowKey(quoted)) ?? near;
    });
}

/** For the `catch` of a call that was given `input`, whose lines add some of the `wanted` flows. */
export const blameFlows =
  (bridge: string, input: readonly string[], wanted: readonly WantedFlow[]) =>
  (error: unknown): never => {
    const refused = error instanceof CommandError ? refusedFlows(error.stderr, input, wanted) : [];
    throw refused.length > 0 ? blamed(error, describesAny(bridge, refused)) : error;
  };
