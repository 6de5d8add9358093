import { resolve } from "node:path";
import { Args, Flags } from "@oclif/core";
import {
  featuresOf,
  invalidInput,
  mapLimited,
  NucleonError,
  opt,
  Problems,
  plural,
  printWarning,
  progressFor,
  repeatable,
  selfCommand,
  withInterruption,
} from "nucleon/internal";
import { chooseDatapath, DATAPATHS, type Datapath } from "../datapath.ts";
import { type LabInput, readLabInput } from "../input.ts";
import { LAB_PROGRAMS, type Lab, portOf } from "../lab.ts";
import { LabCommand } from "../lab-command.ts";
import { layOut } from "../layout.ts";
import type { Machine } from "../machine.ts";
import { inside } from "../sandbox.ts";

const CONCURRENCY = 4;

function stepsToBuild(
  lab: Lab,
  machines: readonly Machine[],
  datapath: Datapath,
): { title: string; run: () => Promise<void> }[] {
  const hosts = machines.filter(({ kind }) => kind !== "fabric" && kind !== "guest");
  const guests = machines.filter(({ kind }) => kind === "guest");
  const startHosts = async (): Promise<void> => {
    await lab.startFabric(machines, datapath);
    await mapLimited(hosts, CONCURRENCY, (host) => lab.startHost(host));
  };
  const startGuests = async (): Promise<void> => {
    // A subport's tap is made inside its parent.
    for (const areSubPorts of [false, true]) {
      const some = guests.filter((guest) => (portOf(guest).vlan !== undefined) === areSubPorts);
      await mapLimited(some, CONCURRENCY, (guest) => lab.startGuest(guest));
    }
    const byNode = [...Map.groupBy(guests.map(portOf), ({ node }) => node)];
    await mapLimited(byNode, CONCURRENCY, async ([node, ports]) => node && lab.attach(lab.folder.get(node), ports));
  };
  return [
    { title: `Starting ${plural(hosts.length, "host")}`, run: startHosts },
    ...(guests.length > 0 ? [{ title: `Starting ${plural(guests.length, "guest")}`, run: startGuests }] : []),
  ];
}

const needsOtherDatapath = ({ config }: LabInput["nodes"][number], datapath: Datapath): boolean =>
  (config.get(opt.datapathType) ?? datapath) !== datapath;

async function applyOn(lab: Lab, node: LabInput["nodes"][number], files: readonly string[]): Promise<void> {
  const datapath = needsOtherDatapath(node, lab.datapath) ? [`--set=${opt.datapathType.key}=${lab.datapath}`] : [];
  const argv = [...selfCommand(), "apply", ...files.map((file) => resolve(file)), ...datapath, "--json"];
  const { status, stdout, stderr } = await lab.exec.run(inside(lab.folder.get(node.name), argv), { mayFail: true });
  if (status === 0) return;
  const { error } = JSON.parse(stdout || "{}") as { error?: Pick<NucleonError, "code" | "message" | "hint"> };
  const hint = `${error?.hint ?? ""} The lab is still up.`.trim();
  throw new NucleonError(error?.code ?? "host-failed", `on ${node.name}: ${error?.message ?? stderr}`, hint);
}

export class Up extends LabCommand {
  static override summary = "Start a sealed host for each node of a cloud file, and a guest for each port.";
  static override description =
    "Each host has its own network, processes, state and Open vSwitch, and no way to this machine's network. A host named outside holds the gateways of the provider networks.";
  static override examples = [
    "<%= config.bin %> lab up cloud.yaml --apply",
    "<%= config.bin %> lab up --lab scratch --node n1 --node n2 --extra-host broker",
  ];
  static override strict = false;
  static override args = {
    file: Args.string({ description: "Cloud files. With none, the lab has bare nodes.", ignoreStdin: true }),
  };
  static override flags = {
    apply: Flags.boolean({ summary: "Then apply the files on each of their nodes." }),
    node: repeatable("One more node, beside those in the files.", "NAME"),
    "extra-host": repeatable("A host with no switch on the management network, as for a broker.", "NAME"),
    static: Flags.boolean({ summary: "Give guests their addresses and routes now, without DHCP." }),
    unplugged: Flags.boolean({ summary: "Leave the guests for `lab plug` to plug in." }),
    datapath: Flags.option({
      summary: "By default system, the kernel's, unless its module is missing or a file names netdev.",
      options: DATAPATHS,
      env: "NUCLEON_LAB_DATAPATH",
    })(),
  };

  async run(): Promise<void> {
    const { flags, argv: files } = await this.input(Up);
    if (flags.apply && (files.length === 0 || files.includes("-")))
      throw invalidInput("--apply", "needs a file that each node can read", "Give the cloud file's path.");
    const problems = new Problems();
    const labInput = readLabInput(files, flags.node ?? [], featuresOf(this.config), problems);
    const layoutOptions = { extraHosts: flags["extra-host"] ?? [], static: flags.static, plugged: !flags.unplugged };
    const machines = layOut(labInput, layoutOptions, problems);

    const lab = this.open(flags.lab);
    lab.exec.require(LAB_PROGRAMS);
    const datapath = await chooseDatapath(lab.exec, labInput, flags.datapath);
    if (labInput.nodes.some((node) => needsOtherDatapath(node, datapath)))
      problems.warn(`this lab has the ${datapath} datapath, so apply with --set ${opt.datapathType.key}=${datapath}`);
    const progress = progressFor(flags.json);
    await lab.folder.create();
    const members = flags.apply ? labInput.nodes.slice(0, labInput.cloud.hosts.length || 1) : [];
    await withInterruption(async (signal) => {
      let isBuilt = false;
      try {
        await progress(stepsToBuild(lab, machines, datapath));
        signal.throwIfAborted();
        isBuilt = true;
        await progress(
          members.map((node) => ({
            title: `Applying on ${node.name}`,
            run: () => applyOn(lab, node, files).then(() => signal.throwIfAborted()),
          })),
        );
      } catch (error) {
        // Keep a lab in which only `apply` failed, for debugging.
        if (!isBuilt || signal.aborted) await lab.folder.remove();
        throw signal.aborted ? signal.reason : error;
      }
    });
    if (!flags.json) for (const warning of problems.warnings) printWarning(warning);
    this.showLab(lab, undefined, { warnings: problems.warnings });
  }
}
