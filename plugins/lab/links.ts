// Reads a machine's links from its own sysfs, which needs no process there.
import { existsSync, readFileSync } from "node:fs";
import { errnoOf, eventually, NucleonError } from "nucleon/internal";
import type { Started } from "./lab-folder.ts";

const TIMEOUT_MS = 60_000;

const folderOf = ({ pid }: Started, device: string): string => `/proc/${pid}/root/sys/class/net/${device}`;

export const hasLink = (machine: Started, device: string): boolean => existsSync(folderOf(machine, device));

function isSettled(machine: Started, device: string): boolean {
  const read = (name: string): string => readFileSync(`${folderOf(machine, device)}/${name}`, "utf8").trim();
  try {
    return (read("carrier") === "1") === (read("operstate") === "up");
  } catch (error) {
    // A link that is down or gone has no carrier to read.
    if (errnoOf(error) === "EINVAL" || errnoOf(error) === "ENOENT") return true;
    throw error;
  }
}

/** Waits until the kernel has acted on each link's carrier. It may put that off for a second, and drops frames meanwhile. */
export async function settle(machine: Started, devices: readonly string[]): Promise<void> {
  if (await eventually(() => devices.every((device) => isSettled(machine, device)), TIMEOUT_MS)) return;
  throw new NucleonError("host-failed", `a link of ${machine.name} does not follow its carrier: ${devices.join(", ")}`);
}
