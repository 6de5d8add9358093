import type { Health } from "./health.ts";

const NO_FLOWS = "the switch waits for its flows";

/**
 * Tracks a switch that has lost its flows. Traffic waits for them, so the pass under way is preempted, the next puts
 * the flows back, and only the one after that compares the namespaces.
 */
export class FlowRecovery {
  private controller = new AbortController();
  private hasLossSincePassBegan = false;
  /** The full comparison is still to come. */
  private owesComparison = false;
  private owedAsPassBegan = false;

  constructor(private readonly health: Health) {}

  /** Aborted from when the switch loses its flows until a pass has put them back. */
  get preempt(): AbortSignal {
    return this.controller.signal;
  }

  flowsLost(): void {
    this.owesComparison = true;
    this.hasLossSincePassBegan = true;
    this.controller.abort(NO_FLOWS);
    this.health.problems.set("switch", NO_FLOWS);
  }

  passBegan(): void {
    this.hasLossSincePassBegan = false;
    this.owedAsPassBegan = this.owesComparison;
  }

  /** A pass has put the flows back only if the switch kept them from its start. */
  passSucceeded(): void {
    if (!this.hasLossSincePassBegan && this.health.problems.delete("switch")) this.controller = new AbortController();
  }

  /** True once, after the pass that put the flows back. */
  takeComparison(): boolean {
    if (!this.owedAsPassBegan) return false;
    this.owesComparison = this.owedAsPassBegan = false;
    return true;
  }
}
