// What running programs cost, together with their children.
import { dlopen } from "bun:ffi";
import { readIfPresent } from "nucleon/internal";
import type { Background } from "../e2e/support/lab.ts";
import { sum } from "./measure.ts";

const MILLISECONDS_A_TICK = 10;

const libc = dlopen("libc.so.6", {
  clock_getcpuclockid: { args: ["i32", "ptr"], returns: "i32" },
  clock_gettime: { args: ["i32", "ptr"], returns: "i32" },
}).symbols;

/** By the process's CPU clock. That counts nanoseconds, and unlike schedstat it keeps those of threads that have ended. */
function ownCpu(pid: number): number {
  const [clock, time] = [new Int32Array(1), new BigInt64Array(2)];
  const isThere = libc.clock_getcpuclockid(pid, clock) === 0 && libc.clock_gettime(clock[0], time) === 0;
  return isThere ? Number(time[0]) * 1e3 + Number(time[1]) / 1e6 : 0;
}

/** The kernel adds up ended children exactly, but shows the total in ticks: take means of consecutive readings. */
function endedChildrenCpu(pid: number): number {
  const fields = (readIfPresent(`/proc/${pid}/stat`) ?? "").replace(/^.*\) /s, "").split(" ");
  return sum(fields.slice(13, 15).map(Number)) * MILLISECONDS_A_TICK;
}

const pidsOf = (programs: readonly Background[]): number[] => programs.flatMap(({ pids }) => pids);

/** In milliseconds, since they started. */
export const cpuOf = (...programs: Background[]): number =>
  sum(pidsOf(programs).map((pid) => ownCpu(pid) + endedChildrenCpu(pid)));

/** In MiB. `Pss` counts a shared page once among its users. */
export function memoryOf(kind: "Pss" | "Rss", ...programs: Background[]): number {
  const line = new RegExp(`^${kind}: +(\\d+)`, "m");
  const sizeOf = (pid: number) => Number(line.exec(readIfPresent(`/proc/${pid}/smaps_rollup`) ?? "")?.[1] ?? 0);
  return sum(pidsOf(programs).map(sizeOf)) / 1024;
}

/** Waits until they have used under 2% of a core for `quietMs`, with no child starting or ending. */
export async function untilAtRest(programs: readonly Background[], quietMs = 400): Promise<void> {
  const look = () => ({ at: performance.now(), cpu: cpuOf(...programs), pids: pidsOf(programs).join() });
  for (let since = look(), now = since; now.at - since.at < quietMs; ) {
    await Bun.sleep(50);
    const ended = programs.find(({ running }) => !running);
    if (ended) throw new Error(`a program has ended:\n${(ended.stdout + ended.stderr).slice(-2000)}`);
    now = look();
    if (now.cpu - since.cpu > quietMs * 0.02 || now.pids !== since.pids) since = now;
  }
}
