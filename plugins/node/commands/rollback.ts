import { Flags } from "@oclif/core";
import { ChangeCommand, isStateUnusable, Log, messageOf, NucleonError, returnTo } from "nucleon/internal";

const POLL_MS = 500;

export class Rollback extends ChangeCommand {
  static override summary = "Return to the previous stored state.";
  static override description =
    "A change that waits to be confirmed is undone at once. A second rollback undoes the first. `apply --watch` holds a file that was rolled back until it is edited.";
  static override examples = [
    "<%= config.bin %> <%= command.id %> --check --diff",
    "<%= config.bin %> <%= command.id %>",
  ];
  static override flags = {
    "when-due": Flags.boolean({ summary: "Be the timer of --confirm-timeout.", hidden: true }),
  };

  async run(): Promise<void> {
    const { flags } = await this.input(Rollback);
    if (flags["when-due"]) return this.runTimer();
    await this.change({ decide: () => this.wayBack() });
  }

  private wayBack(): ReturnType<typeof returnTo> & { settles: boolean } {
    const { store, confirmation } = this.engine;
    const waiting = confirmation.read();
    const goal = waiting?.model ?? store.previousModel();
    if (store.model().serverDriven && !waiting)
      throw new NucleonError(
        "in-use",
        "this node follows a Neutron server, which has no earlier state to return to",
        "Change the resources through the server's API.",
      );
    if (!goal)
      throw new NucleonError("not-found", "there is no previous state", "One is kept from the first change on.");
    return { ...returnTo(goal), settles: waiting !== undefined };
  }

  /** Undoes the overdue change on the host alone, as any run does that cannot store the undoing. */
  private async undoOnHost(log: Log): Promise<boolean> {
    const outcome = await this.engine.change({ config: {}, tolerant: true }).catch(() => undefined);
    for (const warning of outcome?.warnings ?? []) log.warn(warning);
    return outcome?.failures.length === 0;
  }

  private async runTimer(): Promise<void> {
    const { store, confirmation } = this.engine;
    const log = new Log(false);
    let lastFailure = "";
    let isHostUndone = false;
    for (let waiting = confirmation.read(); waiting; waiting = confirmation.read()) {
      const left = waiting.deadline - Date.now();
      await Bun.sleep(left > 0 ? Math.min(left + 1, POLL_MS) : POLL_MS);
      if (waiting.deadline > Date.now()) continue;
      try {
        if (await store.locked("write", () => this.engine.undoIfOverdue()))
          log.info("undid a change that was not confirmed");
      } catch (error) {
        if (messageOf(error) !== lastFailure) log.error("cannot undo yet, and will keep trying", error);
        lastFailure = messageOf(error);
        if (isStateUnusable(error) && !isHostUndone) isHostUndone = await this.undoOnHost(log);
      }
    }
  }
}
