import { type Collection, Desired, type Outcome } from "nucleon/internal";

/** The part of a pass's outcome that agents report from. It is kept until the next pass, and the whole outcome is large. */
export type PassResult = Pick<Outcome, "node" | "failures" | "setAside" | "desired">;

export const passResultOf = ({ node, failures, setAside, desired }: Outcome): PassResult => ({
  node,
  failures,
  setAside,
  desired: new Desired([...desired.all("switch-port"), ...(failures.length > 0 ? desired.all("link") : [])]),
});

/** Runs after a pass, to report its result to the server. */
export type OnApplied = (outcome: PassResult) => void;

export const hasFailed = ({ failures }: PassResult, suffix: string): boolean =>
  failures.some(({ netns }) => netns.endsWith(suffix));

export const isSetAside = ({ setAside }: PassResult, collection: Collection, id: string): boolean =>
  setAside.some((one) => one.id === id && one.collection === collection);
