import { Flags } from "@oclif/core";
import { invalidInput, NucleonError } from "nucleon/internal";
import { portOf } from "../lab.ts";
import { LabCommand } from "../lab-command.ts";
import { requireOn } from "../machine.ts";
import { LiveMigration } from "../migration.ts";
import { guestArg } from "./guests.ts";

export class Migrate extends LabCommand {
  static override summary = "Migrate a running guest to another node, as QEMU does.";
  static override description =
    "The guest gets a second tap on that node, is switched over to it, and is announced there by RARP. Stop after the first step with --prepare, to let the node wire the tap. This does a hypervisor's part only: the port needs its migrating_to.";
  static override examples = [
    "<%= config.bin %> lab migrate web1 --node n2 --prepare",
    "<%= config.bin %> lab migrate web1 --node n2",
    "<%= config.bin %> lab migrate web1 --abort",
  ];
  static override args = guestArg;
  static override flags = {
    node: Flags.string({ summary: "The destination.", helpValue: "NAME", exactlyOne: ["node", "abort"] }),
    prepare: Flags.boolean({ summary: "Only make its tap there.", dependsOn: ["node"] }),
    abort: Flags.boolean({ summary: "Remove the tap that --prepare made." }),
    plug: Flags.boolean({
      summary: "Add and remove the taps' ports on the switch; --no-plug leaves that to you, or to os-vif.",
      allowNo: true,
      default: true,
    }),
  };

  async run(): Promise<void> {
    const { args, flags } = await this.input(Migrate);
    const lab = this.open(flags.lab);
    const guest = lab.folder.get(args.guest, "guest");
    const { node: from, migration: prepared } = portOf(guest);
    const migration = new LiveMigration(lab, guest, flags.plug);
    if (flags.node === undefined) {
      await migration.abort();
      return this.showLab(lab, `${args.guest} stays where it is.`);
    }
    if (!from) throw new NucleonError("in-use", `${args.guest} is on no node`, "Use `nucleon lab plug`.");
    if (from === flags.node) throw invalidInput("--node", `${args.guest} is on ${from} already`);
    if (prepared && prepared.node !== flags.node)
      throw new NucleonError("in-use", `${args.guest} is migrating to ${prepared.node}`, "Give --abort first.");
    const [source, destination] = [requireOn(lab.folder.get(from)), requireOn(lab.folder.get(flags.node, "node"))];
    await migration.prepare(destination);
    if (flags.prepare) return this.showLab(lab, `${args.guest} has a second tap on ${destination.name}.`);
    await migration.finish(source, destination);
    this.showLab(lab, `${args.guest} runs on ${destination.name}.`);
  }
}
