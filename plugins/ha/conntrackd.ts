// conntrackd copies the active host's connections straight into the standbys' kernels. So they are there before the
// first packet after a failover, which would otherwise get another SNAT port.
import { join } from "node:path";
import { addressOf, asFile, type DaemonObject, digest, type Node, type Router } from "nucleon/internal";
import type { HaInstance } from "./instances.ts";

export const SYNC_PORT = 3780;

export const conntrackdFolder = (node: Node, { id }: Router): string => join(node.context.statePath, "conntrackd", id);

export function conntrackd(node: Node, { router, owner, netns, device, cidr, vrid }: HaInstance): DaemonObject {
  const folder = conntrackdFolder(node, router);
  // These two are not in the folder: a socket's path must be short, and conntrackd's parser takes no quotes.
  const [socket, lock] = ["ctl", "lock"].map((suffix) => `/run/conntrackd-${digest(folder).slice(0, 16)}.${suffix}`);
  const content = asFile([
    "Sync {",
    // The reliable mode tracks one sender's sequence numbers, and so cannot serve three hosts.
    "  Mode NOTRACK {",
    "    DisableExternalCache yes",
    "    StartupResync yes",
    "  }",
    "  Multicast {",
    `    IPv4_address 239.255.0.${vrid}`,
    `    Group ${SYNC_PORT}`,
    `    IPv4_interface ${addressOf(cidr)}`,
    `    Interface ${device}`,
    "    SndSocketBuffer 8388608",
    "    RcvSocketBuffer 8388608",
    "    Checksum yes",
    "  }",
    "}",
    "General {",
    "  Systemd no",
    "  HashSize 8192",
    "  HashLimit 4194304",
    "  NetlinkBufferSize 2097152",
    "  NetlinkBufferSizeMaxGrowth 16777216",
    `  LockFile ${lock}`,
    "  UNIX {",
    `    Path ${socket}`,
    "  }",
    // The kernel refuses priority 0, which leaves it an ordinary process. By default it takes the highest real-time
    // priority, and a tenant's flood of connections could starve the switch.
    "  Scheduler {",
    "    Type RR",
    "    Priority 0",
    "  }",
    "}",
  ]);
  return {
    kind: "daemon",
    id: `conntrackd of ${owner}`,
    netns,
    folder,
    argv: ["conntrackd", "-d", "-C", join(folder, "conntrackd.conf")],
    files: [{ name: "conntrackd.conf", content, onChange: "restart" }],
    leftovers: [lock as string],
    oursAlone: true,
  };
}
