import type { Option } from "../config/option.ts";
import { messageOf, NucleonError, type Problems } from "../errors.ts";
import { handedOver, handsOver } from "../ip-lib/handover-driver.ts";
import type { Change } from "../model/change.ts";
import type { Proposal } from "../model/edit.ts";
import { guardGuests } from "../model/guards/index.ts";
import { emptyModel, type Model, modelChanges } from "../model/model.ts";
import type { SwitchState } from "../ovs-lib/switch-state.ts";
import type { Execution } from "./converge.ts";
import { type Facts, noFacts } from "./facts.ts";
import { type Feature, render } from "./feature.ts";
import type { HostAccess } from "./host.ts";
import { Journal, type ModelChange, type StateFolder } from "./journal.ts";
import type { Memory } from "./memory.ts";
import { hasLostModel, lostFolder, lostModel, usesSwitch } from "./ownership.ts";
import { changesOf } from "./plan.ts";
import { silently } from "./progress.ts";
import type { Outcome, Request } from "./request.ts";
import { type Attempt, type Goal, Run, type Session } from "./run.ts";
import type { Scope } from "./scope.ts";
import { type Checkpoint, undo } from "./undo.ts";

/** What a transaction needs of the engine. */
export interface Owner extends StateFolder, Pick<Session, "nodeOf"> {
  features: readonly Feature[];
  options: readonly Option[];
}

/** A request whose edit has been made and validated. */
export interface Submission {
  request: Request;
  stored: Model;
  proposal: Proposal;
  problems: Problems;
  /** It goes back to an earlier model. */
  returns: boolean;
  memory?: Memory;
}

/** A change that is planned, of which nothing is stored or touched yet. */
interface Planned {
  run: Run;
  first: Attempt;
  models: ModelChange;
  edits: Change[];
  checkpoint: Checkpoint;
}

const UNFINISHED = "The work was left part of the way through. Run the command again to finish it.";

/** One change of the node, under the lock: read the host, plan, store the goal, apply, and then commit or undo. */
export class Transaction {
  private readonly scope: Scope;
  private readonly session: Session;

  constructor(
    private readonly owner: Owner,
    private readonly submission: Submission,
    host: HostAccess,
  ) {
    const { request, proposal } = submission;
    const scope = typeof request.scope === "function" ? request.scope(owner.nodeOf(proposal)) : (request.scope ?? {});
    const ledger = owner.store.ledger();
    this.scope = scope;
    this.session = {
      host,
      ledger,
      features: scope.only ? owner.features.filter(({ standalone }) => standalone) : owner.features,
      withSwitch: !scope.only && (proposal.model.switching || usesSwitch(ledger)),
      nodeOf: (...args) => owner.nodeOf(...args),
    };
  }

  async run(): Promise<Outcome> {
    const { check, signal } = this.submission.request;
    const planned = await this.plan(await this.readHost());
    const { first, checkpoint } = planned;
    if (check) return this.outcomeOf(planned, first, changesOf(first.steps), checkpoint.facts.switch);
    signal?.throwIfAborted();
    return this.apply(planned);
  }

  /** Reads the facts. A lost model is refused first: it must not pass for an empty one, as the goal or as the way back. */
  private async readHost(): Promise<Facts> {
    const { request, proposal, problems, memory } = this.submission;
    const { features, host, ledger, withSwitch, nodeOf } = this.session;
    const { store } = this.owner;
    const needsModel = !(request.file || request.replace || proposal.model.serverDriven) || request.confirmTimeout;
    if (needsModel && hasLostModel(store, ledger)) throw lostModel(store);
    if (this.scope.everything) host.cache.distrust();
    const reading = memory?.trustsHost ? host.facts(withSwitch) : host.factsForPlan(withSwitch);
    const facts = await reading.catch((error: unknown) => {
      // Bad input is reported ahead of a host that cannot be read.
      if (!request.tolerant) render(features, nodeOf(proposal, noFacts(), problems));
      problems.throwIfAny();
      throw error;
    });
    if (needsModel && hasLostModel(store, ledger, facts.switch)) throw lostFolder(store);
    return facts;
  }

  private goalOf(facts: Facts): Goal {
    const { request, stored, proposal, problems, returns, memory } = this.submission;
    const { tolerant = false, check, starting, confirmTimeout, disown, file } = request;
    const { scope } = this;
    const isEdit = proposal.restatesCloud || proposal.model.cloud !== stored.cloud;
    const retries = tolerant ? (check ? "none" : "due") : scope.everything ? "all" : "none";
    return {
      proposal,
      context: {
        starting,
        handsOver: handsOver(this.session.ledger, facts, confirmTimeout !== undefined),
        advance: returns ? undefined : { from: stored.cloud, isEdit, derived: proposal.derived },
      },
      scope,
      problems,
      refusals: disown ? "keep" : tolerant && !file ? "warn" : "throw",
      stored: stored.cloud,
      // A way back probes for no new address, so it must not bring up what waits for one.
      retries: returns ? "none" : retries,
      tolerant,
      checking: check,
      disowning: disown !== undefined,
      memory,
    };
  }

  private async plan(facts: Facts): Promise<Planned> {
    const { request, stored, proposal, problems } = this.submission;
    const { ledger } = this.session;
    // Drivers write to the ledger while they plan, so these two come first.
    const checkpoint = { model: stored, facts, movedNics: handedOver(ledger) };
    const wasLost = hasLostModel(this.owner.store, ledger, facts.switch);
    const run = new Run(this.session, this.goalOf(facts));
    if (!request.disown) guardGuests(stored, run.nodeOf(proposal.model, facts, problems), request);
    const first = await run.plan(facts);

    const allocations = this.scope.only ? stored.allocations : first.node.allocator.result;
    const during = { ...proposal.model, allocations };
    const after = request.disown?.(stored) ?? (request.last ? emptyModel() : during);
    const edits = modelChanges(stored, after, this.owner.options);
    // A site's nodes move to a new file together, and back together, even one for which it changes nothing.
    const isNewSiteFile = request.supersedes === true && stored.origin?.files?.digest !== after.origin?.files?.digest;
    const isEdit =
      edits.length > 0 || isNewSiteFile || (request.disown ? after : during).switching !== stored.switching;
    return { run, first, edits, checkpoint, models: { before: stored, during, after, isEdit, wasLost } };
  }

  private async apply(planned: Planned): Promise<Outcome> {
    const { run, first, models, checkpoint } = planned;
    const { request, problems } = this.submission;
    const { progress = silently, signal } = request;
    const { host, ledger, withSwitch } = this.session;
    const isUndoable = models.isEdit && !models.wasLost && !request.tolerant && !request.disown;
    const journal = new Journal(this.owner, ledger, request, models, problems);
    journal.begin();
    let last: Attempt;
    let switchLeft: SwitchState;
    try {
      const execution: Execution = {
        progress,
        signal,
        saveLedger: () => journal.saveLedger(),
        saveModel: (model) => journal.saveModel(model),
      };
      last = await run.apply(first, execution, models.during);
      switchLeft = withSwitch ? await host.ovs.state() : checkpoint.facts.switch;
      // Each step looks for a signal as it starts, which misses one during the last step or the read-back.
      if (isUndoable) signal?.throwIfAborted();
      journal.seal();
    } catch (error) {
      const cause = signal?.aborted ? signal.reason : error;
      run.containment.abandon();
      if (isUndoable) throw await undo(cause, this.session, journal, this.scope, checkpoint);
      journal.abandon();
      throw signal?.aborted ? new NucleonError("interrupted", messageOf(cause), UNFINISHED) : cause;
    }
    const hostChanges = await run.finish(last);
    journal.commit();
    // Only a full comparison claims again what the ledger has missed.
    if (journal.hasLostWrites) this.submission.memory?.doubtHost();
    return this.outcomeOf(planned, last, hostChanges, switchLeft);
  }

  private outcomeOf(
    { run: { containment }, models, edits }: Planned,
    { node, desired, convergence }: Attempt,
    hostChanges: Change[],
    switchLeft: SwitchState,
  ): Outcome {
    return {
      changed: models.isEdit || hostChanges.length > 0,
      changes: [...edits, ...hostChanges],
      hostChanges,
      warnings: [...this.submission.problems.warnings, ...containment.warnings],
      failures: convergence.failures,
      setAside: containment.setAside,
      retryAt: containment.retryAt,
      node,
      desired,
      switchLeft,
    };
  }
}
