import { type Exec, NucleonError, opt } from "nucleon/internal";
import type { LabInput } from "./input.ts";

/** The kernel's datapath, and the userspace one. */
export const DATAPATHS = ["system", "netdev"] as const;
export type Datapath = (typeof DATAPATHS)[number];

/** Succeeds if the kernel has the openvswitch module. Querying its netlink family loads it, from a container too. */
export const KERNEL_DATAPATH_PROBE = ["genl", "ctrl", "get", "name", "ovs_datapath"] as const;

/** The datapath asked for; else netdev if a file names it; else the kernel's, wherever the module is there. */
export async function chooseDatapath(exec: Exec, { nodes }: LabInput, asked: Datapath | undefined): Promise<Datapath> {
  const fileWantsUserspace = nodes.some(({ config }) => config.get(opt.datapathType) === "netdev");
  if (asked === "netdev" || (!asked && fileWantsUserspace)) return "netdev";
  if ((await exec.run(KERNEL_DATAPATH_PROBE, { mayFail: true })).status === 0) return "system";
  if (!asked) return "netdev";
  throw new NucleonError(
    "host-failed",
    "this kernel has no openvswitch module, so a lab cannot have the system datapath",
    "Install the kernel's modules, or leave --datapath out.",
  );
}
