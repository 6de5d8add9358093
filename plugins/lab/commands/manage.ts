import { BaseCommand, table } from "nucleon/internal";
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
      const machines = folder.machines();
      const running = machines.filter(isAlive);
      const off = machines.filter((machine) => machine.off).length;
      const count = (kind: string): number => running.filter((machine) => machine.kind === kind).length;
      return { name: folder.name, running: running.length > 0, nodes: count("node"), guests: count("guest"), off };
    });
    this.show({ labs }, () => table(["lab", "running", "nodes", "guests", "hosts off"], labs.map(Object.values)));
  }
}
