import { existsSync, rmSync, writeFileSync } from "node:fs";
import { type Lab, type Machine, waitFor } from "./lab.ts";

/** Holds a run where it starts `program`, so that a test acts at a known step however fast the machine is. */
export function gateBefore(program: string, lab: Lab, node: Machine) {
  const [reached, open] = [`/run/${program}.reached`, `/run/${program}.open`];
  for (const path of [reached, open]) rmSync(node.path(path), { force: true });
  const script = `touch ${reached}; until [ -e ${open} ]; do sleep 0.02; done; exec /usr/sbin/${program} "$@"`;
  return {
    env: lab.standIn(program, script).env,
    reached: () => waitFor(() => existsSync(node.path(reached)), `${program} to start`),
    open: () => writeFileSync(node.path(open), ""),
  };
}
