import { existsSync, writeFileSync } from "node:fs";
import { type Exec, eventually, readIfPresent } from "nucleon/internal";
import type { Datapath } from "./datapath.ts";
import type { LabFolder, Started } from "./lab-folder.ts";
import type { Bridge } from "./machine.ts";
import { inside } from "./sandbox.ts";

const RUN_DIR = "/run/openvswitch";
/** What Open vSwitch's own service gives its daemons. */
const NICENESS = -10;

export function bridgeCommands({ name, uplink, secure, vlans = [] }: Bridge, datapath: Datapath): string[][] {
  return [
    ["--may-exist", "add-br", name],
    ["set", "Bridge", name, `datapath_type=${datapath}`, ...(secure ? ["fail_mode=secure"] : [])],
    ...(uplink ? [["--may-exist", "add-port", name, uplink]] : []),
    ...vlans.flatMap(({ device, tag }) => [
      ["--may-exist", "add-port", name, device, `tag=${tag}`],
      ["set", "Interface", device, "type=internal"],
    ]),
  ];
}

/** One machine's own Open vSwitch. Its database is on the machine's disk, and so outlasts a reboot. */
export class Switch {
  constructor(
    private readonly exec: Exec,
    private readonly folder: LabFolder,
    private readonly machine: Started,
  ) {}

  private async run(...argv: string[]): Promise<void> {
    await this.exec.run(inside(this.machine, argv));
  }

  /** One transaction. */
  vsctl(commands: readonly (readonly string[])[]): Promise<void> {
    return this.run("ovs-vsctl", "--timeout=100", ...commands.flatMap((command) => ["--", ...command]));
  }

  async bridgeOf(port: string): Promise<string> {
    return (await this.exec.run(inside(this.machine, ["ovs-vsctl", "port-to-br", port]))).stdout.trim();
  }

  /** Hands the switch a frame, as if it had come in by the port. */
  inject(bridge: string, port: string, frame: Buffer): Promise<void> {
    return this.run("ovs-ofctl", "packet-out", bridge, `in_port=${port} packet=${frame.toString("hex")} actions=table`);
  }

  /** Makes a port pass nothing, not even LACP, while it keeps its carrier. */
  async mute(bridge: string, port: string, isMute: boolean): Promise<void> {
    for (const way of ["receive", "forward"])
      await this.run("ovs-ofctl", "mod-port", bridge, port, isMute ? `no-${way}` : way);
  }

  private async daemon(program: string, ...args: string[]): Promise<void> {
    const log = `--log-file=${this.folder.fileOf(this.machine.name, `${program}.log`)}`;
    const flags = ["--pidfile", "--detach", "--no-chdir", "-vconsole:off", "-vsyslog:off", log];
    await this.run("nice", `--adjustment=${NICENESS}`, program, ...args, ...flags);
    // Where the kernel shares the CPU out by session, only the session's niceness counts.
    const root = `/proc/${this.machine.pid}/root`;
    const session = `${root}/proc/${readIfPresent(`${root}${RUN_DIR}/${program}.pid`)?.trim()}/autogroup`;
    if (existsSync(session)) writeFileSync(session, String(NICENESS));
  }

  async start(datapath: Datapath): Promise<void> {
    const database = this.folder.fileOf(this.machine.name, "conf.db");
    const isNew = !existsSync(database);
    if (isNew) await this.run("ovsdb-tool", "create", database);
    const remotes = [`punix:${RUN_DIR}/db.sock`, "db:Open_vSwitch,Open_vSwitch,manager_options"];
    await this.daemon("ovsdb-server", database, ...remotes.map((remote) => `--remote=${remote}`));
    await this.run("ovs-vsctl", "--no-wait", "init");
    await this.daemon("ovs-vswitchd");
    const { bridges, manager } = this.machine;
    const commands = bridges.flatMap((bridge) => bridgeCommands(bridge, datapath));
    if (isNew && commands.length > 0) await this.vsctl([...commands, ...(manager ? [["set-manager", manager]] : [])]);
  }

  /** Restarts ovs-vswitchd as a package upgrade would: the flows are lost, and the database stays. */
  async restart(): Promise<void> {
    const root = `/proc/${this.machine.pid}/root`;
    const pid = readIfPresent(`${root}${RUN_DIR}/ovs-vswitchd.pid`)?.trim();
    const isRunning = (): boolean => readIfPresent(`${root}/proc/${pid}/comm`) === "ovs-vswitchd\n";
    // Ignore a failure: a process that was just killed is still listed, but takes no command.
    if (isRunning()) await this.exec.run(inside(this.machine, ["ovs-appctl", "exit"]), { mayFail: true });
    await eventually(() => !isRunning(), 60_000);
    await this.daemon("ovs-vswitchd");
  }
}
