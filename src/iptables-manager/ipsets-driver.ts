import { anyAddress, type Family, parsePrefixed } from "../addresses/ip.ts";
import { blamed, type Offence } from "../engine/blame.ts";
import { objectsToCompare, recordIndex, releasedKeys } from "../engine/compared.ts";
import { type Phase, type PlanContext, READS_AT_ONCE, type Step } from "../engine/plan.ts";
import { CommandError, type Exec } from "../exec/exec.ts";
import { type Change, change } from "../model/change.ts";
import { mapLimited, unique } from "../util/collections.ts";
import { asFile, lines } from "../util/text.ts";
import type { IpsetObject } from "./objects.ts";

/** The default route as two /1 entries, since `hash:net` cannot hold a /0. */
const HALVES: Record<Family, string[]> = { 4: ["0.0.0.0/1", "128.0.0.0/1"], 6: ["::/1", "8000::/1"] };
const MAX_MEMBERS = 2 ** 20;

const BY_NAME = recordIndex("ipset", ({ name }) => name);

const entriesOf = ({ family, members }: IpsetObject): Set<string> =>
  new Set(members.flatMap((cidr) => (cidr === anyAddress(family) ? HALVES[family] : cidr)));

/** Each set's members, from the output of `ipset save`. */
export function parseIpsets(text: string): Map<string, Set<string>> {
  const sets = new Map<string, Set<string>>();
  for (const line of lines(text)) {
    const [verb, name = "", entry = ""] = line.split(" ");
    if (verb === "create") sets.set(name, new Set());
    else if (verb === "add") sets.get(name)?.add(parsePrefixed(entry) ?? entry);
  }
  return sets;
}

/** Each set is saved by a process of its own, so that the others are not read. For more than these, one saves all. */
const MOST_SAVED_APART = 16;

/** The output of `ipset save` for those of the sets that exist. */
async function saveSets(exec: Exec, names: readonly string[]): Promise<string> {
  const save = (name: string): Promise<string> =>
    exec.output(["ipset", "save", name]).catch((error: unknown) => {
      if (error instanceof CommandError && error.stderr.includes("does not exist")) return "";
      throw error;
    });
  return (await mapLimited(names, READS_AT_ONCE, save)).join("\n");
}

/** Selects the ipset objects that produced any of these lines of `ipset restore`. */
const objectsBehind = (commands: readonly string[]): Offence => {
  const asked = new Set(commands.map((command) => command.split(" hash:")[0]));
  return (object) =>
    object.kind === "ipset" &&
    (asked.has(`create ${object.name}`) ||
      entriesOf(object)
        .values()
        .some((entry) => asked.has(`add ${object.name} ${entry}`)));
};

/**
 * Removes members before the rules change, and adds them after, so that an old rule never admits a new member, nor a
 * new rule an old one. A set is destroyed last, once no rule references it.
 */
export async function planIpsets(context: PlanContext): Promise<Step[]> {
  const { host, delta, ledger } = context;
  const { exec } = host;
  const records = ledger.section<true>("ipsets");
  const wanted = objectsToCompare(context, BY_NAME);
  const released = releasedKeys(context, BY_NAME, records);
  const names = unique([...wanted.map(({ name }) => name), ...released]);
  if (names.length === 0) return [];

  exec.require(["ipset"]);
  const isFew = delta && names.length <= MOST_SAVED_APART;
  const live = parseIpsets(await (isFew ? saveSets(exec, names) : exec.output(["ipset", "save"])));
  const work: { phase: Phase; change: Change; commands: string[] }[] = [];
  for (const set of wanted) {
    const { name, family } = set;
    const [entries, present] = [entriesOf(set), live.get(name)];
    records[name] = true;
    if (!present) {
      const creation = `create ${name} hash:net family ${family === 4 ? "inet" : "inet6"} maxelem ${MAX_MEMBERS}`;
      work.push({
        phase: "sets",
        change: change("ipset", name, undefined, [...entries].join("\n")),
        commands: [creation, ...[...entries].map((entry) => `add ${name} ${entry}`)],
      });
      continue;
    }
    for (const entry of present.difference(entries))
      work.push({
        phase: "sets",
        change: change("ipset-member", `${name}/${entry}`, entry),
        commands: [`del ${name} ${entry}`],
      });
    for (const entry of entries.difference(present))
      work.push({
        phase: "flows",
        change: change("ipset-member", `${name}/${entry}`, undefined, entry),
        commands: [`add ${name} ${entry}`],
      });
  }
  for (const name of released) {
    if (live.has(name))
      work.push({ phase: "prune", change: change("ipset", name, name), commands: [`destroy ${name}`] });
    else delete records[name];
  }

  return [...Map.groupBy(work, ({ phase }) => phase)].map(([phase, batch]) => {
    const commands = batch.flatMap((item) => item.commands);
    const run = async (): Promise<void> => {
      await exec.run(["ipset", "-exist", "restore"], { input: asFile(commands) }).catch((error: unknown) => {
        const refused = error instanceof CommandError && commands[Number(/in line (\d+)/.exec(error.stderr)?.[1]) - 1];
        throw refused ? blamed(error, objectsBehind([refused])) : error;
      });
      if (phase === "prune") for (const name of released) delete records[name];
    };
    return { phase, changes: batch.map((item) => item.change), askedBy: objectsBehind(commands), run };
  });
}
