import { Flags } from "@oclif/core";
import { ChangeCommand, emptyModel, NucleonError } from "nucleon/internal";

export class Teardown extends ChangeCommand {
  static override summary = "Remove all that nucleon made on this node, and nothing else.";
  static override description = "Bridges, ports and chain policies that were there before are put back as they were.";
  static override examples = [
    "<%= config.bin %> <%= command.id %> --check",
    "<%= config.bin %> <%= command.id %> --yes",
  ];
  static override flags = { yes: Flags.boolean({ char: "y", summary: "Go ahead." }) };

  async run(): Promise<void> {
    const { flags } = await this.input(Teardown);
    if (!flags.yes && !flags.check)
      throw new NucleonError(
        "needs-confirmation",
        "teardown cuts off every guest on this node",
        "See what it would remove with --check, and then run it with --yes.",
      );
    await this.change({
      replace: ({ settings }) => ({ ...emptyModel(), settings }),
      last: true,
      scope: { everything: true },
    });
  }
}
