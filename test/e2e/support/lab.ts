import { chmodSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa, execaSync } from "execa";
import { parse, stringify } from "yaml";
import { KERNEL_DATAPATH_PROBE } from "../../../plugins/lab/datapath.ts";
import { BINARY, Machine, type MachineInfo } from "./machine.ts";

export { Background, BINARY, Machine, waitFor } from "./machine.ts";

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
export const EXAMPLE = join(ROOT, "examples/cloud.yaml");

const [probe, ...probeArgs] = KERNEL_DATAPATH_PROBE;
export const hasKernelDatapath = () => execaSync(probe, probeArgs, { reject: false }).exitCode === 0;

/** The datapath of a lab whose file names none. */
export const DATAPATH = process.env.NUCLEON_LAB_DATAPATH || (hasKernelDatapath() ? "system" : "netdev");

/** A fresh copy of the example cloud, to change and pass to `Lab.up` or `lab.apply`. */
export const exampleCloud = () => parse(readFileSync(EXAMPLE, "utf8"));

/** A cloud file's path, or its content as an object. */
export type CloudInput = string | object;

export interface LabOptions {
  apply?: boolean;
  /** Nodes beside those of the file. */
  nodes?: string[];
  /** Plain hosts on the management network. */
  hosts?: string[];
  /** Guests get their addresses without DHCP. */
  static?: boolean;
  unplugged?: boolean;
  datapath?: "system" | "netdev";
  /** A program that runs its arguments in another root, whose programs the lab's machines then have. */
  enter?: string;
}

export interface GuestOptions {
  portId?: string;
  mac?: string;
  ip?: string | string[];
  gateway?: string | string[];
  mtu?: number;
  /** The trunk's bridge, for a parent. */
  bridge?: string;
  /** Makes it a subport: `node` is then its parent's guest, which tags its frames. */
  vlan?: number;
}

const repeat = (flag: string, values: unknown) => [values ?? []].flat().flatMap((value) => [flag, String(value)]);

let count = 0;

/** A lab of the compiled binary. One serves a whole test file. */
export class Lab {
  readonly name = `test-${process.pid}-${++count}`;
  /** Every machine sees this folder under the same path, and it goes with the lab. */
  dir = "";
  private cacheSuspensions = 0;
  private readonly machines = new Map<string, Machine>();

  constructor(private readonly enter = "env") {}

  static async up(cloud?: CloudInput, options: LabOptions = {}): Promise<Lab> {
    const lab = new Lab(options.enter);
    const flags = [
      ...repeat("--node", options.nodes),
      ...repeat("--extra-host", options.hosts),
      ...repeat("--datapath", options.datapath),
      ...(options.static ? ["--static"] : []),
      ...(options.unplugged ? ["--unplugged"] : []),
    ];
    const file = cloud === undefined ? [] : [typeof cloud === "string" ? cloud : "-"];
    await lab.command(["up", ...file, ...flags], typeof cloud === "object" ? stringify(cloud) : "");
    try {
      if (options.apply && cloud) await lab.apply(cloud);
    } catch (error) {
      await lab.down();
      throw error;
    }
    return lab;
  }

  /** Runs `nucleon lab …` on this lab, and returns its JSON. */
  async command(args: string[], input = "") {
    const { stdout } = await execa(this.enter, [BINARY, "lab", ...args, "--lab", this.name, "--json"], { input });
    const result = JSON.parse(stdout);
    this.dir = result.folder ?? this.dir;
    for (const info of (result.machines ?? []) as MachineInfo[]) {
      const known = this.machines.get(info.name);
      if (known) known.info = info;
      else this.machines.set(info.name, new Machine(this, info));
    }
    return result;
  }

  /** A node, host or guest; also `outside`, and `fabric`, which holds the physical switches. */
  on(name: string): Machine {
    const machine = this.machines.get(name);
    if (!machine) throw new Error(`the lab has no ${name}, only ${[...this.machines.keys()].join(", ")}`);
    return machine;
  }

  get nodes(): Machine[] {
    return [...this.machines.values()].filter(({ info }) => info.kind === "node");
  }

  /** Writes a file, an object as YAML, and returns its path. */
  file(name: string, content: string | Uint8Array | object): string {
    const path = join(this.dir, "files", name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, typeof content === "string" || content instanceof Uint8Array ? content : stringify(content));
    return path;
  }

  /** The options of a command for which the program `name` is this script. */
  standIn(name: string, script: string) {
    const path = this.file(`path-${name}/${name}`, `#!/bin/sh\n${script}\n`);
    chmodSync(path, 0o755);
    return { env: { PATH: `${dirname(path)}:/run/lab/bin:/usr/bin:/usr/sbin` } };
  }

  /** Applies a cloud on every node, and returns each node's JSON. */
  apply(cloud: CloudInput, ...flags: string[]) {
    const path = typeof cloud === "string" ? cloud : this.file("cloud.yaml", cloud);
    return Promise.all(this.nodes.map((node) => node.nucleon(["apply", path, ...flags])));
  }

  /**
   * The userspace datapath reads the kernel's routes anew whenever a link changes, and meanwhile caches flows that drop
   * tunnel packets. This turns its cache off, until all who asked have called what it returns.
   */
  async suspendFlowCache(): Promise<() => Promise<void>> {
    const onEachNode = async (verb: string, value: string) => {
      for (const node of DATAPATH === "netdev" ? this.nodes : [])
        await node.run(`ovs-vsctl ${verb} Open_vSwitch . ${value}`);
    };
    this.cacheSuspensions++;
    await onEachNode("set", "other_config:flow-limit=0");
    return async () => {
      if (--this.cacheSuspensions === 0) await onEachNode("remove", "other_config flow-limit");
    };
  }

  /** Leases for the guests named, or for all that have DHCP. */
  async lease(...guests: string[]) {
    return (await this.command(["lease", ...guests])).leases;
  }

  /** Moves a guest, or with a `mac` makes a new one. */
  async plug(guest: string, node: string, { portId, ...settings }: GuestOptions = {}): Promise<Machine> {
    const flags = Object.entries({ "port-id": portId, ...settings });
    await this.command([
      "plug",
      guest,
      "--node",
      node,
      ...flags.flatMap(([name, value]) => repeat(`--${name}`, value)),
    ]);
    return this.on(guest);
  }

  async unplug(guest: string): Promise<void> {
    await this.command(["unplug", guest]);
  }

  async down(): Promise<void> {
    await this.command(["down"]);
  }
}
