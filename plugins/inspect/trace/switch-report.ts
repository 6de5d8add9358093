// Parses the output of `ovs-appctl ofproto/trace`.

/** A lookup in one flow table. */
export interface Lookup {
  bridge: string;
  table: number;
  /** Absent when no flow matched. */
  flow?: { priority: number; match: string; cookie: string };
  actions: string[];
  /** The trace's notes on the actions, such as "forwarding to learned port". */
  notes: string[];
}

/** One pass through the pipeline, up to a conntrack recirculation or after it. */
export interface Pass {
  /** The `recirc` action that leads here; absent for the first pass. */
  recirculation?: string;
  /** The packet's fields at the start. */
  fields: Map<string, string>;
  lookups: Lookup[];
  datapathActions: string;
}

const LOOKUP = /^ *(\d+)\. (?:No match|(?:(.*), )?priority (\d+)(?:, cookie (\w+))?)/;
/** How the trace prints the hidden table-miss flows. */
const MISS = /^ *\d+\. reg0=0x[12], priority 0$/;
const FORK = "A clone of the packet is forked to recirculate";

function lookupOf(bridge: string, line: string): Lookup | undefined {
  const [, table, match = "", priority, cookie = "0x0"] = LOOKUP.exec(line) ?? [];
  if (table === undefined) return undefined;
  const flow = priority === undefined || MISS.test(line) ? undefined : { priority: Number(priority), match, cookie };
  return { bridge, table: Number(table), flow, actions: [], notes: [] };
}

/** Parses the lookups. Only indentation shows when a resubmit, or a bridge behind a patch port, has returned. */
function lookupsOf(rows: readonly string[], resumesIn: string | undefined): Lookup[] {
  const found: { depth: number; lookup: Lookup }[] = [];
  const bridges: { name: string; depth?: number }[] = [];
  for (const row of rows) {
    const depth = Math.floor(row.search(/\S/) / 4);
    const text = row.trim();
    const name = /^bridge\("(.*)"\)$/.exec(text)?.[1];
    if (name !== undefined || LOOKUP.test(row)) while ((bridges.at(-1)?.depth ?? 0) > depth) bridges.pop();
    // Use the bridge that forked: a resumed pass is headed by the packet's first bridge, wherever it really is.
    if (name !== undefined) bridges.push({ name: bridges.length === 0 ? (resumesIn ?? name) : name });
    const bridge = bridges.at(-1);
    if (name !== undefined || !bridge || /^-*$/.test(text)) continue;

    const lookup = lookupOf(bridge.name, row);
    const parent = found.findLast((one) => one.depth < depth)?.lookup;
    if (lookup) {
      bridge.depth ??= depth;
      found.push({ depth, lookup });
    } else if (/^(->|>>)/.test(text)) parent?.notes.push(text.replace(/^[->]+ | <+$/g, ""));
    // Skip the second copy of an action inside `ct(…)`, which is printed again on its own line.
    else if (!(parent?.actions.at(-1)?.startsWith("ct(") && parent.actions.at(-1)?.includes(text) && text !== "drop"))
      parent?.actions.push(text);
  }
  return found.map(({ lookup }) => lookup);
}

export function parseSwitchReport(text: string): Pass[] {
  const forks: string[] = [];
  return text.split(/^=+\n(?=recirc\()/m).map((part) => {
    const labelled = (label: string): string => new RegExp(`^${label}: (.*)$`, "m").exec(part)?.[1] ?? "";
    const recirculation = /^recirc\(\w+\)/.exec(part)?.[0];
    const body = part.split(/^Final flow:/m)[0] as string;
    const lookups = lookupsOf(body.split("\n"), recirculation && forks.shift());
    for (const { bridge, notes } of lookups)
      forks.push(...notes.filter((note) => note.startsWith(FORK)).map(() => bridge));
    const terms = labelled("Flow").split(",");
    const fields = new Map(terms.map((term) => term.split("=") as [string, string]));
    return { recirculation, fields, lookups, datapathActions: labelled("Datapath actions") };
  });
}

/** Whether the packet recirculates through conntrack here. The `drop` printed with it only ends this pass. */
export const isFork = ({ notes }: Lookup): boolean => notes.some((note) => note.startsWith(FORK));
