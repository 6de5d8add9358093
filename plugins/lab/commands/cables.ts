import { Args, Flags } from "@oclif/core";
import { mend, partition, sever, type Wire } from "../cuts.ts";
import { Fabric } from "../fabric.ts";
import { hostArg, LabCommand } from "../lab-command.ts";

const cableArgs = {
  ...hostArg,
  nic: Args.string({ description: "Its NICs; by default all.", ignoreStdin: true }),
};

const namesOf = (wires: readonly Wire[], host: string): string =>
  `${wires.flatMap((wire) => (wire.host === host ? [wire.cable.device] : [])).join(", ")} of ${host}`;

export class Cut extends LabCommand {
  static override summary = "Pull a host's cables, or cut it off from one other host.";
  static override description =
    "The NICs lose carrier, and stay administratively up. A cut lasts until `lab mend`, also through a reboot.";
  static override examples = [
    "<%= config.bin %> lab cut n1 eth-ex",
    "<%= config.bin %> lab cut n1 --silent",
    "<%= config.bin %> lab cut n1 eth-ul --from n2",
  ];
  static override strict = false;
  static override args = cableArgs;
  static override flags = {
    silent: Flags.boolean({ summary: "Keep the carrier; the switch's port just passes nothing." }),
    from: Flags.string({
      summary: "Keep the carrier, and stop only the frames to and from this host. One pair for each switch.",
      helpValue: "HOST",
      exclusive: ["silent"],
    }),
  };

  async run(): Promise<void> {
    const { args, flags, argv } = await this.input(Cut);
    const lab = this.open(flags.lab);
    const [host, nics, fabric] = [lab.folder.host(args.host), argv.slice(1), new Fabric(lab)];
    const wires =
      flags.from === undefined
        ? sever(fabric.wires(), host, nics, flags.silent ? "silent" : "pulled")
        : partition(fabric.wires(), host, nics, lab.folder.host(flags.from));
    const changed = await fabric.change(wires);
    const what = `${namesOf(wires, host.name)}${flags.from ? ` from ${flags.from}` : ""}`;
    this.showLab(lab, changed ? `Cut ${what}.` : `Already cut: ${what}.`, { changed });
  }
}

export class Mend extends LabCommand {
  static override summary = "Undo every cut of a host's cables.";
  static override description = "A cut between two hosts can be mended from either.";
  static override examples = ["<%= config.bin %> lab mend n1", "<%= config.bin %> lab mend n1 eth-ex"];
  static override strict = false;
  static override args = cableArgs;

  async run(): Promise<void> {
    const { args, flags, argv } = await this.input(Mend);
    const lab = this.open(flags.lab);
    const [host, fabric] = [lab.folder.host(args.host), new Fabric(lab)];
    const wires = mend(fabric.wires(), host, argv.slice(1));
    const changed = await fabric.change(wires);
    const what = namesOf(wires, host.name);
    this.showLab(lab, changed ? `Mended ${what}.` : `Not cut: ${what}.`, { changed });
  }
}
