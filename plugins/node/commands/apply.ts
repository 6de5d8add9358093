import { Args } from "@oclif/core";
import { ChangeCommand, Problems, readCloudFiles, yesFlag } from "nucleon";
import { serveAllDhcp } from "../../dhcp/index.ts";

export class Apply extends ChangeCommand {
  static override summary = "Make this node match a cloud file, or its stored state.";
  static override description =
    "Every node applies the same file and takes its own part. With no file, it restores the node after a reboot or a restart of the switch.";
  static override examples = [
    "<%= config.bin %> <%= command.id %> cloud.yaml",
    "<%= config.bin %> <%= command.id %> cloud.yaml --check --diff",
    "<%= config.bin %> <%= command.id %>",
  ];
  static override strict = false;
  static override args = {
    file: Args.string({ description: "Cloud files, which are merged; - is standard input.", ignoreStdin: true }),
  };
  static override flags = yesFlag;

  async run(): Promise<void> {
    const { argv: paths } = await this.input(Apply);
    const problems = new Problems();
    const file = paths.length > 0 ? readCloudFiles(paths, problems) : undefined;
    await this.change({ file, problems, starting: true, reach: { everything: true }, edit: file && serveAllDhcp });
  }
}
