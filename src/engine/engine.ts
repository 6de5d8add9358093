import { Config } from "../config/config.ts";
import { opt } from "../config/core-options.ts";
import type { Option } from "../config/option.ts";
import { describeProblem, isStateUnusable, messageOf, NucleonError, Problems } from "../errors.ts";
import { CommandError } from "../exec/exec.ts";
import { handedOver, handsOver } from "../ip-lib/handover-driver.ts";
import { type EditInput, ModelEdit, type Proposal } from "../model/edit.ts";
import { guardGuests } from "../model/guards/index.ts";
import { emptyModel, type Model, modelChanges } from "../model/model.ts";
import { Node, type NodeContext } from "../model/node.ts";
import type { Store } from "../model/store.ts";
import type { Replica } from "../ovs-lib/replica.ts";
import type { SwitchState } from "../ovs-lib/switch-state.ts";
import { same } from "../util/collections.ts";
import { Confirmation } from "./confirmation.ts";
import { Containment, type SetAside } from "./containment.ts";
import { changesOf, type Failure, type Progress, type Scope, silently } from "./converge.ts";
import { activeFeatures, type Feature, optionsOf, render } from "./feature.ts";
import { HeldFiles } from "./held-files.ts";
import { type Facts, HostAccess, noFacts } from "./host.ts";
import type { Desired } from "./objects.ts";
import type { Change } from "./plan.ts";
import { type Attempt, Run, type RunOptions } from "./run.ts";

export interface Request extends EditInput {
  /** Changes the model. It runs under the lock. */
  edit?(edit: ModelEdit): void;
  /** Gives a whole model to go to, in place of an edit. */
  replace?(stored: Model): Model;
  /** The part of the request that depends on the state folder. It is asked for under the lock. */
  decide?(): Pick<Request, "replace" | "last" | "undoes" | "settles">;
  scope?: Scope | ((node: Node) => Scope);
  /** What was found wrong while the input was read. */
  problems?: Problems;
  check?: boolean;
  starting?: boolean;
  /** The options serve to reach the host this once more, and then nothing stays stored. */
  last?: boolean;
  /** It returns to an earlier model. */
  undoes?: boolean;
  /** For daemons: what cannot be done is reported and set aside, and nothing is undone. */
  tolerant?: boolean;
  /** Seconds after which the change is undone, unless it is confirmed. */
  confirmTimeout?: number;
  /** This change ends the wait for a confirmation. */
  settles?: boolean;
  /** A daemon's copy of the switch's database, which saves reading that anew. */
  replica?: Replica;
  /** Something urgent waits for this run to end, so a child that hangs in one namespace must not hold it up. */
  preempt?: AbortSignal;
  progress?: Progress;
  signal?: AbortSignal;
}

export interface Outcome {
  changed: boolean;
  /** To the stored state, and then to the host. */
  changes: Change[];
  hostChanges: Change[];
  warnings: string[];
  /** Only when tolerant. */
  failures: Failure[];
  /** Resources that the host cannot carry. `node` and `desired` are without them. */
  setAside: SetAside[];
  /** When a daemon should try one of those again. */
  retryAt?: number;
  node: Node;
  desired: Desired;
  /** The switch as the change left it. */
  switchLeft: SwitchState;
  /** When an unconfirmed change will be undone. */
  confirmBy?: Date;
}

/** Goes back to an earlier model. The numbers in use stay, so that no two networks share one on the way. */
export function returnTo(model: Model): Pick<Request, "replace" | "last" | "undoes"> {
  if (same(model, emptyModel()))
    return { replace: ({ settings }) => ({ ...model, settings }), last: true, undoes: true };
  return {
    replace: ({ allocations }) => ({ ...model, allocations: { ...model.allocations, ...allocations } }),
    undoes: true,
  };
}

const lostModel = ({ dir }: Store): NucleonError =>
  new NucleonError(
    "state-unusable",
    `${dir}/model.json is missing, though this node is in use; nothing was changed`,
    "Put it back from a backup, or apply your cloud file again. `nucleon rollback` goes to the state before it, and `nucleon teardown` starts afresh.",
  );

const lostFolder = ({ dir }: Store): NucleonError =>
  new NucleonError(
    "state-unusable",
    `${dir}/model.json is missing, though the switch has bridges that nucleon set up; nothing was changed`,
    "Check --state-dir, and that its file system is mounted. If the state is lost, apply your cloud file again.",
  );

const UNFINISHED = "The work was left part of the way through. Run the command again to finish it.";

/** Ctrl-C still reaches a child that is only just starting, or that runs behind a root helper. */
async function despiteCtrlC(work: () => Promise<void>): Promise<void> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof CommandError && error.stderr === "ended by SIGINT")) throw error;
    }
  }
}

/** The one way in which a node changes: edit the model, render it, compare, apply, verify, and undo on failure. */
export class Engine {
  readonly options: readonly Option[];
  readonly confirmation: Confirmation;
  readonly heldFiles: HeldFiles;

  constructor(
    readonly store: Store,
    readonly features: readonly Feature[],
  ) {
    this.confirmation = new Confirmation(store);
    this.heldFiles = new HeldFiles(store);
    this.options = optionsOf(features);
  }

  /** The node as a proposal would have it. */
  nodeOf(
    { model, config, locate }: Proposal,
    facts: Facts = noFacts(),
    problems = new Problems(),
    run: Pick<NodeContext, "starting" | "handsOver"> = {},
  ): Node {
    // Daemons give up root, so their files cannot be in the state folder, which only its owner may enter.
    const statePath =
      config.get(opt.statePath) ?? (this.store.isRoots ? "/var/lib/neutron" : `${this.store.dir}-daemons`);
    const hooks = this.features.flatMap((feature) => feature.hooks ?? []);
    return new Node(model, { hooks, config, facts, problems, statePath, stateDir: this.store.dir, locate, ...run });
  }

  propose(stored: Model, request: Request, problems: Problems): Proposal {
    const edit = new ModelEdit(request.replace?.(stored) ?? stored, request, this.options, problems);
    request.edit?.(edit);
    return edit.propose();
  }

  /** Lends `use` the stored node and the ways to the host, for reading. With `live`, the node has the host's facts. */
  inspect<T>(input: EditInput, live: boolean, use: (node: Node, host: HostAccess) => T | Promise<T>): Promise<T> {
    return this.store.locked("read", async () => {
      const problems = new Problems();
      const proposal = this.propose(this.store.model(), input, problems);
      problems.throwIfAny();
      const host = new HostAccess(proposal.config);
      try {
        return await use(this.nodeOf(proposal, live ? await host.facts(true) : noFacts(), problems), host);
      } finally {
        host.close();
      }
    });
  }

  change(request: Request): Promise<Outcome> {
    return this.store.locked(request.check ? "read" : "write", () => this.changeLocked(request), request.signal);
  }

  /** As `change`, for a caller that holds the store's lock. */
  async changeLocked(asked: Request): Promise<Outcome> {
    const request = { ...asked, ...asked.decide?.() };
    const { confirmation } = this;
    let unstored: unknown;
    if (!request.check && !request.settles)
      await this.undoIfOverdue().catch((error: unknown) => {
        if (!isStateUnusable(error)) throw error;
        unstored = error;
      });
    const waiting = confirmation.read();
    // Even a run that fails must not leave an unconfirmed change without its timer.
    if (waiting && !request.check) confirmation.startTimer();
    // A disk that cannot take the undoing must neither keep it from the host, nor stop repairs.
    const isOverdue = waiting && (request.check ? waiting.deadline <= Date.now() && !request.settles : unstored);
    const outcome = await this.carryOut(request, isOverdue ? waiting.model : undefined);
    if (unstored) outcome.warnings.push(`an unconfirmed change is undone on the host alone: ${messageOf(unstored)}`);
    if (request.check) return { ...outcome, confirmBy: waiting && new Date(waiting.deadline) };
    const armed = confirmation.read();
    if (request.confirmTimeout && armed) {
      // The time counts from the end of the change, however long that took.
      armed.deadline = Date.now() + request.confirmTimeout * 1000;
      confirmation.write(armed);
    } else if (request.settles || (!armed && outcome.changed && !request.tolerant)) {
      confirmation.write(undefined);
      return outcome;
    }
    return { ...outcome, confirmBy: armed && new Date(armed.deadline) };
  }

  /** Undoes an unconfirmed change whose time has run out. The caller holds the lock. */
  async undoIfOverdue(): Promise<boolean> {
    const waiting = this.confirmation.read();
    if (!waiting || waiting.deadline > Date.now()) return false;
    await this.carryOut({ ...returnTo(waiting.model), config: {}, tolerant: true });
    this.confirmation.markUndone();
    return true;
  }

  /** With `undoneTo`, the run starts from that earlier model, as if the return to it had been stored. */
  private async carryOut(asked: Request, undoneTo?: Model): Promise<Outcome> {
    const problems = asked.problems ?? new Problems();
    const onDisk = this.store.model();
    const stored = (undoneTo && returnTo(undoneTo).replace?.(onDisk)) ?? onDisk;
    const request = this.heldFiles.withoutHeld(asked, stored);
    const proposal = this.propose(stored, request, problems);
    const unseen = this.nodeOf(proposal, noFacts(), problems);
    for (const feature of activeFeatures(this.features, unseen)) feature.check?.(unseen);
    problems.throwIfAny();

    const { replica, preempt } = request;
    const host = new HostAccess(proposal.config, { lock: this.store.writeLock, replica, preempt });
    try {
      return await this.converge(request, stored, proposal, host, problems);
    } finally {
      host.close();
    }
  }

  private async converge(
    request: Request,
    stored: Model,
    proposal: Proposal,
    host: HostAccess,
    problems: Problems,
  ): Promise<Outcome> {
    const { store } = this;
    const scopeOf = (node: Node): Scope =>
      typeof request.scope === "function" ? request.scope(node) : (request.scope ?? {});
    const scope = scopeOf(this.nodeOf(proposal));
    const ledger = store.ledger();
    // A model that is lost must never be taken for an empty one: neither as the goal, nor as the state to return to.
    const needsModel = !(request.file || request.replace || proposal.model.serverDriven) || request.confirmTimeout;
    if (needsModel && store.hasLostModel(ledger)) throw lostModel(store);
    const withSwitch = !scope.onlyRuleSets && (proposal.model.switching || "used" in ledger.section("switch"));
    const features = scope.onlyRuleSets ? this.features.filter(({ standalone }) => standalone) : this.features;
    const facts = await host.factsForPlan(withSwitch).catch((error: unknown) => {
      // Bad input is the first thing to say, even where the host is out of reach.
      if (!request.tolerant) render(features, this.nodeOf(proposal, noFacts(), problems));
      problems.throwIfAny();
      throw error;
    });
    const before = { stored, facts, movedNics: handedOver(ledger) };
    const isLost = store.hasLostModel(ledger, facts.switch);
    if (needsModel && isLost) throw lostFolder(store);

    const { progress = silently, signal, tolerant = false, check: checking } = request;
    const context = {
      starting: request.starting,
      handsOver: handsOver(ledger, facts, request.confirmTimeout !== undefined),
    };
    const nodeOf: RunOptions["nodeOf"] = (model, ...rest) => this.nodeOf({ ...proposal, model }, ...rest, context);
    guardGuests(stored, nodeOf(proposal.model, facts, problems), request);

    const retries = tolerant ? (checking ? "none" : "due") : scope.everything ? "all" : "none";
    const containment = new Containment(proposal.model.cloud, ledger, { stored: stored.cloud, retries, tolerant });
    const refusals = tolerant && !request.file ? "warn" : "throw";
    const shared = { features, host, ledger, withSwitch, scope };
    const run = new Run({ ...shared, containment, problems, refusals, tolerant, checking, nodeOf });
    const first = await run.plan(proposal.model, facts);
    const model = {
      ...proposal.model,
      allocations: scope.onlyRuleSets ? stored.allocations : first.node.allocator.result,
    };
    const goal = request.last ? emptyModel() : model;
    const edits = modelChanges(stored, goal, this.options);
    const modelChanged = edits.length > 0 || model.switching !== stored.switching;
    const outcomeOf = (
      { node, desired, convergence }: Attempt,
      hostChanges: Change[],
      switchLeft: SwitchState,
    ): Outcome => ({
      changed: modelChanged || hostChanges.length > 0,
      changes: [...edits, ...hostChanges],
      hostChanges,
      warnings: [...problems.warnings, ...containment.warnings],
      failures: convergence.failures,
      setAside: containment.setAside,
      retryAt: containment.retryAt,
      node,
      desired,
      switchLeft,
    });
    if (checking) return outcomeOf(first, changesOf(first.steps), facts.switch);

    signal?.throwIfAborted();
    // The goal is stored first: whenever this run is killed, the next one knows where it was going.
    if (withSwitch) ledger.section("switch").used = true;
    const waiting = this.confirmation.read();
    if (request.confirmTimeout && modelChanged)
      this.confirmation.write({
        model: waiting?.model ?? stored,
        deadline: Date.now() + request.confirmTimeout * 1000,
      });
    // A full or read-only disk may stop a change, but must not stop the node from being put right.
    const ifPossible = (write: () => void): void => {
      try {
        write();
      } catch (error) {
        problems.warn(messageOf(error));
      }
    };
    const beforehand = modelChanged ? (write: () => void) => write() : ifPossible;
    beforehand(() => {
      store.settlePrevious(true);
      if (request.undoes) this.heldFiles.hold(stored, goal);
      if (modelChanged && !isLost && (!tolerant || request.file)) store.proposePrevious();
      try {
        if (!same(model, stored)) store.write("model", model);
      } catch (error) {
        store.settlePrevious(false);
        throw error;
      }
    });
    const isUndoable = modelChanged && !tolerant && !isLost;
    let [last, switchLeft] = [first, facts.switch];
    try {
      const saveLedger = (): void => beforehand(() => store.writeLedger(ledger));
      last = await run.apply(model, first, { progress, signal, saveLedger });
      if (withSwitch) switchLeft = await host.ovs.state();
      // Each step looks for a signal as it starts, which misses one during the last step or the read-back.
      if (isUndoable) signal?.throwIfAborted();
      if (!model.switching && withSwitch) delete ledger.section("switch").used;
      if (request.last) store.write("model", goal);
    } catch (error) {
      const cause = signal?.aborted ? signal.reason : error;
      containment.abandon();
      if (!isUndoable) {
        ifPossible(() => store.writeLedger(ledger));
        throw signal?.aborted ? new NucleonError("interrupted", messageOf(cause), UNFINISHED) : cause;
      }
      const report = await this.undo(cause, before, shared);
      if (request.confirmTimeout) this.confirmation.write(waiting);
      throw report;
    }
    const left = await last.convergence.discard();
    ifPossible(() => {
      store.settlePrevious(true);
      store.finish(goal, ledger);
      if (request.file?.files) this.heldFiles.release(request.file.files);
    });
    const isMade = (change: Change): boolean => !left.some((one) => same(one, change));
    return outcomeOf(last, changesOf(last.steps).filter(isMade), switchLeft);
  }

  /** Undoing is converging to the model from before. Returns the error to report. */
  private async undo(
    cause: unknown,
    { stored, ...before }: { stored: Model; facts: Facts; movedNics: readonly string[] },
    shared: Pick<RunOptions, "features" | "host" | "ledger" | "withSwitch" | "scope">,
  ): Promise<unknown> {
    const { features, host, ledger, withSwitch, scope } = shared;
    const error = cause instanceof NucleonError ? cause : new NucleonError("host-failed", messageOf(cause));
    // The run may have given a NIC its addresses back, and forgotten that they belong on the bridge.
    const context = {
      handsOver: (device: string) => [...before.movedNics, ...handedOver(ledger)].includes(device),
    };
    const config = new Config(stored.settings);
    const nodeOf: RunOptions["nodeOf"] = (model, ...rest) => this.nodeOf({ model, config }, ...rest, context);
    const containment = new Containment(stored.cloud, ledger, {
      stored: stored.cloud,
      retries: "none",
      tolerant: false,
    });
    const [refused, refusedBefore] = [new Problems(), new Problems()];
    const run = new Run({
      ...shared,
      scope: { ...scope, everything: false },
      containment,
      problems: refused,
      refusals: "keep",
      nodeOf,
    });
    try {
      this.store.write("model", stored);
      this.store.settlePrevious(false);
      await despiteCtrlC(async () => {
        host.forget();
        const first = await run.plan(stored, await host.facts(withSwitch));
        const saveLedger = (): void => this.store.writeLedger(ledger);
        const { convergence } = await run.apply(stored, first, { progress: silently, saveLedger });
        await convergence.discard();
      });
      if (!stored.switching && withSwitch) delete ledger.section("switch").used;
      this.store.finish(stored, ledger);
      if (refused.errors.length > 0) render(features, nodeOf(stored, before.facts, refusedBefore));
      const lost = refused.errors.find((problem) => !refusedBefore.errors.some((known) => same(known, problem)));
      if (lost) throw new NucleonError("host-failed", describeProblem(lost));
      error.message += "\nThe changes were undone.";
    } catch (failure) {
      error.message += `\nUndoing the changes failed too (${messageOf(failure)}). Once the cause is gone, \`nucleon apply\` returns the node to its stored state.`;
    }
    return error;
  }
}
