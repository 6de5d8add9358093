import { Flags } from "@oclif/core";
import { hostArg, LabCommand } from "../lab-command.ts";
import { requireOn } from "../machine.ts";
import { powerOff, powerOn } from "../power.ts";

export class Off extends LabCommand {
  static override summary = "Cut the power of a host of the lab.";
  static override description =
    "The host sends nothing more, not even a goodbye, and its ports on the switches lose carrier. Its guests keep running, with no network.";
  static override examples = ["<%= config.bin %> lab off n1"];
  static override args = hostArg;

  async run(): Promise<void> {
    const { args, flags } = await this.input(Off);
    const lab = this.open(flags.lab);
    const changed = await powerOff(lab, lab.folder.host(args.host));
    this.showLab(lab, `${args.host} ${changed ? "is" : "was already"} off.`, { changed });
  }
}

export class On extends LabCommand {
  static override summary = "Boot a host of the lab that is off.";
  static override description =
    "It has its stored state, its switch's database and its guests, and `nucleon apply` restores the rest.";
  static override examples = ["<%= config.bin %> lab on n1"];
  static override args = hostArg;

  async run(): Promise<void> {
    const { args, flags } = await this.input(On);
    const lab = this.open(flags.lab);
    const changed = await powerOn(lab, lab.folder.host(args.host));
    this.showLab(lab, `${args.host} ${changed ? "is" : "was already"} on.`, { changed });
  }
}

export class Restart extends LabCommand {
  static override summary = "Reboot a host of the lab, or restart its switch.";
  static override description =
    "A reboot is `lab off` and then `lab on`: it ends the host's processes, namespaces and flows. Its stored state and its switch's database stay, and `nucleon apply` restores the rest.";
  static override examples = ["<%= config.bin %> lab restart n1", "<%= config.bin %> lab restart n1 --switch"];
  static override args = hostArg;
  static override flags = { switch: Flags.boolean({ summary: "Restart only ovs-vswitchd." }) };

  async run(): Promise<void> {
    const { args, flags } = await this.input(Restart);
    const lab = this.open(flags.lab);
    if (flags.switch) {
      const node = requireOn(lab.folder.get(args.host, "node"));
      await lab.switchOf(node).restart();
      await lab.configure(node);
    } else {
      await powerOff(lab, lab.folder.host(args.host));
      await powerOn(lab, lab.folder.host(args.host));
    }
    this.showLab(lab, `Restarted ${flags.switch ? "the switch of " : ""}${args.host}.`);
  }
}
