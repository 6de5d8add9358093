import { statSync } from "node:fs";
import { errnoOf, NucleonError } from "../errors.ts";
import type { Exec } from "../exec/exec.ts";
import { NETNS_DIR } from "../exec/setns.ts";
import { readIfPresent } from "../util/files.ts";

export interface Process {
  pid: number;
  argv: string[];
}

export const argvOf = (pid: number): string[] => (readIfPresent(`/proc/${pid}/cmdline`) ?? "").split("\0").slice(0, -1);
export const statusField = (pid: number, name: string): string =>
  new RegExp(`^${name}:\\s*(.*)$`, "m").exec(readIfPresent(`/proc/${pid}/status`) ?? "")?.[1] ?? "";

/** The boot and the start time, which tell a process from any other with its pid. Undefined once it has ended. */
export function birthOf(pid: number): string | undefined {
  const [state, ...fields] = (readIfPresent(`/proc/${pid}/stat`) ?? "").replace(/^.*\) /s, "").split(" ");
  return state && state !== "Z"
    ? `${readIfPresent("/proc/sys/kernel/random/boot_id")?.trim()}/${fields[18]}`
    : undefined;
}

/** Differs after a reboot, of a container or a lab's machine too. */
export const thisBoot = (): string | undefined => birthOf(1);

/** The parent processes, without their workers. One that has no parent has ended since it was listed. */
export const withoutWorkers = (processes: readonly Process[]): Process[] =>
  processes.length < 2
    ? [...processes]
    : processes.filter(({ pid }) => {
        const parent = statusField(pid, "PPid");
        return parent !== "" && !processes.some((other) => String(other.pid) === parent);
      });

/** Whether a process is in the namespace. False when the namespace was deleted and recreated under it. */
export function isInNamespace({ pid }: Process, netns: string | undefined): boolean {
  try {
    return statSync(`/proc/${pid}/ns/net`).ino === statSync(netns ? `${NETNS_DIR}/${netns}` : "/proc/self/ns/net").ino;
  } catch (error) {
    // Without root the namespace cannot be read, so assume that it matches.
    return errnoOf(error) === "EACCES";
  }
}

export const isAlive = ({ pid, argv }: Process): boolean => argvOf(pid).join("\0") === argv.join("\0");

export async function signal(exec: Exec, processes: readonly Process[], name: "HUP" | "TERM" | "KILL"): Promise<void> {
  const pids = processes.filter(isAlive).map(({ pid }) => pid);
  if (pids.length > 0 && !exec.direct) await exec.run(["kill", `-${name}`, ...pids.map(String)], { mayFail: true });
  for (const pid of exec.direct ? pids : []) {
    try {
      process.kill(pid, `SIG${name}`);
    } catch (error) {
      if (errnoOf(error) !== "ESRCH") throw error;
    }
  }
}

export async function eventually(condition: () => boolean | Promise<boolean>, timeoutMs: number): Promise<boolean> {
  const end = performance.now() + timeoutMs;
  for (let pause = 1; !(await condition()); pause = Math.min(pause * 2, 50)) {
    if (performance.now() > end) return false;
    await Bun.sleep(pause);
  }
  return true;
}

/** Checks the process state too, since the command line vanishes a moment before the sockets close. */
const hasExited = (candidate: Process): boolean =>
  !isAlive(candidate) && (argvOf(candidate.pid).length > 0 || /^(Z|X|$)/.test(statusField(candidate.pid, "State")));

/** Sends SIGTERM, then SIGKILL, and waits for the exit, so that a successor finds the ports free. */
export async function terminate(exec: Exec, processes: readonly Process[], force = false): Promise<void> {
  for (const name of force ? (["KILL"] as const) : (["TERM", "KILL"] as const)) {
    await signal(exec, processes, name);
    if (await eventually(() => processes.every(hasExited), 3000)) return;
  }
  throw new NucleonError(
    "host-failed",
    `${processes[0]?.argv[0]} (pid ${processes[0]?.pid}) does not end, even when killed`,
  );
}
