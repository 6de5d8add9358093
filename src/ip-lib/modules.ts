// The kernel's modules.
import { existsSync, readFileSync } from "node:fs";
import { release } from "node:os";
import { gunzipSync } from "node:zlib";
import type { PlanContext, Step } from "../engine/plan.ts";
import { messageOf } from "../errors.ts";
import { unique } from "../util/collections.ts";
import { readIfPresent } from "../util/files.ts";

const CONFIG = "/proc/config.gz";

const isListed = (list: string, name: string): boolean =>
  readIfPresent(`/lib/modules/${release()}/${list}`)?.includes(`/${name}.ko`) ?? false;

/** A kernel without modules has no list of them. Netfilter's options are named after their modules. */
const isConfigured = (name: string): boolean =>
  existsSync(CONFIG) && gunzipSync(readFileSync(CONFIG)).includes(`\nCONFIG_${name.toUpperCase()}=y\n`);

/** A module that is built in counts as loaded. */
export function moduleState(name: string): "loaded" | "installed" | "missing" {
  if (existsSync(`/sys/module/${name}`) || isListed("modules.builtin", name)) return "loaded";
  if (isListed("modules.dep", name)) return "installed";
  return isConfigured(name) ? "loaded" : "missing";
}

/** Loads the described modules. Like those that the kernel loads by itself, they count as no change, and stay. */
export async function planModules({ host, desired, delta, warn }: PlanContext): Promise<Step[]> {
  const names = unique((delta?.added("module") ?? desired.all("module")).map(({ name }) => name));
  const unloaded = names.filter((name) => !existsSync(`/sys/module/${name}`) && isListed("modules.dep", name));
  const run = async (): Promise<void> => {
    await host.exec
      .run(["modprobe", "--all", ...unloaded])
      .catch((error: unknown) => warn(`cannot load ${unloaded.join(", ")}: ${messageOf(error)}`));
  };
  return unloaded.length > 0 ? [{ phase: "sets", changes: [], run }] : [];
}
