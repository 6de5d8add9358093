// Undoing a change is a run to the model from before it. No driver has code for it.
import { Config } from "../config/config.ts";
import { describeProblem, messageOf, NucleonError, Problems } from "../errors.ts";
import { CommandError } from "../exec/exec.ts";
import { handedOver } from "../ip-lib/handover-driver.ts";
import type { Model } from "../model/model.ts";
import { same } from "../util/collections.ts";
import type { Facts } from "./facts.ts";
import { render } from "./feature.ts";
import type { Journal } from "./journal.ts";
import { silently } from "./progress.ts";
import { Run, type Session } from "./run.ts";
import type { Scope } from "./scope.ts";

/** The node as it was before a change. */
export interface Checkpoint {
  model: Model;
  facts: Facts;
  /** The NICs whose addresses were on a bridge. A change that moves them back also drops them from the ledger. */
  movedNics: readonly string[];
}

/** Repeats the work until no child of it is interrupted. Ctrl-C reaches one that is just starting, or behind a root helper. */
async function despiteCtrlC(work: () => Promise<void>): Promise<void> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof CommandError && error.stderr === "ended by SIGINT")) throw error;
    }
  }
}

async function restore(session: Session, journal: Journal, scope: Scope, checkpoint: Checkpoint): Promise<void> {
  const { features, host, ledger, withSwitch } = session;
  const { model, facts, movedNics } = checkpoint;
  const refused = new Problems();
  const run = new Run(session, {
    proposal: { model, config: new Config(model.settings) },
    context: { handsOver: (device) => [...movedNics, ...handedOver(ledger)].includes(device) },
    scope: { ...scope, everything: false },
    problems: refused,
    refusals: "keep",
    stored: model.cloud,
    retries: "none",
    tolerant: false,
  });
  const execution = { progress: silently, saveLedger: () => journal.saveLedger() };
  await journal.revert(() =>
    despiteCtrlC(async () => {
      host.forget();
      await run.finish(await run.apply(await run.plan(await host.facts(withSwitch)), execution));
    }),
  );
  if (refused.errors.length === 0) return;
  // A resource that features refuse now, and did not refuse before the change, has not been restored.
  const refusedBefore = new Problems();
  render(features, run.nodeOf(model, facts, refusedBefore));
  const lost = refused.errors.find((problem) => !refusedBefore.errors.some((known) => same(known, problem)));
  if (lost) throw new NucleonError("host-failed", describeProblem(lost));
}

/** Returns the node to a checkpoint. The result is `cause`, as an error that says how that went. */
export async function undo(
  cause: unknown,
  session: Session,
  journal: Journal,
  scope: Scope,
  checkpoint: Checkpoint,
): Promise<NucleonError> {
  const error = cause instanceof NucleonError ? cause : new NucleonError("host-failed", messageOf(cause));
  try {
    await restore(session, journal, scope, checkpoint);
    error.message += "\nThe changes were undone.";
  } catch (failure) {
    error.message += `\nUndoing the changes failed too (${messageOf(failure)}). Once the cause is gone, \`nucleon apply\` returns the node to its stored state.`;
  }
  journal.restoreConfirmation();
  return error;
}
