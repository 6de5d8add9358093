import type { Scope } from "../engine/scope.ts";
import { listSome } from "../util/text.ts";

export type PassScope = Pick<Scope, "everything" | "namespaces">;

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
  widen({ everything, namespaces = [] }: PassScope): void {
    this.scope = {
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
