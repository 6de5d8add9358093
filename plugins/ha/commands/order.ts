import { ChangeCommand, type CommandRequest, invalidInput, type ModelEdit, type Outcome } from "nucleon/internal";

/** A command that gives this host an order, and changes nothing of the cloud. */
export abstract class OrderCommand extends ChangeCommand {
  protected order(edit: (edit: ModelEdit) => void, more: CommandRequest = {}): Promise<Outcome> {
    if (this.shared("confirm-timeout") !== undefined)
      throw invalidInput(
        "--confirm-timeout",
        "a timer cannot undo this, since the other hosts may rely on it by then",
        "Leave the flag out.",
      );
    return this.converge({ edit, maintains: true, ...more });
  }
}
