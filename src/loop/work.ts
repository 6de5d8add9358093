import type { Outcome, Request } from "../engine/request.ts";

/** An edit of the model, for one pass. */
export type Work = Pick<Request, "edit" | "file" | "problems" | "yes">;

/** Where a daemon's edits come from. It calls `Loop.wake` when it has one. */
export interface WorkSource {
  /** Runs once this is the node's only daemon. The first pass waits for it, however long it takes. */
  prepare?(signal: AbortSignal): Promise<void>;
  /** Asked before each pass. Work that fails for the host's sake is run again until newer work replaces it. */
  next(): Work | undefined;
  /** After each pass that reached the host. `outcome.node.facts` tells which guests are plugged in. */
  settled?(outcome: Outcome, work: Work | undefined): void;
  /** SIGHUP. */
  reload?(): void;
  close?(): void;
}
