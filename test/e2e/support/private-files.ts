import type { Machine } from "./lab.ts";

const SYSTEM_FOLDERS = ["/etc", "/usr", "/var/cache", "/var/log", "/var/lib/apt", "/var/lib/dpkg"];

/** From here on, whatever is installed on this machine of a lab lands in its own /run, and not on the real machine. */
export async function keepSystemFilesPrivate(machine: Machine): Promise<void> {
  for (const folder of SYSTEM_FOLDERS) {
    const [upper, work] = ["upper", "work"].map((name) => `/run/layers${folder}/${name}`);
    await machine.run(["mkdir", "-p", upper, work]);
    await machine.run([
      "mount",
      "-t",
      "overlay",
      "overlay",
      "-o",
      `lowerdir=${folder},upperdir=${upper},workdir=${work}`,
      folder,
    ]);
  }
  // The layer over /etc hides the lab's own resolv.conf, and would show the real machine's.
  await machine.useNameServers();
}
