import { describeProblem, Problems } from "../errors.ts";
import type { Model } from "../model/model.ts";
import type { Node } from "../model/node.ts";
import type { Cloud } from "../model/resources.ts";
import type { Containment } from "./containment.ts";
import { Convergence, type Execution, type Scope, SetAsideSignal, type Target } from "./converge.ts";
import { type Feature, render } from "./feature.ts";
import type { Facts } from "./host.ts";
import type { Desired } from "./objects.ts";
import type { Step } from "./plan.ts";

export interface RunOptions extends Omit<Target, "desired" | "warn"> {
  features: readonly Feature[];
  scope: Scope;
  containment: Containment;
  problems: Problems;
  /** What a feature's refusal of a resource does: it ends the run, becomes a warning, or is left in `problems`. */
  refusals: "throw" | "warn" | "keep";
  checking?: boolean;
  nodeOf(model: Model, facts: Facts, problems: Problems): Node;
}

/** One rendering of the model, and the steps that lead to it. */
export interface Attempt {
  node: Node;
  desired: Desired;
  convergence: Convergence;
  steps: Step[];
}

/** Takes a node to one model. Whenever a resource has to be set aside, it renders again without it. */
export class Run {
  constructor(private readonly options: RunOptions) {}

  private rendererOf(model: Model, facts: Facts): (cloud: Cloud) => Desired {
    const { features, nodeOf } = this.options;
    return (cloud) => render(features, nodeOf({ ...model, cloud }, facts, new Problems()));
  }

  private describe(model: Model, facts: Facts): Pick<Attempt, "node" | "desired"> {
    const { features, containment, problems, nodeOf } = this.options;
    for (;;) {
      const node = nodeOf({ ...model, cloud: containment.without(model.cloud) }, facts, problems);
      try {
        return { node, desired: render(features, node) };
      } catch (error) {
        if (!containment.absorbCrash(error, this.rendererOf(model, facts))) throw error;
      }
    }
  }

  async plan(model: Model, facts: Facts): Promise<Attempt> {
    const { containment, problems, refusals, scope, checking = false } = this.options;
    const warn = (message: string): void => problems.warn(message);
    for (;;) {
      const { node, desired } = this.describe(model, facts);
      if (refusals === "warn") for (const problem of problems.errors.splice(0)) warn(describeProblem(problem));
      if (refusals === "throw") problems.throwIfAny();
      const convergence = new Convergence({ ...this.options, desired, warn }, scope);
      try {
        return { node, desired, convergence, steps: await convergence.plan(facts, checking) };
      } catch (error) {
        if (!containment.absorbRefusal(error, this.rendererOf(model, facts))) throw error;
      }
    }
  }

  /** `model` holds the numbers that the first attempt handed out. Returns the attempt that got through. */
  async apply(model: Model, first: Attempt, execution: Execution): Promise<Attempt> {
    const { containment, host, withSwitch } = this.options;
    for (let attempt = first; ; ) {
      const renderer = this.rendererOf(model, attempt.node.facts);
      try {
        const setsAside = (error: unknown): boolean => containment.absorbRefusal(error, renderer);
        await attempt.convergence.apply(attempt.steps, { ...execution, setsAside });
        return attempt;
      } catch (error) {
        if (!(error instanceof SetAsideSignal)) throw error;
      }
      host.forget();
      attempt = await this.plan(model, await host.factsForPlan(withSwitch));
    }
  }
}
