import type { Request } from "../engine/request.ts";
import type { Scope } from "../engine/scope.ts";
import { listSome } from "../util/text.ts";

export interface PassScope extends Pick<Scope, "everything" | "namespaces"> {
  /** What the pass may take over from the last. By default nothing if it compares everything, and otherwise all. */
  remembers?: Request["remembers"];
}

const LEAST_FIRST = ["nothing", "rendering", "host"] as const;

/** The requests for a pass. All that arrive while one runs are merged into the next. */
export class PassQueue {
  private reasons = new Set<string>();
  private scope: PassScope = {};

  get isEmpty(): boolean {
    return this.reasons.size === 0;
  }

  add(reason: string, scope: PassScope): void {
    this.reasons.add(reason);
    this.widen(scope);
  }

  /** Adds to the scope of the next pass, without asking for one. */
  widen({ everything, namespaces = [], remembers = everything ? "nothing" : "host" }: PassScope): void {
    this.scope = {
      remembers: LEAST_FIRST.find((one) => one === remembers || one === this.scope.remembers),
      everything: this.scope.everything || everything,
      namespaces: [...(this.scope.namespaces ?? []), ...namespaces],
    };
  }

  take(): { reason: string; scope: PassScope } {
    const pass = { reason: listSome([...this.reasons], 3), scope: this.scope };
    [this.reasons, this.scope] = [new Set(), {}];
    return pass;
  }
}
