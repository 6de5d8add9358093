import { type Change, isGuestPort, labelOf, messageOf, type Node, NucleonError, quote } from "nucleon/internal";
import { askAgent } from "../agent-socket.ts";
import { attachedId, foreignDevice } from "../ports.ts";
import { AttachmentCommand, bindingChange, portArg, timeoutFlag } from "./base.ts";

export class Detach extends AttachmentCommand {
  static override summary = "Remove the interface that `port attach` made.";
  static override description =
    "The port stays, with its addresses. Under nucleon's server it is unbound, so that any node can attach it, or bound to its destination if it is migrating.";
  static override examples = ["<%= config.bin %> <%= command.id %> web1"];
  static override args = portArg;
  static override flags = timeoutFlag;

  async run(): Promise<void> {
    const { args, flags } = await this.input(Detach);
    this.refuseTimer();
    const node = await this.live((found) => found);
    const id = attachedId(node, args.name);
    const known = id === undefined ? node.named("ports", args.name) : undefined;
    const foreign = known && foreignDevice(node, known);
    if (known && foreign)
      throw new NucleonError(
        "in-use",
        `another program has plugged ${labelOf("ports", known)}, as ${foreign}`,
        "Unplug it there. `port detach` removes only what `port attach` made.",
      );
    // Without a record it still runs, to finish a detach that was killed.
    const outcome = await this.store(id ?? "", undefined);
    if (!id && !known && !node.model.serverDriven) outcome.warnings.push(`there is no port ${quote(args.name)}`);
    const changes = [...outcome.changes, ...(await this.unbind(node, id, args.name, flags.timeout))];
    this.report({ ...outcome, changed: changes.length > 0, changes });
  }

  /** It comes after the unplugging, so that no two nodes have the port at once. */
  private async unbind(node: Node, id: string | undefined, name: string, seconds: number): Promise<Change[]> {
    if (node.model.server !== "nucleon" || !node.runs("ovs")) return [];
    const { store } = this.engine;
    try {
      const port = await askAgent(store, { action: "find", port: id ?? name }, seconds);
      if (port?.host !== node.name || !isGuestPort(port) || foreignDevice(node, port)) return [];
      // A VM that is shut off has no interface either, and needs its binding.
      if (!id && port.device_owner.startsWith("compute:")) return [];
      if (!this.shared("check")) await askAgent(store, { action: "unbind", port: port.id }, seconds);
      return [bindingChange(port, node.name, port.destination)];
    } catch (error) {
      if (this.shared("check") || !(error instanceof NucleonError) || error.code !== "peer-failed") throw error;
      throw new NucleonError(
        "peer-failed",
        `the port is unplugged, but may still be bound to ${node.name}: ${messageOf(error)}`,
        "Run the command again once the agent has reached the server.",
      );
    }
  }
}
