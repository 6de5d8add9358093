import { Args, Flags } from "@oclif/core";
import {
  type BridgeState,
  describeFlows,
  didYouMean,
  flowsAsJson,
  type ListedFlow,
  listSome,
  mapLimited,
  NodeCommand,
  NucleonError,
  quote,
  READS_AT_ONCE,
  unique,
} from "nucleon/internal";
import { Legend } from "../legend.ts";

const notFound = (noun: string, typed: string, known: readonly string[]): NucleonError =>
  new NucleonError(
    "not-found",
    `there is no ${noun} ${quote(typed)}`,
    didYouMean(typed, known) ?? `There are: ${listSome(known, 12) || "none"}.`,
  );

/** The bridges to list: by default ours, in the order in which they are described. */
function bridgesToShow({ node, desired }: Legend, name: string | undefined): BridgeState[] {
  const { bridges } = node.facts.switch;
  if (name !== undefined && !bridges.has(name)) throw notFound("bridge", name, [...bridges.keys()]);
  const ours = desired.all("bridge").map((bridge) => bridge.name);
  const names = name !== undefined ? [name] : ours.length > 0 ? ours : [...bridges.keys()].sort();
  return names.flatMap((one) => bridges.get(one) ?? []);
}

function inTable(list: readonly ListedFlow[], typed: string, legend: Legend): ListedFlow[] {
  if (/^\d+$/.test(typed)) return list.filter(({ table }) => table === Number(typed));
  const nameOf = ({ bridge, table }: ListedFlow): string => legend.tableName(bridge, table)?.toLowerCase() ?? "";
  const found = list.filter((one) => nameOf(one) === typed.toLowerCase());
  if (found.length > 0) return found;
  throw notFound("table with flows named", typed, unique(list.map(nameOf)).filter(Boolean));
}

/** The flows of an owner such as "port web1", which its name alone also selects. */
function ownedBy(list: readonly ListedFlow[], typed: string): ListedFlow[] {
  const found = list.filter(({ owner }) => (owner ?? "not ours") === typed || owner?.endsWith(` ${typed}`));
  if (found.length > 0 || ["learned", "stale", "not ours"].includes(typed)) return found;
  throw notFound("owner of flows", typed, unique(list.flatMap(({ owner }) => owner?.replace(/^\S+ /, "") ?? [])));
}

export class Flows extends NodeCommand {
  static override summary = "Show the live flows, with the names of their tables, ports and owners.";
  static override examples = [
    "<%= config.bin %> <%= command.id %>",
    "<%= config.bin %> <%= command.id %> br-tun --table FLOOD_TO_TUN",
    "<%= config.bin %> <%= command.id %> --owner web1 --used",
  ];
  static override args = {
    bridge: Args.string({ description: "Any bridge; by default all of nucleon's.", ignoreStdin: true }),
  };
  static override flags = {
    table: Flags.string({ summary: "Only this table.", helpValue: "NAME|NUMBER" }),
    owner: Flags.string({ summary: "Only the flows that serve this network, port or router.", helpValue: "NAME" }),
    used: Flags.boolean({ summary: "Only flows that have matched a packet." }),
  };

  async run(): Promise<void> {
    const { args, flags } = await this.input(Flows);
    await this.live(async (node, { ovs }) => {
      const legend = new Legend(node, this.engine.features);
      const dumps = await mapLimited(bridgesToShow(legend, args.bridge), READS_AT_ONCE, async ({ name, fields }) => {
        const offered = fields.protocols as string[] | undefined;
        const protocol = offered && !offered.includes("OpenFlow13") ? offered[0] : undefined;
        return (await ovs.dumpFlows(name, { counters: true, protocol })).map((live) => legend.list(name, live));
      });
      let list = dumps.flat();
      if (flags.table !== undefined) list = inTable(list, flags.table, legend);
      if (flags.owner !== undefined) list = ownedBy(list, flags.owner);
      if (flags.used) list = list.filter(({ packets }) => packets);
      this.show({ flows: flowsAsJson(list, legend.tableName) }, () => describeFlows(list, legend.tableName));
    });
  }
}
