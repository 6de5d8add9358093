import { NucleonError } from "../errors.ts";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
/** Time enough to print how the work ended. */
const REPORT_MS = 1000;

/** One for the process, so that a signal between two pieces of work stops the second. */
const controller = new AbortController();
let working = 0;

function endBy(name: NodeJS.Signals): void {
  if (working > 0) return;
  for (const each of SIGNALS) process.off(each, interrupt);
  process.kill(process.pid, name);
}

function interrupt(name: NodeJS.Signals): void {
  controller.abort(new NucleonError("interrupted", `interrupted by ${name}`));
  // A signal just after the work must not cost the caller its report. It ends only a process that lives on.
  if (working === 0) setTimeout(endBy, REPORT_MS, name).unref();
}

/** Turns the signals that would end the process into a request to stop at the next safe point. */
export async function withInterruption<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  for (const name of SIGNALS) if (!process.listeners(name).includes(interrupt)) process.on(name, interrupt);
  working++;
  try {
    return await work(controller.signal);
  } finally {
    working--;
  }
}
