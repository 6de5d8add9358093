import { Flags } from "@oclif/core";
import {
  activeFeatures,
  ChangeCommand,
  describeFlows,
  emptyCloud,
  emptyModel,
  flowsAsJson,
  type ListedFlow,
  listOf,
  type Model,
  NucleonError,
  noFacts,
  type OptionFlags,
  opt,
  Problems,
  printWarning,
  render,
  repeatable,
  tableNamer,
} from "nucleon/internal";
import { peerMacsOption } from "../macs.ts";

const bare = (text: string): string => text.replace(/[{}]/g, "");

export class Flows extends ChangeCommand {
  static override summary = "Turn distributed routing on, and install its flows on every bridge.";
  static override description =
    "MACs that are not given come from the cloud file's hosts, or are derived from their names. What is given is stored, and a flag that is left out keeps its value.";
  static override examples = [
    "<%= config.bin %> <%= command.id %> --mac fa:16:3f:00:00:11 --peer-mac fa:16:3f:00:00:12 --peer-mac fa:16:3f:00:00:13",
    "<%= config.bin %> <%= command.id %> --print --config-file openvswitch_agent.ini --peer-mac fa:16:3f:00:00:12",
    "<%= config.bin %> <%= command.id %> --off",
  ];
  static override flags = {
    mac: Flags.string({ summary: "This node's DVR MAC.", helpValue: "MAC" }),
    "peer-mac": repeatable('The other nodes\' DVR MACs. They replace the stored ones; "" leaves none.', "MAC"),
    mode: Flags.string({ summary: "This node's part: dvr, dvr_snat or dvr_no_external.", helpValue: "MODE" }),
    off: Flags.boolean({ summary: "Turn distributed routing off." }),
    print: Flags.boolean({ summary: "Only show the base flows, by table. This needs neither root nor a switch." }),
  };

  async run(): Promise<void> {
    const { flags } = await this.input(Flows);
    const optionFlags: OptionFlags = {
      [flags.off ? "off" : "dvr"]: [opt.distributedRouting, !flags.off],
      mac: [opt.dvrMac, flags.mac],
      "peer-mac": [peerMacsOption, listOf(flags["peer-mac"])],
      mode: [opt.agentMode, flags.mode],
    };
    if (flags.print) this.print(optionFlags);
    else await this.change({ edit: (edit) => edit.useSwitch(), optionFlags });
  }

  /** The stored options and hosts, where this user may read them. */
  private emptyNode(problems: Problems): Model {
    try {
      const { settings, cloud } = this.engine.store.model();
      return { ...emptyModel(), switching: true, settings, cloud: { ...emptyCloud(), hosts: cloud.hosts } };
    } catch (error) {
      if (!(error instanceof NucleonError && error.code === "no-privilege")) throw error;
      problems.warn(`${error.message}, so its options are left out`);
      return { ...emptyModel(), switching: true };
    }
  }

  private print(optionFlags: OptionFlags): void {
    const { engine } = this;
    const problems = new Problems();
    const proposal = engine.propose(this.emptyNode(problems), { config: this.configInput(optionFlags) }, problems);
    const node = engine.nodeOf(proposal, noFacts(), problems);
    for (const feature of activeFeatures(engine.features, node)) feature.check?.(node);
    problems.throwIfAny();

    const listed = render(engine.features, node)
      .all("flows")
      .flatMap(({ bridge, flows }) =>
        flows.map((one): ListedFlow => ({ bridge, ...one, match: bare(one.match), actions: bare(one.actions) })),
      );
    problems.throwIfAny();
    const nameOf = tableNamer(engine.features, node);
    const { warnings } = problems;
    if (!this.shared("json")) for (const warning of warnings) printWarning(warning);
    this.show({ changed: false, flows: flowsAsJson(listed, nameOf), warnings }, () => describeFlows(listed, nameOf));
  }
}
