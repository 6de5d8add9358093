import { Args, Flags } from "@oclif/core";
import { BaseCommand, invalidInput, table } from "nucleon/internal";
import { LabCommand, requireRoot } from "../lab-command.ts";
import { allLabs } from "../lab-folder.ts";
import { isAlive } from "../sandbox.ts";

export class Down extends LabCommand {
  static override summary = "End the lab and all that runs in it, and remove its files.";
  static override examples = ["<%= config.bin %> lab down", "<%= config.bin %> lab down --lab scratch"];

  async run(): Promise<void> {
    const { folder } = this.open((await this.input(Down)).flags.lab);
    const changed = folder.exists;
    await folder.remove();
    this.show({ lab: folder.name, changed }, () => `Lab ${folder.name} ${changed ? "is down" : "was not up"}.`);
  }
}

export class Status extends LabCommand {
  static override summary = "Show the lab's hosts and guests.";
  static override examples = ["<%= config.bin %> lab status", "<%= config.bin %> lab status --json"];

  async run(): Promise<void> {
    const lab = this.open((await this.input(Status)).flags.lab);
    lab.folder.requireUp();
    this.showLab(lab);
  }
}

export class List extends BaseCommand {
  static override summary = "List the labs on this machine.";
  static override examples = ["<%= config.bin %> lab list"];

  async run(): Promise<void> {
    await this.input(List);
    requireRoot();
    const labs = allLabs().map((folder) => {
      const running = folder.machines().filter(isAlive);
      const count = (kind: string): number => running.filter((machine) => machine.kind === kind).length;
      return { name: folder.name, running: running.length > 0, nodes: count("node"), guests: count("guest") };
    });
    this.show({ labs }, () => table(["lab", "running", "nodes", "guests"], labs.map(Object.values)));
  }
}

export class Restart extends LabCommand {
  static override summary = "Reboot a host of the lab, or restart its switch.";
  static override description =
    "A reboot ends the host's processes, namespaces and flows. Its stored state and its switch's database stay, and `nucleon apply` restores the rest.";
  static override examples = ["<%= config.bin %> lab restart n1", "<%= config.bin %> lab restart n1 --switch"];
  static override args = { host: Args.string({ description: "A host.", required: true, ignoreStdin: true }) };
  static override flags = { switch: Flags.boolean({ summary: "Restart only ovs-vswitchd." }) };

  async run(): Promise<void> {
    const { args, flags } = await this.input(Restart);
    const lab = this.open(flags.lab);
    const host = lab.folder.get(args.host, flags.switch ? "node" : undefined);
    if (host.kind === "guest" || host.kind === "fabric")
      throw invalidInput(host.name, "is not a host", "`nucleon lab status` lists the hosts.");
    if (flags.switch) {
      await lab.switchOf(host).restart();
      await lab.configure(host);
    } else await lab.reboot(host);
    this.showLab(lab, `Restarted ${flags.switch ? "the switch of " : ""}${host.name}.`);
  }
}
