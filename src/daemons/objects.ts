import type { Argv } from "../exec/exec.ts";
import type { InNamespace } from "../ip-lib/objects.ts";

export interface DaemonFile {
  name: string;
  content: string;
  /** What the daemon needs to take up a change: SIGHUP, or a new process. */
  onChange: "reload" | "restart";
  /** Only its owner can read it, and no diff shows it. */
  secret?: boolean;
}

/** A process that outlives the command, with the files that it reads. */
export interface DaemonObject extends InNamespace {
  kind: "daemon";
  id: string;
  /** Holds its files, and is removed with it. An argument must name a path in it: that is how the process is recognised. */
  folder: string;
  /** The program puts itself in the background once it is ready, unless `foreground` says that it does not. */
  argv: Argv;
  foreground?: boolean;
  files: readonly DaemonFile[];
  /** It gives up root and then reads its files again, so everyone must be able to reach the folder. */
  dropsRoot?: boolean;
  /** It is killed outright, since what it says when asked to end would undo its successor's work. */
  endsSilently?: boolean;
  /** The files of Neutron's process for the same job, of which its command line names the first. It ends once ours runs. */
  succeeds?: readonly [string, ...string[]];
}

/** The leases that a dnsmasq may hold. Any other is released. */
export interface LeasesObject extends InNamespace {
  kind: "leases";
  device: string;
  file: string;
  /** The server's own addresses, with their prefix lengths. */
  servers: readonly string[];
  /** The MAC for each address. */
  allowed: Readonly<Record<string, string>>;
  /** The IPv4 addresses among those that their MACs are offered. A dnsmasq that starts is told that they are leased. */
  offered: readonly string[];
  /** dnsmasq does not start with more leases than this. */
  most: number;
}
