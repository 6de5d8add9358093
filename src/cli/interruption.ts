import { NucleonError } from "../errors.ts";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
/** Time enough to print how the work ended. */
const REPORT_MS = 1000;

/** Turns the signals that would end the process into a request to stop at the next safe point. */
export async function withInterruption<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  let isOver = false;
  const endBy = (name: NodeJS.Signals): void => {
    for (const each of SIGNALS) process.off(each, interrupt);
    process.kill(process.pid, name);
  };
  const interrupt = (name: NodeJS.Signals): void => {
    // A signal just after the work must not cost the caller its report. It ends only a process that lives on.
    if (isOver) setTimeout(endBy, REPORT_MS, name).unref();
    else controller.abort(new NucleonError("interrupted", `interrupted by ${name}`));
  };
  for (const name of SIGNALS) process.on(name, interrupt);
  try {
    return await work(controller.signal);
  } finally {
    isOver = true;
  }
}
