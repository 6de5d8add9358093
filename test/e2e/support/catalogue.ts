// A catalogue lists a pipeline's base flows, one a row: bridge, conditions, flow.
// A row applies when all of its conditions hold (`!` negates, `-` is always). `{name}` is a port or a value;
// one that is a list, like `{0 1 2}`, makes one flow for each item.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { ipToHex } from "nucleon/internal";

export interface Row {
  bridge: string;
  conditions: string[];
  flow: string;
}

/** What a node's options mean to a catalogue. */
export interface OptionSet {
  conditions: readonly string[];
  /** Values, and ports whose names differ from their placeholders, such as `vxlan-l2gw`. */
  values?: Record<string, string | readonly string[]>;
  physicalBridges?: readonly string[];
}

/** Runs a program on the node, and returns what it prints. */
export type Run = (...argv: string[]) => Promise<string>;

export const readCatalogue = (pipeline: string): Row[] =>
  readFileSync(new URL(`../../fixtures/flows/${pipeline}.txt`, import.meta.url), "utf8")
    .split("\n")
    .flatMap((line) => {
      const [, bridge, conditions, flow] = /^(\w+)\s+(\S+)\s+(.+)$/.exec(line) ?? [];
      return bridge && conditions && flow
        ? [{ bridge, conditions: conditions === "-" ? [] : conditions.split(","), flow }]
        : [];
    });

function bridgesOf({ bridge }: Row, { conditions, physicalBridges = [] }: OptionSet): readonly string[] {
  if (bridge === "phys") return physicalBridges;
  return bridge === "tun" && !conditions.includes("tunnels") ? [] : [`br-${bridge}`];
}

function expand(flow: string, valuesOf: (name: string) => readonly string[]): string[] {
  const [placeholder, name] = /\{([^}]+)\}/.exec(flow) ?? [];
  if (!placeholder || !name) return [flow];
  return valuesOf(name).flatMap((value) => expand(flow.replaceAll(placeholder, value), valuesOf));
}

/** The flows that a row stands for. `portOf` gives what to write for a port. */
export function flowsOfRow(
  row: Row,
  set: OptionSet,
  portOf = (name: string) => name,
): [bridge: string, flow: string][] {
  const holds = (condition: string) =>
    set.conditions.includes(condition.replace("!", "")) !== condition.startsWith("!");
  if (!row.conditions.every(holds)) return [];

  return bridgesOf(row, set).flatMap((bridge) => {
    const values: OptionSet["values"] = {
      "int-phys": (set.physicalBridges ?? []).map((name) => `int-${name}`),
      "phy-phys": `phy-${bridge}`,
      ...set.values,
    };
    // The catalogue spells ports with dashes, and values with underscores.
    const valuesOf = (name: string) => {
      if (name.includes(" ")) return name.split(" ");
      if (name.includes("-")) return [values[name] ?? name].flat().map(portOf);
      if (values[name] === undefined) throw new Error(`the option set gives no value for {${name}}`);
      return [values[name]].flat();
    };
    return expand(row.flow, valuesOf).map((flow): [string, string] => [bridge, flow]);
  });
}

/** The rows that no option set turns into a flow. */
export const uncoveredRows = (rows: readonly Row[], sets: readonly OptionSet[]): Row[] =>
  rows.filter((row) => sets.every((set) => flowsOfRow(row, set).length === 0));

const withPlainActions = (flow: string) =>
  flow
    .replace(/goto_table:(\d+)/, "resubmit(,$1)")
    // `load` would read only the first octet of an address.
    .replace(/load:(\d+(\.\d+){3})/g, (_, ip: string) => `load:0x${ipToHex(ip)}`)
    // OpenFlow 1.5 will not decode a write to the 32-bit port field.
    .replace(/load:(\w+)->OXM_OF_IN_PORT/g, (_, port: string) => `load:${Number(port) & 0xffff}->NXM_OF_IN_PORT`);

/** One spelling for each flow. OpenFlow 1.5 has a single way to set a field, so a trip through it evens out the rest. */
function normalize(flows: readonly string[]): string[] {
  const input = flows.map((flow) => `${withPlainActions(flow)}\n`).join("");
  const parsed = execFileSync("ovs-ofctl", ["-O", "OpenFlow15", "--no-names", "parse-flows", "-"], {
    input,
  }).toString();
  const spelled = [...parsed.matchAll(/: ADD (.*)$/gm)].map(([, flow = ""]) => flow.replace(/ cookie:\S+/, ""));
  if (spelled.length !== flows.length) throw new Error(`ovs-ofctl did not read every flow:\n${parsed}`);
  return spelled;
}

export interface Comparison {
  /** Flows of the catalogue that the switch lacks. */
  missing: string[];
  /** Flows on the same bridges that the catalogue does not list. */
  extra: string[];
}

/** Holds a live switch against a catalogue. */
export async function compareWithSwitch(rows: readonly Row[], set: OptionSet, run: Run): Promise<Comparison> {
  const listing = await run("ovs-vsctl", "--format=json", "--columns=name,ofport", "list", "Interface");
  const numbers = new Map<string, number>(JSON.parse(listing).data);
  const portOf = (name: string) => {
    if (!numbers.has(name)) throw new Error(`the switch has no port ${name}`);
    return String(numbers.get(name));
  };

  const result: Comparison = { missing: [], extra: [] };
  const expected = rows.flatMap((row) => flowsOfRow(row, set, portOf));
  for (const [bridge, pairs] of Map.groupBy(expected, ([bridge]) => bridge)) {
    const dump = await run("ovs-ofctl", "-O", "OpenFlow13", "--no-names", "--no-stats", "dump-flows", bridge);
    const live = new Set(normalize(dump.split("\n").filter((line) => line.includes("actions="))));
    const wanted = new Set(normalize(pairs.map(([, flow]) => flow)));
    result.missing.push(...[...wanted.difference(live)].map((flow) => `${bridge} ${flow}`));
    result.extra.push(...[...live.difference(wanted)].map((flow) => `${bridge} ${flow}`));
  }
  return result;
}
