import { ailing, type Finding, healthy, type Patient } from "./finding.ts";
import { filtersOnBridges } from "./kernel.ts";

/** A setting of the host, with the least value that will do. */
export interface Floor {
  key: string;
  least: number;
  /** What happens below it. */
  harm: string;
  isSerious?: boolean;
}

export const TRACKED = "net/netfilter/nf_conntrack_count";
/** inotify instances that the rest of the host may use. */
const SPARE_INSTANCES = 32;

export function floorsOf(patient: Patient, tracked: number): Floor[] {
  const { node, desired } = patient;
  const servers = desired.all("daemon").filter(({ argv }) => argv[0] === "dnsmasq").length;
  // All namespaces share one neighbour table, and each network's DHCP server and router may learn all its ports.
  const neighbours = 2 * node.localNetworks.reduce((sum, { id }) => sum + node.portsOn(id).length, 0);
  const onBridges = filtersOnBridges(patient) ? ["iptables", "ip6tables"] : [];
  return [
    { key: "fs/inotify/max_user_instances", least: servers + SPARE_INSTANCES, harm: "dnsmasq will not start" },
    ...["ipv4", "ipv6"].map((family) => ({
      key: `net/${family}/neigh/default/gc_thresh3`,
      least: neighbours,
      harm: "routers will forget their guests",
    })),
    {
      key: "net/netfilter/nf_conntrack_max",
      least: Math.ceil(tracked * 1.25),
      harm: "new connections will be dropped",
    },
    ...onBridges.map((program) => ({
      key: `net/bridge/bridge-nf-call-${program}`,
      least: 1,
      harm: "security groups filter nothing",
      isSerious: true,
    })),
  ];
}

/** A key that this kernel or namespace lacks has nothing to judge. */
export const checkSysctls = (floors: readonly Floor[], values: ReadonlyMap<string, string | undefined>): Finding[] =>
  floors.flatMap(({ key, least, harm, isSerious = false }) => {
    const value = values.get(key);
    const topic = { check: "sysctl", subject: key.replaceAll("/", ".") } as const;
    if (value === undefined) return [];
    if (Number(value) >= least) return [healthy(topic, value)];
    const ample = least === 1 ? 1 : 2 ** Math.ceil(Math.log2(least) + 1);
    const cure = `sysctl -w ${topic.subject}=${ample}, and keep it in /etc/sysctl.d.`;
    return [ailing(topic, isSerious, `is ${value}; below ${least}, ${harm}`, cure)];
  });
