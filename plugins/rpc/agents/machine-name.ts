import { hostname } from "node:os";
import type { HostView } from "nucleon/internal";

const LOOKUP_MS = 10_000;

/** The name that libvirt, and so Nova, gives this machine's hypervisor: its canonical name, if the resolver has one. */
export async function machineName({ exec }: HostView): Promise<string> {
  const name = hostname();
  if (name.startsWith("localhost") || name.includes(".")) return name;
  const answer = await exec.run(["getent", "ahosts", name], { unprivileged: true, deadlineMs: LOOKUP_MS }).then(
    ({ stdout }) => stdout,
    () => "",
  );
  const [, , canonical] = answer.split("\n", 1).join().trim().split(/\s+/);
  return canonical && !canonical.startsWith("localhost") ? canonical : name;
}
