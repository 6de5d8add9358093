import { readdirSync, readFileSync } from "node:fs";
import { type Machine, waitFor } from "./machine.ts";

/** The kernel wakes one of ovs-vswitchd's handler threads for each packet that it has no flow for. */
function hasUpcalls(node: Machine): boolean {
  const pid = readFileSync(node.path("/run/openvswitch/ovs-vswitchd.pid"), "utf8").trim();
  const threads = node.path(`/proc/${pid}/task`);
  return readdirSync(threads).some((id) => /\(handler\d+\) [^S]/.test(readFileSync(`${threads}/${id}/stat`, "utf8")));
}

/** On the kernel's datapath, a packet with a cached flow overtakes one that is still with ovs-vswitchd. */
export const upcallsHandled = (nodes: readonly Machine[]) =>
  waitFor(() => !nodes.some(hasUpcalls), "the switches to handle their upcalls");
