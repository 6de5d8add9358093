import { messageOf, type Problems } from "../errors.ts";
import type { Ledger } from "../model/ledger.ts";
import { emptyModel, type Model } from "../model/model.ts";
import type { Store } from "../model/store.ts";
import { same } from "../util/collections.ts";
import type { Confirmation, Unconfirmed } from "./confirmation.ts";
import type { HeldFiles } from "./held-files.ts";
import { isInUse, ledgerAfterDisowning } from "./ownership.ts";
import type { Request } from "./request.ts";

/** The state folder, and the records that the engine keeps in it. */
export interface StateFolder {
  store: Store;
  confirmation: Confirmation;
  heldFiles: HeldFiles;
}

/** A change to the stored model. */
export interface ModelChange {
  before: Model;
  /** Stored while the host changes. */
  during: Model;
  /** Stored at the end. It differs from `during` only for a request that is `last`, or disowns. */
  after: Model;
  /** False for a repair, which at most hands out numbers. */
  isEdit: boolean;
  /** `before` is empty only because the stored model is missing. */
  wasLost: boolean;
}

/** One change's writes to the state folder, in an order that lets the next run finish the job after a kill. */
export class Journal {
  /** A repair went on though a write failed. */
  hasLostWrites = false;
  /** The change that was waiting for its confirmation before this one. */
  private waiting: Unconfirmed | undefined;

  constructor(
    private readonly folder: StateFolder,
    private readonly ledger: Ledger,
    private readonly request: Request,
    private readonly models: ModelChange,
    private readonly problems: Problems,
  ) {}

  private bestEffort(write: () => void): void {
    try {
      write();
    } catch (error) {
      this.hasLostWrites = true;
      this.problems.warn(messageOf(error));
    }
  }

  /** A full or read-only disk stops an edit, but must not stop a repair. */
  private writeAhead(write: () => void): void {
    if (this.models.isEdit) write();
    else this.bestEffort(write);
  }

  /** Writes the ledger. An empty model is removed only once nothing of ours is left on the host. */
  private finish(model: Model, ledger: Ledger): void {
    const { store } = this.folder;
    store.writeLedger(ledger);
    if (!isInUse(ledger) && same(model, emptyModel())) store.write("model", undefined);
  }

  /** Stores the goal before the host is touched, and keeps the model that it replaces for `rollback`. */
  begin(): void {
    const { store, confirmation, heldFiles } = this.folder;
    const { confirmTimeout, undoes, supersedes, tolerant, file, disown, maintains } = this.request;
    const { before, during, after, isEdit, wasLost } = this.models;
    // With its goal stored, a disowning that is killed would have the next run remove what the successor uses.
    if (disown) return;
    this.waiting = confirmation.read();
    if (confirmTimeout && isEdit)
      confirmation.write({ model: this.waiting?.model ?? before, deadline: Date.now() + confirmTimeout * 1000 });
    this.writeAhead(() => {
      store.settlePrevious(true);
      if (undoes || supersedes) heldFiles.hold(before, after);
      if (isEdit && !wasLost && !maintains && (!tolerant || file)) store.proposePrevious();
      try {
        if (!same(during, before)) store.writeModel(during);
      } catch (error) {
        store.settlePrevious(false);
        throw error;
      }
    });
  }

  /** Comes before each round of steps, since drivers claim objects in the ledger while they plan. */
  saveLedger(): void {
    this.writeAhead(() => this.folder.store.writeLedger(this.ledger));
  }

  /** Stores the goal again, with other numbers. */
  saveModel(model: Model): void {
    this.writeAhead(() => this.folder.store.writeModel(model));
  }

  /** The last write that can fail the change: the host is done, and `after` replaces `during`. */
  seal(): void {
    const { store } = this.folder;
    if (this.request.disown) {
      store.settlePrevious(false);
      store.write("previous", undefined);
      store.writeLedger(ledgerAfterDisowning(this.ledger));
    }
    if (this.request.last || this.request.disown) store.writeModel(this.models.after);
  }

  /** Ends a change that has succeeded. */
  commit(): void {
    const { store, heldFiles } = this.folder;
    const { file, disown } = this.request;
    this.bestEffort(() => {
      store.settlePrevious(true);
      this.finish(this.models.after, disown ? ledgerAfterDisowning(this.ledger) : this.ledger);
      if (file?.files?.paths.length) heldFiles.release(file.files);
    });
  }

  /** Ends a change that has failed and stays. The ledger tells the next run what is in doubt. */
  abandon(): void {
    this.bestEffort(() => this.folder.store.writeLedger(this.ledger));
  }

  /** Makes the old model the stored goal again while `reconcile` takes the host back to it. */
  async revert(reconcile: () => Promise<void>): Promise<void> {
    const { store } = this.folder;
    store.writeModel(this.models.before);
    store.settlePrevious(false);
    await reconcile();
    this.finish(this.models.before, this.ledger);
  }

  /** Ends a change that was undone: only what waited for a confirmation before it still does. */
  restoreConfirmation(): void {
    if (this.request.confirmTimeout) this.folder.confirmation.write(this.waiting);
  }
}
