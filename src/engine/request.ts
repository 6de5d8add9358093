import type { Problems } from "../errors.ts";
import { withAttachmentsOf } from "../model/attachments.ts";
import type { Change } from "../model/change.ts";
import type { EditInput, ModelEdit } from "../model/edit.ts";
import { emptyModel, type Model, withMaintenanceOf } from "../model/model.ts";
import type { Node } from "../model/node.ts";
import type { SwitchState } from "../ovs-lib/switch-state.ts";
import { same } from "../util/collections.ts";
import type { SetAside } from "./containment.ts";
import type { HostCache } from "./host-cache.ts";
import type { Desired } from "./objects.ts";
import type { Failure } from "./plan.ts";
import type { Progress } from "./progress.ts";
import type { Scope } from "./scope.ts";

/** What a command or a daemon asks of the engine. With no edit, the host is reconciled with the stored model. */
export interface Request extends EditInput {
  /** Changes the model. It runs under the lock. */
  edit?(edit: ModelEdit): void;
  /** Gives a whole model to go to, in place of an edit. */
  replace?(stored: Model): Model;
  /** Leaves the host's objects to another program. It gives the model to store once that is done, and is never undone. */
  disown?(stored: Model): Model;
  /** The part of the request that depends on the state folder. It is asked for under the lock. */
  decide?(): Pick<Request, "replace" | "last" | "undoes" | "settles">;
  scope?: Scope | ((node: Node) => Scope);
  /** What was found wrong while the input was read. */
  problems?: Problems;
  /** Plans, and changes nothing. */
  check?: boolean;
  /** The run stands for an agent's start. */
  starting?: boolean;
  /** Nothing stays stored afterwards. Until then, the model's options say how to reach the host. */
  last?: boolean;
  /** It returns to an earlier model. */
  undoes?: boolean;
  /** It comes from another machine, so a daemon must not apply this node's own copy of the file over it. */
  supersedes?: boolean;
  /** It edits only what is this host's own, such as a drain or an attachment, so the model to roll back to stays. */
  maintains?: boolean;
  /** For daemons: what cannot be done is reported and set aside, and nothing is undone. */
  tolerant?: boolean;
  /** For daemons: what of the last pass still holds. With `host`, the run trusts that the host matches the last rendering. */
  remembers?: "nothing" | "rendering" | "host";
  /** Seconds after which the change is undone, unless it is confirmed. */
  confirmTimeout?: number;
  /** This change ends the wait for a confirmation. */
  settles?: boolean;
  /** What a daemon keeps of the host, which saves reading that anew. */
  hostCache?: HostCache;
  /** Shortens the deadlines of children in namespaces, since something urgent waits for this run to end. */
  preempt?: AbortSignal;
  progress?: Progress;
  /** Ctrl-C: the step under way ends, and the change is undone. */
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
  const empty = emptyModel();
  if (same(withMaintenanceOf(empty, model), empty))
    return { replace: ({ settings }) => ({ ...empty, settings }), last: true, undoes: true };
  return {
    replace: (stored) =>
      withAttachmentsOf(
        stored,
        withMaintenanceOf(stored, { ...model, allocations: { ...model.allocations, ...stored.allocations } }),
      ),
    undoes: true,
  };
}
