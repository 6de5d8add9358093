import { Args, Flags } from "@oclif/core";
import {
  ChangeCommand,
  didYouMean,
  type Family,
  type ModelEdit,
  NucleonError,
  Problems,
  quote,
  RuleError,
  TABLES,
} from "nucleon/internal";
import { blame, checkAgentChains, checkNeighbours, checkRuleSet, type WrittenSet } from "../checks.ts";
import { type RuleFile, readRuleFile } from "../rule-file.ts";
import { type Chain, idOf, ownerOf, RULE_SETS } from "../rule-sets.ts";
import { nameFrom, ruleSetFlags } from "./rule-set-flags.ts";

/** The chains of an IP version or a table that the file does not speak for stay as they are. */
function store(edit: ModelEdit, set: WrittenSet, { families, tables = TABLES }: RuleFile): void {
  const { [idOf(set)]: previous, ...others } = RULE_SETS.read(edit.previous);
  const neighbours = Object.values(others).filter(({ netns }) => netns === set.netns);
  if (neighbours.length > 0) checkNeighbours(set, neighbours, edit.problems);
  if (edit.previous.switching) checkAgentChains(set, edit.problems);
  const kept =
    previous?.chains.filter(({ family, table }) => !families.includes(family) || !tables.includes(table)) ?? [];
  const written = set.chains.map(({ where: _, whereRule: __, ...chain }) => chain);
  // Listings of single tables are stored in one order, whichever came last.
  const rank = ({ table }: Chain): number => (tables === TABLES ? 0 : TABLES.indexOf(table));
  const chains = [...kept, ...written].sort((a, b) => a.family - b.family || rank(a) - rank(b));
  edit.setRecord(RULE_SETS, idOf(set), { ...set, chains });
}

export class Apply extends ChangeCommand {
  static override summary = "Make a rule set match a file, in all tables or in none.";
  static override description =
    "Rules for a built-in chain go to a chain of the rule set's own, such as nucleon-INPUT. Other programs' rules stay, and so do the counters of rules that did not change.";
  static override examples = [
    "<%= config.bin %> iptables apply rules.yaml --check --diff",
    "<%= config.bin %> iptables apply /etc/iptables/rules.v4 --netns blue --wrap-name base",
  ];
  static override args = {
    file: Args.string({
      description: "YAML, or the output of iptables-save or iptables -S; - is standard input.",
      required: true,
      ignoreStdin: true,
    }),
  };
  static override flags = {
    ...ruleSetFlags,
    "ip-version": Flags.string({
      summary: "The IP version of a file that is not YAML, where the file does not show it.",
      options: ["4", "6"],
    }),
    table: Flags.option({
      summary: "The table that the output of iptables -S is from, where its chains do not show it.",
      options: TABLES,
    })(),
  };

  private async requireNamespace(netns: string): Promise<void> {
    const namespaces = await this.stored((_, host) => host.ip.namespaces());
    if (namespaces.get(netns)) return;
    const hint = didYouMean(netns, namespaces.keys()) ?? "`ip netns` lists them.";
    throw new NucleonError("not-found", `there is no network namespace ${quote(netns)}`, hint);
  }

  async run(): Promise<void> {
    const { args, flags } = await this.input(Apply);
    const problems = new Problems();
    const file = readRuleFile(
      args.file,
      (Number(flags["ip-version"]) || undefined) as Family | undefined,
      problems,
      flags.table,
    );
    const set = { ...nameFrom(flags, file.wrap, problems), chains: file.chains };
    checkRuleSet(set, problems);
    problems.throwIfAny();
    if (set.netns !== undefined) await this.requireNamespace(set.netns);
    await this.change({
      problems,
      edit: (edit) => store(edit, set, file),
      scope: { only: "chain", owners: [ownerOf(set)] },
    }).catch((error: unknown) => {
      throw error instanceof RuleError ? blame(error, set) : error;
    });
  }
}
