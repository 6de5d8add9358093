import type { Engine, Model } from "nucleon/internal";
import { isDrained } from "../../ha/index.ts";

const POLL_MS = 500;

/** Whether to report the node as drained. Neutron's server would not act on it. */
export const reportsDrain = (model: Model): boolean => model.server === "nucleon" && isDrained(model);

/** Follows the stored model, which `host drain` changes from another process. Returns the timer. */
export function watchDrain({ store }: Pick<Engine, "store">, onState: (drained: boolean) => void): Timer {
  let seen: string | undefined;
  return setInterval(() => {
    try {
      const version = store.modelVersion();
      if (version === seen) return;
      seen = version;
      const model = store.readModel();
      if (model) onState(reportsDrain(model));
    } catch {
      // The next pass reports a model that cannot be read.
    }
  }, POLL_MS);
}
