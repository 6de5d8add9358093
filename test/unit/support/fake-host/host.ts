// A node in memory. It stands in for `Exec`, as a root helper that leads to another machine would, so the engine and
// its drivers run unchanged, and their command lines and input are interpreted here. No process is started.
import { type Argv, CommandError, Exec, lines, type RunOptions, type RunResult } from "nucleon/internal";
import { FakeKernel } from "./kernel.ts";
import { Refusal, refuse, sortedRecord, unsupported } from "./refusal.ts";
import { FakeSwitch } from "./switch.ts";

export interface Call {
  argv: Argv;
  netns?: string;
  input: string;
  writes: boolean;
}

const WRITE =
  /^ip .*-force|^ovsdb-client .*"op":"mutate"|^ovs-ofctl .*(add-flows|-meter )|-restore (?!.*--test)|^sysctl .*-w|^ethtool -K|^conntrack/;

export class FakeHost extends Exec {
  readonly kernel = new FakeKernel();
  readonly switch = new FakeSwitch(this.kernel);
  /** Every command so far. */
  readonly calls: Call[] = [];
  /** The commands that were to outlive the run. None of them does anything. */
  readonly detached: Argv[] = [];
  /** Runs before each command, which fails if this throws, and waits if this returns a promise. */
  before: (call: Call) => unknown = () => {};
  /** The lines of `ip`, `ovs-ofctl` and `iptables-restore` input that the host refuses. */
  refuses: RegExp | undefined;

  constructor() {
    super(["fake-host"], true);
  }

  override require(): void {}

  override async pause(): Promise<void> {}

  override detach(argv: Argv): undefined {
    this.detached.push(argv);
  }

  override attach(argv: Argv): never {
    unsupported(argv.join(" "));
  }

  override async run(argv: Argv, { netns, input = "", mayFail }: RunOptions = {}): Promise<RunResult> {
    const call = { argv, netns, input, writes: WRITE.test(argv.join(" ")) };
    this.calls.push(call);
    await this.before(call);
    try {
      return { status: 0, stdout: this.interpret(call) ?? "", stderr: "" };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (!mayFail) throw new CommandError(argv, error.message, netns);
      return { status: 1, stdout: "", stderr: error.message };
    }
  }

  private interpret({ argv: [program, ...args], netns, input }: Call): string | undefined {
    const { kernel } = this;
    const place = kernel.namespace(netns);
    const check = (line: string): void => void (this.refuses?.test(line) && refuse("Invalid argument"));
    const operands = args.filter((arg) => !/^(-.|OpenFlow)/.test(arg));
    const tables = place.iptables[program.startsWith("ip6") ? 6 : 4];
    switch (program.replace("ip6", "ip")) {
      case "ip":
        if (args[0] === "netns") return [...kernel.namespaces.keys()].join("\n");
        if (args[0] !== "-json") return void kernel.batch(netns, input, check);
        return lines(input)
          .map((question) => JSON.stringify(kernel.show(netns, args.includes("-6") ? 6 : 4, question)))
          .join("\n");
      case "sysctl":
        return kernel.sysctl(netns, args);
      case "ethtool":
        if (args[0] === "-K") place.link(args[1]).offloads = false;
        return `tx-checksumming: ${place.link(args[1]).offloads ? "on" : "off"}`;
      case "iptables-save":
        return tables.save();
      case "iptables-restore":
        return void tables.restore(args, input, check);
      case "ovsdb-client":
        return JSON.stringify(this.switch.transact(JSON.parse(args[2]).slice(1)));
      case "ovs-ofctl":
        return this.switch.ofctl(operands, input, this.refuses);
      case "ovs-appctl":
        return this.switch.appctl(operands[0]);
      // There are no connections to end.
      case "conntrack":
        return "";
      default:
        return unsupported(program);
    }
  }

  /** Plugs a VM's NIC into br-int as a hypervisor does, and makes that bridge if it is missing. */
  plug(portId: string, bridge = "br-int"): void {
    const insert = (table: string, row: object) => ({ op: "insert", table, "uuid-name": table, row });
    const add = (table: string, where: unknown[], column: string, held: string) => ({
      ...{ op: "mutate", table, where },
      mutations: [[column, "insert", ["named-uuid", held]]],
    });
    if (!this.switch.database.tables.Bridge.some(({ name }) => name === bridge))
      this.switch.transact([insert("Bridge", { name: bridge }), add("Open_vSwitch", [], "bridges", "Bridge")]);
    // The tap outlasts a bridge that was deleted.
    if (!this.kernel.host.links.has(portId)) this.kernel.addLink(portId, "tun").up = true;
    this.switch.transact([
      insert("Interface", { name: portId, external_ids: ["map", [["iface-id", portId]]] }),
      insert("Port", { name: portId, interfaces: ["named-uuid", "Interface"] }),
      add("Bridge", [["name", "==", bridge]], "ports", "Port"),
    ]);
  }

  /** Takes a VM's NIC away as a hypervisor does. False if it was not plugged in. */
  unplug(name: string): boolean {
    const port = this.switch.database.tables.Port.find((row) => row.name === name);
    if (!port) return false;
    this.switch.transact([{ op: "mutate", table: "Bridge", where: [], mutations: [["ports", "delete", port._uuid]] }]);
    this.kernel.deleteLink(this.kernel.host.link(name));
    return true;
  }

  /** Changes a port's VLAN tag, as someone with `ovs-vsctl` might. */
  retag(name: string, tag: number): void {
    this.switch.transact([{ op: "update", table: "Port", where: [["name", "==", name]], row: { tag } }]);
  }

  /** All that is set up, with nothing in it that depends on the order in which it was made. */
  snapshot() {
    return {
      bridges: this.switch.snapshot(),
      host: this.kernel.host.snapshot(),
      namespaces: sortedRecord([...this.kernel.namespaces].map(([name, place]) => [name, place.snapshot()] as const)),
    };
  }
}
