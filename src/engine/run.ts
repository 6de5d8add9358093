import { describeProblem, Problems } from "../errors.ts";
import type { Change } from "../model/change.ts";
import type { Proposal } from "../model/edit.ts";
import type { Ledger } from "../model/ledger.ts";
import type { Allocations, Model } from "../model/model.ts";
import type { Node, NodeContext } from "../model/node.ts";
import type { Cloud } from "../model/resources.ts";
import { same } from "../util/collections.ts";
import { Containment, type ContainmentOptions } from "./containment.ts";
import { Convergence, type Execution, RepluggedSignal, SetAsideSignal } from "./converge.ts";
import type { Facts } from "./facts.ts";
import { type Feature, render } from "./feature.ts";
import type { HostAccess } from "./host.ts";
import type { Description, Memory } from "./memory.ts";
import type { Desired } from "./objects.ts";
import { setUsesSwitch } from "./ownership.ts";
import { changesOf, type Step } from "./plan.ts";
import type { Scope } from "./scope.ts";

/** The part of a node's context that differs from run to run. */
export type RunContext = Pick<NodeContext, "starting" | "handsOver" | "advance">;

/** What a change and its undoing share. */
export interface Session {
  features: readonly Feature[];
  host: HostAccess;
  ledger: Ledger;
  /** Whether the switch is ours to read and change. */
  withSwitch: boolean;
  nodeOf(proposal: Proposal, facts?: Facts, problems?: Problems, context?: RunContext): Node;
}

/** Where a run goes, and how it treats what stands in its way. */
export interface Goal extends ContainmentOptions {
  proposal: Proposal;
  context: RunContext;
  scope: Scope;
  problems: Problems;
  /** What a feature's refusal of a resource does: it ends the run, becomes a warning, or is left in `problems`. */
  refusals: "throw" | "warn" | "keep";
  checking?: boolean;
  disowning?: boolean;
  /** A daemon's, with which the run renders and compares only what has changed. */
  memory?: Memory;
}

/** One rendering of the model, and the steps that lead to it. */
export interface Attempt {
  node: Node;
  desired: Desired;
  convergence: Convergence;
  steps: Step[];
}

const joined = (a: Allocations, b: Allocations): Allocations =>
  Object.fromEntries(Object.keys({ ...a, ...b }).map((pool) => [pool, { ...a[pool], ...b[pool] }]));

/**
 * Reconciles the host with one model: `plan`, `apply`, `finish`. A change, its undoing and a disowning are each a run.
 * Whenever a resource has to be set aside, the run renders again without it. So it does once it has plugged a workload.
 */
export class Run {
  readonly containment: Containment;
  private readonly replugged = new Map<string, string | undefined>();
  /** The changes that were made before the node was rendered again. */
  private readonly made: Change[] = [];
  /** How many warnings there were before the first rendering. */
  private earlierWarnings: number | undefined;

  constructor(
    private readonly session: Session,
    private readonly goal: Goal,
  ) {
    this.containment = new Containment(goal.proposal.model.cloud, session.ledger, goal);
  }

  nodeOf(model: Model, facts: Facts, problems: Problems): Node {
    return this.session.nodeOf({ ...this.goal.proposal, model }, facts, problems, this.goal.context);
  }

  private rendererOf(model: Model, facts: Facts): (cloud: Cloud) => Desired {
    return (cloud) => render(this.session.features, this.nodeOf({ ...model, cloud }, facts, new Problems()));
  }

  private describe(model: Model, facts: Facts): Description {
    const { containment, session, goal } = this;
    for (;;) {
      const node = this.nodeOf({ ...model, cloud: containment.without(model.cloud) }, facts, goal.problems);
      try {
        return goal.memory?.describe(session.features, node) ?? { node, desired: render(session.features, node) };
      } catch (error) {
        if (!containment.absorbCrash(error, this.rendererOf(model, facts))) throw error;
      }
    }
  }

  /** Renders the model, and compares the result with the host. It changes nothing. */
  async plan(facts: Facts, model = this.goal.proposal.model): Promise<Attempt> {
    const { problems, refusals, scope, tolerant, disowning, memory, checking = false } = this.goal;
    const warn = (message: string): void => problems.warn(message);
    const { replugged } = this;
    this.earlierWarnings ??= problems.warnings.length;
    for (;;) {
      const { node, desired, delta } = this.describe(model, facts);
      if (refusals === "warn") for (const problem of problems.errors.splice(0)) warn(describeProblem(problem));
      if (refusals === "throw") problems.throwIfAny();
      const target = {
        ...this.session,
        desired,
        delta,
        installed: memory?.flows,
        tolerant,
        disowning,
        replugged,
        warn,
      };
      const convergence = new Convergence(target, scope);
      try {
        return { node, desired, convergence, steps: await convergence.plan(facts, checking) };
      } catch (error) {
        if (!this.containment.absorbRefusal(error, this.rendererOf(model, facts))) throw error;
      }
    }
  }

  /** `model` holds the numbers that the first attempt handed out. Returns the attempt that got through. */
  async apply(first: Attempt, execution: Execution, model = this.goal.proposal.model): Promise<Attempt> {
    const { host, ledger, withSwitch } = this.session;
    const { memory } = this.goal;
    let numbered = model;
    if (withSwitch) setUsesSwitch(ledger, true);
    for (let attempt = first; ; ) {
      const renderer = this.rendererOf(numbered, attempt.node.facts);
      try {
        const setsAside = (error: unknown): boolean => this.containment.absorbRefusal(error, renderer);
        await attempt.convergence.apply(attempt.steps, { ...execution, setsAside });
        return attempt;
      } catch (error) {
        if (error instanceof RepluggedSignal) {
          this.made.push(...error.made);
          if (error.wasPrelude) memory?.resume();
          // The new rendering repeats the warnings that still hold.
          this.goal.problems.warnings.splice(this.earlierWarnings ?? 0);
          // A number that is being given up may still be on the host, and must stay out of use.
          numbered = {
            ...model,
            allocations: joined(this.goal.proposal.model.allocations, attempt.node.allocator.result),
          };
        } else if (!(error instanceof SetAsideSignal)) throw error;
      }
      host.forget();
      attempt = await this.plan(
        await (memory?.trustsHost ? host.facts(withSwitch) : host.factsForPlan(withSwitch)),
        numbered,
      );
      // Store the numbers that a new guest has been given, such as its conntrack zone.
      if (numbered !== model) execution.saveModel?.({ ...model, allocations: attempt.node.allocator.result });
    }
  }

  /** Does the work that cannot be undone. Returns the changes that the run has made. */
  async finish({ convergence, steps }: Attempt): Promise<Change[]> {
    const { ledger, withSwitch } = this.session;
    if (withSwitch) setUsesSwitch(ledger, this.goal.proposal.model.switching);
    const left = await convergence.discard();
    const { facts, failures } = convergence;
    if (facts && failures.length + left.length === 0) this.goal.memory?.trustHost(facts);
    return [...this.made, ...changesOf(steps)].filter((change) => !left.some((one) => same(one, change)));
  }
}
