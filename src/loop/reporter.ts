import { isHostTrouble } from "../engine/blame.ts";
import type { Failure } from "../engine/plan.ts";
import type { Outcome } from "../engine/request.ts";
import { messageOf } from "../errors.ts";
import { listSome, plural } from "../util/text.ts";
import type { Health } from "./health.ts";
import type { Log } from "./log.ts";

const describeFailure = ({ netns, error }: Failure): string => `${netns}: ${messageOf(error)}`;

/** Writes each pass's result to the log and to the health report. What the last pass logged is not logged again. */
export class Reporter {
  private logged = new Set<string>();

  constructor(
    private readonly health: Health,
    private readonly log: Log,
  ) {}

  warn(warnings: readonly string[], failures: readonly Failure[] = []): void {
    for (const text of warnings) if (!this.logged.has(text)) this.log.warn(text);
    for (const failure of failures)
      if (!this.logged.has(describeFailure(failure))) this.log.error(`will retry ${failure.netns}`, failure.error);
    this.logged = new Set([...warnings, ...failures.map(describeFailure)]);
  }

  /** A pass that reached the host, though some namespaces may have failed. */
  passEnded(outcome: Outcome, { reason, ms, isFirst }: { reason: string; ms: number; isFirst: boolean }): void {
    const { changes, failures, warnings } = outcome;
    this.warn(warnings, failures);
    const milliseconds = Math.round(ms);
    if ((changes.length > 0 && failures.length === 0) || isFirst || this.health.problems.has("host"))
      this.log.info(`converged with ${plural(changes.length, "change")} in ${milliseconds} ms (${reason})`, {
        event: isFirst ? "ready" : "converged",
        reason,
        milliseconds,
        changed: changes.length > 0,
        changes: changes.map(({ action, kind, id }) => ({ action, kind, id })),
      });
    this.updateHealth(outcome, ms);
  }

  private updateHealth({ hostChanges, failures, desired, setAside }: Outcome, ms: number): void {
    const { health } = this;
    health.problems.delete("host");
    health.lastSeconds = ms / 1000;
    health.changes += hostChanges.length;
    health.namespaces = desired.all("namespace").length;
    health.failingNamespaces = failures.length;
    health.setAside = setAside.length;
    // Only the host's own trouble is unhealthy. A refused resource is not, or any tenant could make the node look sick.
    const troubles = failures.filter(({ error }) => isHostTrouble(error)).map(describeFailure);
    if (troubles.length > 0) health.problems.set("namespaces", listSome(troubles, 3));
    else health.problems.delete("namespaces");
    if (failures.length > 0) health.failures++;
    else health.lastSuccess = Math.round(Date.now() / 1000);
  }

  passFailed(error: unknown, reason: string): void {
    const { health } = this;
    health.failures++;
    if (health.problems.get("host") !== messageOf(error)) this.log.error(`cannot converge (${reason})`, error);
    health.problems.set("host", messageOf(error));
  }
}
