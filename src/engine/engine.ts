// The engine is a reconciler. A request edits the stored model; features render the model into host objects; drivers
// compare those with the host, and plan steps. From the outside in:
//
//   Engine        the lock, the edit and its validation, and --confirm-timeout
//   Transaction   one change: read the host, plan, store the goal (Journal), apply, and commit or undo
//   Run           one model: render it, and again without each resource that is set aside (Containment)
//   Convergence   one rendering: have the drivers plan, run their steps in phases, and read back
//
// Between a daemon's passes the engine keeps a Memory, so that each renders and compares only what has changed.
import type { Config } from "../config/config.ts";
import { opt } from "../config/core-options.ts";
import type { Option } from "../config/option.ts";
import { isStateUnusable, messageOf, Problems } from "../errors.ts";
import { Exec } from "../exec/exec.ts";
import { type EditInput, ModelEdit, type Proposal } from "../model/edit.ts";
import type { Model } from "../model/model.ts";
import { Node } from "../model/node.ts";
import type { Store } from "../model/store.ts";
import { Confirmation } from "./confirmation.ts";
import { type Facts, noFacts } from "./facts.ts";
import { activeFeatures, type Feature, optionsOf } from "./feature.ts";
import { HeldFiles } from "./held-files.ts";
import { type ExecFactory, HostAccess, type HostOptions } from "./host.ts";
import type { HostCache } from "./host-cache.ts";
import type { HostView } from "./host-view.ts";
import { Memory } from "./memory.ts";
import { type Outcome, type Request, returnTo } from "./request.ts";
import type { RunContext } from "./run.ts";
import { Transaction } from "./transaction.ts";

/** The one way in which a node changes: edit the model, render it, compare, apply, verify, and undo on failure. */
export class Engine {
  readonly options: readonly Option[];
  readonly confirmation: Confirmation;
  readonly heldFiles: HeldFiles;
  private readonly memory = new Memory();
  /** The store's count when the memory was last used. */
  private disturbances = 0;

  constructor(
    readonly store: Store,
    readonly features: readonly Feature[],
    private readonly newExec: ExecFactory = (...args) => new Exec(...args),
  ) {
    this.confirmation = new Confirmation(store, newExec());
    this.heldFiles = new HeldFiles(store);
    this.options = optionsOf(features);
  }

  /** The node as a proposal would have it. */
  nodeOf(
    { model, config, locate }: Proposal,
    facts: Facts = noFacts(),
    problems = new Problems(),
    run: RunContext = {},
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

  private openHost(config: Config, options: HostOptions): HostAccess {
    const needs = this.features.flatMap((feature) => feature.needs?.(config) ?? []);
    return new HostAccess(config, needs, this.newExec, options);
  }

  /** Opens the host for reading. Disposing of the view closes the connections that it has opened for itself. */
  viewHost(config: Config, hostCache?: HostCache): HostView & Disposable {
    return this.openHost(config, { hostCache });
  }

  /** Lends `use` the stored node and a view of the host. With `live`, the node has the host's facts. */
  inspect<T>(input: EditInput, live: boolean, use: (node: Node, host: HostView) => T | Promise<T>): Promise<T> {
    return this.store.locked("read", async () => {
      const problems = new Problems();
      const proposal = this.propose(this.store.model(), input, problems);
      problems.throwIfAny();
      using host = this.viewHost(proposal.config);
      return await use(this.nodeOf(proposal, live ? await host.facts(true) : noFacts(), problems), host);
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
    // Restart the timer first, so that even a run that fails leaves an unconfirmed change with one.
    if (waiting && !request.check) confirmation.startTimer();
    // An undoing that cannot be stored is still carried out on the host, and does not stop repairs.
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
    const offline = this.nodeOf(proposal, noFacts(), problems);
    if (!request.disown) for (const feature of activeFeatures(this.features, offline)) feature.check?.(offline);
    problems.throwIfAny();

    const { hostCache, preempt } = request;
    using host = this.openHost(proposal.config, { lock: this.store.writeLock, hostCache, preempt });
    const returns = Boolean(request.undoes || undoneTo);
    const memory = this.memoryFor(request);
    return await new Transaction(this, { request, stored, proposal, problems, returns, memory }, host).run();
  }

  /** The memory for a daemon's pass. Any other change to the host, by this process or another, makes it useless. */
  private memoryFor({ remembers, check, scope, hostCache }: Request): Memory | undefined {
    if (check) return undefined;
    const { memory, store } = this;
    if (!remembers || remembers === "nothing") memory.forget();
    const comparesAll = typeof scope === "object" && scope.everything;
    const wasDisturbed = this.disturbances !== store.disturbances;
    if (remembers !== "host" || comparesAll || wasDisturbed) memory.doubtHost();
    if (wasDisturbed) hostCache?.distrust();
    this.disturbances = store.disturbances;
    return remembers && memory;
  }
}
