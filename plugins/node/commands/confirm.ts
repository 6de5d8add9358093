import { changeFlags, NodeCommand, NucleonError } from "nucleon/internal";

export class Confirm extends NodeCommand {
  static override summary = "Keep a change that was made with --confirm-timeout.";
  static override examples = ["<%= config.bin %> <%= command.id %>"];
  static override flags = { check: changeFlags.check };

  async run(): Promise<void> {
    const { flags } = await this.input(Confirm);
    const { store, confirmation } = this.engine;
    const waited = await store.locked(flags.check ? "read" : "write", async () => {
      const record = confirmation.read();
      const isLate = record ? record.deadline < Date.now() : confirmation.wasUndone();
      if (isLate)
        throw new NucleonError(
          "host-failed",
          `too late: the time ran out, and the change is ${record ? "being undone" : "undone"}`,
          "Make it again, with a longer --confirm-timeout.",
        );
      if (record && !flags.check) confirmation.write(undefined);
      return record !== undefined;
    });
    const changes = waited ? [{ action: "delete", kind: "confirm-timeout", id: "unconfirmed change" }] : [];
    this.show({ changed: waited, changes, warnings: [] }, () =>
      waited ? (flags.check ? "Would keep the change." : "The change stays.") : "No change is waiting to be confirmed.",
    );
  }
}
