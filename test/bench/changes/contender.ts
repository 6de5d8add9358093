import type { Background } from "../../e2e/support/lab.ts";
import type { Addition } from "../packets/tenants.ts";

/** A system that runs the cloud on one node. */
export interface Contender {
  /** All of its processes but the switch's. */
  readonly programs: Background[];
  /** Does the client's work for a change, and returns the one act that hands it over. */
  prepare(addition: Addition): () => unknown;
  startAgent(): void;
  /** Leaves the flows as they are. */
  stopAgent(): Promise<unknown>;
}
