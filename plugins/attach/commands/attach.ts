import { Flags } from "@oclif/core";
import {
  type Attachment,
  attachments,
  type Change,
  eventually,
  labelOf,
  messageOf,
  type Node,
  NucleonError,
  type Outcome,
  print,
  vifNames,
  withInterruption,
} from "nucleon/internal";
import { askAgent } from "../agent-socket.ts";
import { type FoundPort, findPort, needsBinding, requireBoundHere } from "../ports.ts";
import { describeSummary, summaryOf } from "../summary.ts";
import { attachmentFor } from "../workloads.ts";
import { AttachmentCommand, bindingChange, portArg, timeoutFlag } from "./base.ts";

interface Job {
  /** The node as it was before. */
  node: Node;
  port: FoundPort;
  attachment: Attachment;
  seconds: number;
}

type Result = Pick<Outcome, "changes" | "warnings" | "confirmBy">;

export class Attach extends AttachmentCommand {
  static override summary = "Plug a port into a network namespace, a container or a tap.";
  static override description =
    "The interface gets the port's MAC and MTU, and in a namespace its addresses and routes. It has no carrier until the port is wired, and the command returns once it is. Under nucleon's server it also binds the port to this node.";
  static override examples = [
    "<%= config.bin %> <%= command.id %> web1 --netns app",
    "<%= config.bin %> <%= command.id %> web1 --pid 4242 --ifname net1",
    "<%= config.bin %> <%= command.id %> web1 --tap --user qemu",
  ];
  static override args = portArg;
  static override flags = {
    netns: Flags.string({ summary: "A namespace from `ip netns list`.", helpValue: "NAME" }),
    pid: Flags.integer({ summary: "A process of the container.", helpValue: "PID", min: 1 }),
    tap: Flags.boolean({ summary: "Make a tap for QEMU or libvirt." }),
    ifname: Flags.string({
      summary: "The interface's name in the namespace; by default the first free ethN.",
      helpValue: "NAME",
      exclusive: ["tap"],
    }),
    addresses: Flags.boolean({
      summary: "Set addresses and routes; --no-addresses leaves them to the workload.",
      allowNo: true,
      exclusive: ["tap"],
    }),
    user: Flags.string({
      summary: "Who may open the tap; by default root.",
      helpValue: "NAME|UID",
      dependsOn: ["tap"],
    }),
    "multi-queue": Flags.boolean({ summary: "Make a tap with several queues.", allowNo: true, dependsOn: ["tap"] }),
    yes: Flags.boolean({ char: "y", summary: "Take the port from the workload that has it." }),
    ...timeoutFlag,
  };

  async run(): Promise<void> {
    const { args, flags } = await this.input(Attach);
    this.refuseTimer();
    if ([flags.netns, flags.pid, flags.tap].filter((target) => target !== undefined).length !== 1)
      throw new NucleonError("usage", "give exactly one of --netns, --pid and --tap", "It says what gets the port.");
    const { store } = this.engine;
    // The server is asked outside the lock, which the agent needs.
    const port = await findPort(await this.stored((node) => node), store, args.name, flags.timeout);
    const job = await this.live(async (node, host): Promise<Job> => {
      requireBoundHere(node, port);
      const wish = { ...flags, multiQueue: flags["multi-queue"] };
      const attachment = await attachmentFor({ node, host, ledger: store.ledger() }, port, wish);
      return { node, port, attachment, seconds: flags.timeout };
    });
    const { attachment } = job;
    const { changes, warnings, confirmBy } = job.node.model.serverDriven
      ? await withInterruption((signal) => this.attachUnderServer(job, signal))
      : await this.store(port.id, attachment);
    const summary = await this.live((node, host) => summaryOf(node, host, port, attachment));
    if (!port.up)
      warnings.push(`${labelOf("ports", port)} or its network is down, so it has no carrier and passes nothing`);
    else if (summary.status === "DOWN" && !flags.check)
      throw new NucleonError(
        "host-failed",
        `${labelOf("ports", port)} is not wired${warnings.map((one) => `\n${one}`).join("")}`,
        "See `nucleon status`.",
      );
    this.report({ changed: changes.length > 0, changes, warnings, confirmBy }, { attachment: summary });
    if (!flags.json && !flags.check) print(describeSummary(port, attachment, summary));
  }

  /** Binds the port and plugs it. The agent then wires it. A failure takes both back. */
  private async attachUnderServer(job: Job, signal: AbortSignal): Promise<Result> {
    const { node, port, attachment, seconds } = job;
    const binds = needsBinding(node, port);
    const bound: Change[] = binds ? [bindingChange(port, undefined, node.name)] : [];
    if (this.shared("check")) {
      const outcome = await this.store(port.id, attachment);
      return { ...outcome, changes: [...bound, ...outcome.changes] };
    }
    try {
      if (binds) await askAgent(this.engine.store, { action: "bind", port: port.id }, seconds, signal);
      const plugged = await this.store(port.id, attachment);
      await this.awaitAgent(job, signal);
      // The agent only warns of a namespace that refuses its settings. This run fails.
      const checked = await this.store(port.id, attachment, { edit: undefined });
      return { ...checked, changes: [...bound, ...plugged.changes, ...checked.changes] };
    } catch (error) {
      throw await this.undo(job, error);
    }
  }

  private async awaitAgent({ node, port, seconds }: Job, signal: AbortSignal): Promise<void> {
    const end = performance.now() + seconds * 1000;
    const require = async (what: string, hint: string, condition: () => Promise<boolean>): Promise<void> => {
      if (await eventually(async () => signal.aborted || condition(), end - performance.now()))
        return signal.throwIfAborted();
      throw new NucleonError("peer-failed", `within ${seconds} s, ${what}`, hint);
    };
    const label = labelOf("ports", port);
    const isTaken = ({ facts, cloud }: Node): boolean =>
      cloud.ports.some(({ id }) => id === port.id) &&
      (!port.up || facts.host.links.get(vifNames(port.id).tap)?.up === true);
    await require(`the node's agent has not wired ${label}`, "See its log.", () => this.live(isTaken));
    // A migrating port's status is that of its other host.
    if (!port.up || port.destination === node.name) return;
    await require(`the server has not made ${label} ACTIVE`, "It waits for the network's DHCP agent. See `openstack network agent list`.", async () =>
      (await askAgent(this.engine.store, { action: "find", port: port.id }, seconds, signal))?.isActive === true);
  }

  private async undo({ node, port, seconds }: Job, cause: unknown): Promise<NucleonError> {
    const error = cause instanceof NucleonError ? cause : new NucleonError("host-failed", messageOf(cause));
    try {
      const before = attachments.read(node.model)[port.id];
      const { changed } = await this.store(port.id, before, { signal: undefined, scope: {} });
      if (port.host === "") await askAgent(this.engine.store, { action: "unbind", port: port.id }, seconds);
      if (changed) error.message += "\nThe changes were undone.";
    } catch (failure) {
      error.message += `\nUndoing the changes failed too (${messageOf(failure)}). \`nucleon port detach\` finishes that.`;
    }
    return error;
  }
}
