import { Flags } from "@oclif/core";
import { type ModelEdit, NucleonError } from "nucleon/internal";
import { drainStageOf, renew } from "../drained.ts";
import { notifiedStateOf } from "../files.ts";
import { haInstances } from "../instances.ts";
import { isCutOff } from "../monitor.ts";
import { OrderCommand } from "./order.ts";

export class Reclaim extends OrderCommand {
  static override summary = "Take back the HA routers that prefer this node, so that they are spread evenly again.";
  static override description =
    "The other host goes on routing until this one has taken over. Under Neutron no host is preferred, so nothing moves.";
  static override examples = ["<%= config.bin %> <%= command.id %>"];
  static override flags = {
    force: Flags.boolean({ summary: "Run the routers though no peer answers. Only when their other hosts are down." }),
  };

  async run(): Promise<void> {
    const { flags } = await this.input(Reclaim);
    const due = await this.stored((node) => {
      if (drainStageOf(node.model))
        throw new NucleonError(
          "in-use",
          "this host is drained, or a drain has begun",
          "Run `nucleon host undrain` first.",
        );
      const isAway = haInstances(node).some(
        ({ router }) => router.ha_hosts?.[0] === node.name && notifiedStateOf(node, router) === "standby",
      );
      return { claim: isAway, force: flags.force && isCutOff(node) };
    });
    const edit = (next: ModelEdit): void => {
      if (due.claim) renew(next, "reclaim");
      if (due.force) renew(next, "force");
    };
    this.report(await this.order(edit));
  }
}
