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

/**
 * The flows that an error names: by input line for a parse error, or quoted in normalized form when the switch refuses
 * them.
 */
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

/** Attributes a failed `ovs-ofctl` call to its flows. The lines of `input` add some of the `wanted` flows. */
export const blameFlows =
  (bridge: string, input: readonly string[], wanted: readonly WantedFlow[]) =>
  (error: unknown): never => {
    const refused = error instanceof CommandError ? refusedFlows(error.stderr, input, wanted) : [];
    throw refused.length > 0 ? blamed(error, describesAny(bridge, refused)) : error;
  };
