import { existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import {
  didYouMean,
  errnoOf,
  invalidInput,
  listSome,
  NucleonError,
  quote,
  readIfPresent,
  writeAtomically,
} from "nucleon/internal";
import { type Cut, isLabName, type Machine, NAME_RULE } from "./machine.ts";
import { destroy, isAlive, type Sandbox } from "./sandbox.ts";

const LABS_DIR = "/var/lib/nucleon-lab";
const FORMAT = 1;

export type Started = Machine & Sandbox;

const entriesOf = (folder: string): string[] => (existsSync(folder) ? readdirSync(folder).sort() : []);

export const allLabs = (): LabFolder[] =>
  entriesOf(LABS_DIR)
    .filter(isLabName)
    .map((name) => new LabFolder(name));

/** A lab's records, logs and disks. Each machine has a file of its own, so commands on different ones need no lock. */
export class LabFolder {
  readonly path: string;

  constructor(readonly name: string) {
    if (!isLabName(name)) throw invalidInput("--lab", `${quote(name)} cannot be a lab's name`, NAME_RULE);
    this.path = join(LABS_DIR, name);
  }

  get exists(): boolean {
    return existsSync(this.path);
  }

  fileOf(machine: string, ...parts: string[]): string {
    return join(this.path, "machines", machine, ...parts);
  }

  /** Creates the folder, replacing a dead lab's, as after a reboot. Fails if the lab is running. */
  async create(): Promise<void> {
    const machines = this.machines();
    if (machines.length > 0 && !machines.some(isAlive)) await this.remove();
    mkdirSync(LABS_DIR, { recursive: true });
    try {
      mkdirSync(this.path, { mode: 0o700 });
    } catch (error) {
      if (errnoOf(error) !== "EEXIST") throw error;
      const hint = "End it with `nucleon lab down`, or start another with --lab NAME.";
      throw new NucleonError("in-use", `lab ${this.name} is already up`, hint);
    }
  }

  async remove(): Promise<void> {
    await destroy(this.machines());
    rmSync(this.path, { recursive: true, force: true });
  }

  save(machine: Started): void {
    writeAtomically(this.fileOf(machine.name, "machine.json"), JSON.stringify({ format: FORMAT, machine }));
  }

  find(name: string): Started | undefined {
    const text = isLabName(name) ? readIfPresent(this.fileOf(name, "machine.json")) : undefined;
    if (text === undefined) return undefined;
    const { format, machine } = JSON.parse(text) as { format: number; machine: Started };
    if (format === FORMAT) return machine;
    const hint = "End it with the version that started it.";
    throw new NucleonError("state-unusable", `lab ${this.name} was made by another version of nucleon`, hint);
  }

  machines(): Started[] {
    return entriesOf(join(this.path, "machines")).flatMap((name) => this.find(name) ?? []);
  }

  /** Each cable's cut has a file of its own, so that a cut needs no lock against `off`, `on` or another NIC's cut. */
  cutOf(host: string, device: string): Cut {
    return JSON.parse(readIfPresent(this.fileOf(host, `cut-${device}.json`)) ?? "{}") as Cut;
  }

  saveCut(host: string, device: string, cut: Cut): void {
    writeAtomically(this.fileOf(host, `cut-${device}.json`), JSON.stringify(cut));
  }

  requireUp(): void {
    if (!this.exists)
      throw new NucleonError("not-found", `lab ${this.name} is not up`, "Start it with `nucleon lab up FILE`.");
  }

  get(name: string, kind?: Machine["kind"]): Started {
    const machine = this.find(name);
    if (machine && (!kind || machine.kind === kind)) return machine;
    this.requireUp();
    const names = this.machines().flatMap((one) => (!kind || one.kind === kind ? [one.name] : []));
    throw new NucleonError(
      "not-found",
      `lab ${this.name} has no ${kind ?? "machine"} ${quote(name)}`,
      didYouMean(name, names) ?? `It has: ${listSome(names, 12) || "none"}.`,
    );
  }

  /** A machine with power and cables: a node, an extra host or `outside`. */
  host(name: string): Started {
    const machine = this.get(name);
    if (machine.kind === "guest" || machine.kind === "fabric")
      throw invalidInput(name, "is not a host", "`nucleon lab status` lists the hosts.");
    return machine;
  }
}
