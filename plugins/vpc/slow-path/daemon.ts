import { join } from "node:path";
import { type DaemonObject, type Node, ovsRunDir, selfCommand } from "nucleon/internal";
import { Fault, ROUTER_BRIDGE, RouterTable } from "../tables.ts";

export const slowPathFolder = (node: Node): string => join(node.context.statePath, "vpc", "slow-path");

export function slowPathDaemon(node: Node): DaemonObject {
  const folder = slowPathFolder(node);
  const socket = join(ovsRunDir(), `${ROUTER_BRIDGE}.mgmt`);
  // Restart it only when the fault or table numbers that it shares with the flows change, not at every upgrade.
  const numbers = `${JSON.stringify({ faults: Fault, tables: RouterTable })}\n`;
  return {
    kind: "daemon",
    id: `slow path of ${ROUTER_BRIDGE}`,
    folder,
    argv: [...selfCommand(), "vpc", "serve", `--socket=${socket}`, `--pid-file=${join(folder, "pid")}`],
    foreground: true,
    files: [{ name: "started-with", content: numbers, onChange: "restart" }],
  };
}
