import { Args } from "@oclif/core";
import { BaseCommand } from "nucleon/internal";
import { candidatesFor } from "../candidates.ts";
import { COMPLETION_SCRIPTS } from "../completion-scripts.ts";

export class Completion extends BaseCommand {
  static override summary = "Print a script that makes a shell complete commands, flags and options.";
  static override examples = [
    "source <(<%= config.bin %> completion bash)",
    "<%= config.bin %> completion fish > ~/.config/fish/completions/nucleon.fish",
  ];
  static override args = {
    shell: Args.string({
      description: "The shell.",
      options: Object.keys(COMPLETION_SCRIPTS),
      required: true,
      ignoreStdin: true,
    }),
  };

  async run(): Promise<void> {
    const { shell } = (await this.input(Completion)).args;
    const script = COMPLETION_SCRIPTS[shell as keyof typeof COMPLETION_SCRIPTS];
    this.show({ shell, script }, () => script);
  }
}

export class Complete extends BaseCommand {
  static override summary = "List what may stand in place of the last word. The completion scripts call this.";
  static override examples = ["<%= config.bin %> complete -- l3 rou"];
  static override hidden = true;
  static override strict = false;

  async run(): Promise<void> {
    const candidates = candidatesFor(this.config, (await this.input(Complete)).argv);
    this.show({ candidates }, () =>
      candidates.map(({ word, summary }) => (summary ? `${word}\t${summary}` : word)).join("\n"),
    );
  }
}
