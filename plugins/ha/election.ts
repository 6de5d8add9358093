// Which host of an HA router is active. VRRP gives it to the highest priority, and these files adjust that.
import { join } from "node:path";
import { carriersOf, digest, type Node } from "nucleon/internal";
import { roundOf } from "./drained.ts";
import { folderOf, leavingFileOf } from "./files.ts";
import type { HaInstance } from "./instances.ts";
import { verdictFilesOf } from "./monitor.ts";

/** A file that keepalived tracks. While it holds 1, its weight is added to the priority. */
export interface TrackedFile {
  path: string;
  weight: number;
  /** keepalived's `init_file`. */
  initially?: string;
}

export interface Election {
  priority: number;
  preempts: boolean;
  files: TrackedFile[];
}

/** keepalived's weight for a file that stops the instance. */
const FAULT = 0;
const NEUTRONS_PRIORITY = 50;
/** VRRP's address owner, which is active without a wait. */
const OWNER = 255;

// Incumbency beats rank, a claim beats that, a leaving host yields to any sound one, and one without uplink to all.
// They are high, since a backup's delay falls with its priority.
const PREFERRED = 200;
const PER_RANK = -7;
const LAST_RANK = 4;
const INCUMBENT = 30;
const CLAIM = 54;
const LEAVING = -115;
const NO_UPLINK = -170;

export function electionOf(node: Node, instance: HaInstance): Election {
  const { router, port, isAlone } = instance;
  const inFolder = (name: string): string => join(folderOf(node, router), name);
  const { faults, uplinks } = verdictFilesOf(node, instance);
  const weighing = (weight: number, paths: readonly string[]): TrackedFile[] => paths.map((path) => ({ path, weight }));
  const stops = weighing(FAULT, [inFolder("drained"), ...faults]);
  // Neutron's nodes never preempt, so only a fault hands a router over.
  if (port) return { priority: NEUTRONS_PRIORITY, preempts: false, files: [...stops, ...weighing(FAULT, uplinks)] };

  const rank = Math.max(0, carriersOf(router).indexOf(node.name));
  // The preferred host claims the router once, whichever host applied first. A new name for the file renews the claim.
  const claim = `claim-${digest(`${roundOf(node.model, "reclaim")}/${router.host}`).slice(0, 8)}`;
  return {
    priority: isAlone ? OWNER : PREFERRED + PER_RANK * Math.min(rank, LAST_RANK),
    preempts: true,
    files: isAlone
      ? []
      : [
          ...stops,
          // Not a fault: if every host has lost its uplink, one must go on routing between the router's own subnets.
          ...weighing(NO_UPLINK, uplinks),
          { path: leavingFileOf(node, router), weight: LEAVING, initially: "0" },
          { path: inFolder("incumbent"), weight: INCUMBENT, initially: "0 overwrite" },
          { path: inFolder(claim), weight: CLAIM, initially: rank === 0 ? "1" : "0" },
        ],
  };
}
