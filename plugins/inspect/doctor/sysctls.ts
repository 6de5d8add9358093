import { type CheckInput, type Finding, healthy, problemFinding } from "./finding.ts";
import { filtersOnBridges } from "./kernel.ts";

/** A sysctl of the host, with its minimum value. */
export interface SysctlMinimum {
  key: string;
  least: number;
  /** What happens below it. */
  consequence: string;
  isSerious?: boolean;
}

export const CONNTRACK_COUNT = "net/netfilter/nf_conntrack_count";
/** inotify instances that the rest of the host may use. */
const SPARE_INSTANCES = 32;

export function sysctlMinimumsOf(input: CheckInput, tracked: number): SysctlMinimum[] {
  const { node, desired } = input;
  const servers = desired.all("daemon").filter(({ argv }) => ["dnsmasq", "keepalived"].includes(argv[0])).length;
  // Size the neighbour table, which all namespaces share: each network's DHCP server and router may cache all its
  // ports.
  const neighbours = 2 * node.localNetworks.reduce((sum, { id }) => sum + node.portsOn(id).length, 0);
  const onBridges = filtersOnBridges(input) ? ["iptables", "ip6tables"] : [];
  return [
    { key: "fs/inotify/max_user_instances", least: servers + SPARE_INSTANCES, consequence: "dnsmasq will not start" },
    ...["ipv4", "ipv6"].map((family) => ({
      key: `net/${family}/neigh/default/gc_thresh3`,
      least: neighbours,
      consequence: "the ARP and neighbour caches will overflow",
    })),
    {
      key: "net/netfilter/nf_conntrack_max",
      least: Math.ceil(tracked * 1.25),
      consequence: "new connections will be dropped",
    },
    ...onBridges.map((program) => ({
      key: `net/bridge/bridge-nf-call-${program}`,
      least: 1,
      consequence: "security groups filter nothing",
      isSerious: true,
    })),
  ];
}

/** Compares the sysctls with their minimums. A key that this kernel or namespace lacks is skipped. */
export const checkSysctls = (
  minimums: readonly SysctlMinimum[],
  values: ReadonlyMap<string, string | undefined>,
): Finding[] =>
  minimums.flatMap(({ key, least, consequence, isSerious = false }) => {
    const value = values.get(key);
    const topic = { check: "sysctl", subject: key.replaceAll("/", ".") } as const;
    if (value === undefined) return [];
    if (Number(value) >= least) return [healthy(topic, value)];
    const suggested = least === 1 ? 1 : 2 ** Math.ceil(Math.log2(least) + 1);
    const cure = `sysctl -w ${topic.subject}=${suggested}, and keep it in /etc/sysctl.d.`;
    return [problemFinding(topic, isSerious, `is ${value}; below ${least}, ${consequence}`, cure)];
  });
