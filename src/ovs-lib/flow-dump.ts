/** A flow as `ovs-ofctl` prints it. */
export interface LiveFlow {
  cookie: string;
  table: number;
  /** The priority and the match, which together name the flow within its table. */
  match: string;
  actions: string;
  /** It has a timeout. */
  expires: boolean;
  packets?: number;
  bytes?: number;
}

const ANNOTATION =
  /^(cookie|table|duration|n_packets|n_bytes|idle_timeout|hard_timeout|idle_age|hard_age|importance|idle|hard)[=:](.*?),?$/;
const FLAG = /^(ADD|send_flow_rem|check_overlap|reset_counts|no_packet_counts|no_byte_counts)$/;

/** How a dump without statistics shows nearly every flow of ours. */
const USUAL = /^ cookie=(\w+), (?:table=(\d+), )?(priority=\S+) actions=(.*)$/;

/** One line of `ovs-ofctl dump-flows` or `parse-flows`; undefined for a line that is not a flow. */
export function parseFlowLine(line: string): LiveFlow | undefined {
  const [, cookie, table = 0, match = "", actions = ""] = USUAL.exec(line) ?? [];
  if (cookie) return { cookie, table: Number(table), match, actions, expires: false };
  const split = line.indexOf(" actions=");
  if (split < 0) return undefined;
  const head = line.slice(line.startsWith("OFPT_") ? line.indexOf("): ") + 3 : 0, split);
  const flow: LiveFlow = { cookie: "0x0", table: 0, match: "", actions: line.slice(split + 9), expires: false };
  for (const word of head.split(" ")) {
    const [, name, value = ""] = ANNOTATION.exec(word) ?? [];
    if (name === "cookie") flow.cookie = value;
    else if (name === "table") flow.table = Number(value);
    else if (name === "n_packets") flow.packets = Number(value);
    else if (name === "n_bytes") flow.bytes = Number(value);
    else if (name?.endsWith("_timeout")) flow.expires = true;
    else if (name === undefined && word !== "" && !FLAG.test(word)) flow.match = word;
  }
  if (!flow.match.startsWith("priority=")) flow.match = flow.match ? `priority=32768,${flow.match}` : "priority=32768";
  return flow;
}

export const parseFlowDump = (text: string): LiveFlow[] =>
  text.split("\n").flatMap((line) => parseFlowLine(line) ?? []);

/** What identifies a flow on its bridge, whatever the order of its match's terms. */
export const flowKey = ({ table, match }: LiveFlow): string => `${table} ${match.split(",").sort().join(",")}`;

export const liveFlowText = ({ table, match, actions }: LiveFlow): string =>
  `table=${table},${match},actions=${actions}`;
export const flowSpec = (flow: LiveFlow): string => `cookie=${flow.cookie},${liveFlowText(flow)}`;

const JUMP = /resubmit\([^,()]*,(\d+)|goto_table:(\d+)|table=(\d+)/g;

/** The tables reachable from table 0. Undefined when a flow uses a group, whose buckets a dump does not show. */
export function reachableTables(flows: readonly LiveFlow[]): Set<number> | undefined {
  const byTable = Map.groupBy(flows, ({ table }) => table);
  const reached = new Set([0]);
  for (const table of reached) {
    for (const { actions } of byTable.get(table) ?? []) {
      if (actions.includes("group:")) return undefined;
      for (const [, ...targets] of actions.matchAll(JUMP)) reached.add(Number(targets.find(Boolean)));
    }
  }
  return reached;
}
