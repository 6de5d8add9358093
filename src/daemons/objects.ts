import type { Argv } from "../exec/exec.ts";
import type { InNamespace } from "../ip-lib/objects.ts";

export interface DaemonFile {
  name: string;
  content: string;
  /** What makes the daemon load a change: SIGHUP, a restart, or nothing, since it reads the file again by itself. */
  onChange: "reload" | "restart" | "nothing";
  /** Written with mode 0600, and hidden in diffs. */
  secret?: boolean;
}

/** A process that outlives the command, with the files that it reads. */
export interface DaemonObject extends InNamespace {
  kind: "daemon";
  id: string;
  /** Holds its files, and is removed with it. An argument must name a path in it: that is how the process is recognised. */
  folder: string;
  /** It is made before the daemon starts, and outlives it. */
  logFolder?: string;
  /** The program daemonizes once it is ready, unless `foreground` is set. */
  argv: Argv;
  foreground?: boolean;
  files: readonly DaemonFile[];
  /** It drops root and then rereads its files, so the folder must be world-searchable. */
  dropsRoot?: boolean;
  /** Stop it with SIGKILL, since what it sends on a graceful exit would undo its successor's work. */
  endsSilently?: boolean;
  /**
   * The files of the Neutron process that this replaces, whose command line names the first. It is stopped once ours
   * runs.
   */
  succeeds?: readonly [string, ...string[]];
  /** Text in the command line of a helper of Neutron's for this daemon, which is killed once the daemon is ours. */
  displaces?: string;
  /** Neutron's agents run nothing like it, so it is stopped when the node is left to them. */
  oursAlone?: boolean;
  /** It is not started for now. One that already runs is looked after as usual. */
  held?: boolean;
  /** Arguments that a running process may have beside `argv`, such as a debug flag. */
  toleratedFlags?: readonly string[];
  /** Files that a process which died may have left, such as its lock. They are removed before a start. */
  leftovers?: readonly string[];
}

/** The leases that a dnsmasq may hold. Any other is released. */
export interface LeasesObject extends InNamespace {
  kind: "leases";
  device: string;
  file: string;
  /** The server's own addresses, with their prefix lengths. */
  servers: readonly string[];
  /** The subnets that it serves through a relay, without an address of its own. */
  relayed?: readonly string[];
  /** The MAC for each address. */
  allowed: Readonly<Record<string, string>>;
  /** The IPv4 addresses of `allowed` that DHCP offers. Their leases are seeded before dnsmasq starts. */
  offered: readonly string[];
  /** The lease limit. dnsmasq does not start with more in its file. */
  most: number;
}
