import { closeSync, existsSync, openSync, readdirSync, statfsSync } from "node:fs";
import { checked, libc } from "../exec/libc.ts";
import { NETNS_DIR } from "../exec/setns.ts";
import { retained } from "../util/collections.ts";
import { versionOf } from "../util/files.ts";

const NSFS_MAGIC = 0x6e736673;
const POLLPRI = 0x2;

export const isNamespace = (path: string): boolean => statfsSync(path).type === NSFS_MAGIC;

export function listNamespaces(): Map<string, boolean> {
  const names = existsSync(NETNS_DIR) ? readdirSync(NETNS_DIR) : [];
  return new Map(names.map((name) => [name, isNamespace(`${NETNS_DIR}/${name}`)]));
}

/** The named namespaces. Each is a mount on a file, so they are listed again when the mounts or the folder change. */
export class NamespaceCache {
  private mounts: number | undefined;
  private version: string | undefined;
  private names: ReadonlyMap<string, boolean> = new Map();

  read(): ReadonlyMap<string, boolean> {
    this.mounts ??= openSync("/proc/self/mountinfo", "r");
    // The mount table is "exceptional" once after each change: see proc_pid_mounts(5).
    const haveMountsChanged = checked("poll", libc().poll(Int32Array.of(this.mounts, POLLPRI), 1, 0)) > 0;
    const version = versionOf(NETNS_DIR);
    if (!haveMountsChanged && version === this.version) return this.names;
    this.version = undefined;
    this.names = retained(this.names, listNamespaces());
    this.version = version;
    return this.names;
  }

  close(): void {
    if (this.mounts !== undefined) closeSync(this.mounts);
    this.mounts = this.version = undefined;
  }
}
