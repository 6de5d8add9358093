import { Args } from "@oclif/core";
import { ChangeCommand, listSome, Problems } from "nucleon/internal";
import { readRuleFile } from "../rule-file.ts";
import { idOf, ownerOf, RULE_SETS } from "../rule-sets.ts";
import { nameFrom, ruleSetFlags } from "./rule-set-flags.ts";

export class Remove extends ChangeCommand {
  static override summary = "Remove a rule set, and put back the policies from before it.";
  static override examples = [
    "<%= config.bin %> iptables remove rules.yaml",
    "<%= config.bin %> iptables remove --netns blue --wrap-name base",
  ];
  static override args = {
    file: Args.string({ description: "The file that was applied, for its wrap_name.", ignoreStdin: true }),
  };
  static override flags = ruleSetFlags;

  async run(): Promise<void> {
    const { args, flags } = await this.input(Remove);
    const problems = new Problems();
    const name = nameFrom(flags, args.file && readRuleFile(args.file, undefined, problems).wrap, problems);
    problems.throwIfAny();
    await this.change({
      edit: (edit) => {
        const stored = Object.keys(RULE_SETS.read(edit.previous));
        if (!stored.includes(idOf(name)))
          edit.problems.warn(`there is no ${ownerOf(name)}${stored.length > 0 ? `, only ${listSome(stored)}` : ""}`);
        edit.setRecord(RULE_SETS, idOf(name), undefined);
      },
      scope: { only: "chain", owners: [ownerOf(name)] },
    });
  }
}
