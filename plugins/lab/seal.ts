import { readdirSync } from "node:fs";
import { type Argv, type Exec, errnoOf, eventually, NucleonError, readIfPresent } from "nucleon/internal";

/** The first process of a machine. Its namespaces are the machine, and all in them ends with it. */
export interface Seal {
  pid: number;
  /** The boot and the start time, which tell it from a later process with the same pid. */
  birth: string;
}

const PATIENCE_MS = 60_000;

function birthOf(pid: number): string | undefined {
  const [state, ...fields] = (readIfPresent(`/proc/${pid}/stat`) ?? "").replace(/^.*\) /s, "").split(" ");
  return state && state !== "Z"
    ? `${readIfPresent("/proc/sys/kernel/random/boot_id")?.trim()}/${fields[18]}`
    : undefined;
}

export const isAlive = ({ pid, birth }: Seal): boolean => birthOf(pid) === birth;

export function childrenOf(pid: number): number[] {
  try {
    return readdirSync(`/proc/${pid}/task`)
      .flatMap((id) => readIfPresent(`/proc/${pid}/task/${id}/children`)?.match(/\d+/g) ?? [])
      .map(Number);
  } catch (error) {
    if (birthOf(pid)) throw error;
    return [];
  }
}

export function signalPid(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch (error) {
    if (errnoOf(error) !== "ESRCH") throw error;
  }
}

/** Starts a process in namespaces of its own. With SIGCHLD ignored, the kernel reaps the orphans that it inherits. */
export async function seal(exec: Exec, logFile: string): Promise<Seal> {
  const namespaces = ["--net", "--mount", "--pid", "--uts", "--ipc", "--propagation=private", "--mount-proc"];
  const init = ["env", "--ignore-signal=CHLD", "sleep", "infinity"];
  const parent = exec.detach(["unshare", ...namespaces, "--fork", "--kill-child", ...init], { logFile }) as number;
  const sleeper = (): number | undefined =>
    childrenOf(parent).find((pid) => readIfPresent(`/proc/${pid}/cmdline`)?.startsWith("sleep\0"));
  await eventually(() => sleeper() !== undefined || !birthOf(parent), PATIENCE_MS);
  const pid = sleeper();
  if (pid !== undefined) return { pid, birth: birthOf(pid) as string };
  if (birthOf(parent)) signalPid(parent, "SIGKILL");
  throw new NucleonError(
    "host-failed",
    `cannot make namespaces: ${readIfPresent(logFile)?.trim() || "unshare did not start"}`,
    "A lab needs real root. In a container, that means a privileged one.",
  );
}

export async function destroy(seals: readonly Seal[]): Promise<void> {
  for (const one of seals) if (isAlive(one)) signalPid(one.pid, "SIGKILL");
  if (await eventually(() => !seals.some(isAlive), PATIENCE_MS)) return;
  throw new NucleonError(
    "host-failed",
    `process ${seals.find(isAlive)?.pid} of the lab does not end, even when killed`,
  );
}

const enter = (target: Seal, namespaces: readonly string[], argv: readonly string[]): Argv => {
  if (!isAlive(target))
    throw new NucleonError("host-failed", "a machine of the lab has ended", "Run `nucleon lab down`, then `lab up`.");
  return ["nsenter", `--target=${target.pid}`, ...namespaces, "--", ...argv];
};

/** The command line that runs `argv` on the machine. */
export const inside = (target: Seal, argv: readonly string[]): Argv =>
  enter(target, ["--net", "--mount", "--pid", "--uts", "--ipc"], argv);

/** As `inside`, but in its network alone, so that other machines can be named by pid. */
export const inNetworkOf = (target: Seal, argv: readonly string[]): Argv => enter(target, ["--net"], argv);
