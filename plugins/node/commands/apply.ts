import { Flags } from "@oclif/core";
import {
  ChangeCommand,
  cloudFileArgs,
  DraftCache,
  invalidInput,
  Log,
  Loop,
  metricsFlag,
  overridesOf,
  Problems,
  readCloudFiles,
  runAsDaemon,
  type Work,
  type WorkSource,
  watchFiles,
  yesFlag,
} from "nucleon/internal";
import { serveAllDhcp } from "../../dhcp/index.ts";
import { joiningWith, siteReport } from "../joining.ts";

function workOf(paths: readonly string[], cache?: DraftCache): Work {
  if (paths.length === 0) return {};
  const problems = new Problems();
  return { file: readCloudFiles(paths, problems, cache), problems, edit: serveAllDhcp };
}

export class Apply extends ChangeCommand {
  static override summary = "Make this node match a cloud file, or its stored state.";
  static override description =
    "Every node applies the same file and takes its own part. With no file, it restores the node after a reboot or a restart of the switch.";
  static override examples = [
    "<%= config.bin %> <%= command.id %> cloud.yaml",
    "<%= config.bin %> <%= command.id %> cloud.yaml --check --diff",
    "<%= config.bin %> <%= command.id %> cloud.yaml --confirm-timeout 60",
    "<%= config.bin %> <%= command.id %> cloud.yaml --watch --metrics 127.0.0.1:9180",
    "<%= config.bin %> <%= command.id %>",
  ];
  static override strict = false;
  static override args = cloudFileArgs;
  static override flags = {
    ...yesFlag,
    compare: Flags.boolean({
      summary: "Add site to the JSON of a check: what to compare between the nodes.",
      dependsOn: ["check"],
    }),
    "in-use": Flags.string({
      summary:
        "For a new node: the values that running nodes keep, from site.in_use of their check. A running node ignores it.",
      helpValue: "JSON",
    }),
    watch: Flags.boolean({
      summary: "Keep matching it: new guests, edits of the file, restarts of the switch, dead daemons.",
      exclusive: ["check", "diff", "confirm-timeout", "in-use"],
    }),
    metrics: { ...metricsFlag.metrics, dependsOn: ["watch"] },
  };

  async run(): Promise<void> {
    const { argv: paths, flags } = await this.input(Apply);
    if (flags.watch) return this.watch(paths, flags.yes, flags.metrics);
    const joining = flags["in-use"] !== undefined && paths.length > 0 && joiningWith(flags["in-use"]);
    const outcome = await this.converge({ ...workOf(paths), ...joining, starting: true, scope: { everything: true } });
    const overrides = overridesOf(outcome.node.model, this.engine.options);
    this.report(outcome, {
      ...(overrides.length > 0 && { overrides }),
      ...(flags.compare && { site: siteReport(this.engine.store.model(), outcome.node) }),
    });
  }

  private async watch(paths: readonly string[], yes: boolean, metrics: string | undefined): Promise<void> {
    if (paths.includes("-")) throw invalidInput("--watch", "standard input cannot be watched", "Name a file.");
    const loop = new Loop(this.engine, () => this.configInput(), new Log(this.shared("json")));
    const cache = new DraftCache();
    let isStale = true;
    // --yes holds for the first read of the file only, and not for later edits.
    let confirmed = yes;
    const source: WorkSource = {
      next: () => {
        if (!isStale) return undefined;
        const allowed = confirmed;
        [isStale, confirmed] = [false, false];
        return { ...workOf(paths, cache), yes: allowed };
      },
      reload: () => {
        isStale = true;
      },
    };
    const stopWatching = watchFiles(paths, () => {
      isStale = true;
      loop.wake("the file changed");
    });
    await runAsDaemon(loop, source, metrics).finally(stopWatching);
  }
}
