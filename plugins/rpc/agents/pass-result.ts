import type { Collection, Outcome } from "nucleon/internal";
import type { Draft } from "./cloud/draft.ts";

/** The part of a pass's outcome that agents report from. */
export type PassResult = Pick<Outcome, "node" | "failures" | "setAside" | "desired">;

/** The ids of what the agents have described anew, or no longer describe. `leases` are networks. */
export type Touched = Record<"ports" | "routers" | "leases", Set<string>>;

/** A pass, with the description that it has applied. The agents' caches may have moved on since. */
export interface Applied extends PassResult {
  draft: Pick<Draft, "about" | "all" | "latestPort" | "isServicePort">;
  /** Since the last pass. It has everything when what fails, is set aside or has a fault has changed. */
  touched: Touched;
}

export const hasFailed = ({ failures }: PassResult, suffix: string): boolean =>
  failures.some(({ netns }) => netns.endsWith(suffix));

export const isSetAside = ({ setAside }: PassResult, collection: Collection, id: string): boolean =>
  setAside.some((one) => one.id === id && one.collection === collection);
