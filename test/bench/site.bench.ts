import { readdirSync } from "node:fs";
import { execa } from "execa";
import { readIfPresent } from "../../src/util/files.ts";
import { BINARY } from "../e2e/support/lab.ts";
import { type Benchmark, middle, upTo, withLab } from "./measure.ts";

const NODES = 20;
const GUESTS = 40;
const RUNS = 3;

/** Two gateways, an HA router, and guests in one security group on every node. */
function cloudWith(openPort: number) {
  const hosts = upTo(NODES).map((n) => ({
    name: `n${n}`,
    local_ip: `198.51.100.${11 + n}`,
    ...(n < 2 && { roles: ["dhcp", "l3"] }),
  }));
  const rule = { direction: "ingress", protocol: "tcp", port_range_min: openPort, port_range_max: openPort };
  return {
    config: { agent: { tunnel_types: "vxlan" } },
    hosts,
    networks: [{ name: "web" }, { name: "db" }],
    subnets: ["web", "db"].map((name, n) => ({ name, network_id: name, cidr: `10.0.${n}.0/24` })),
    routers: [{ name: "edge", ha: true, interfaces: ["web", "db"] }],
    security_groups: [{ name: "default", security_group_rules: [rule] }],
    ports: upTo(GUESTS).map((n) => ({
      name: `vm${n}`,
      network_id: n < GUESTS / 2 ? "web" : "db",
      "binding:host_id": `n${n % NODES}`,
    })),
  };
}

const entriesOf = (folder: string): string[] => {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
};

/** Confirm timers are detached, so no parent counts their time. This samples it, by thread, while they live. */
function watchTimers(): () => number {
  const threads = new Map<string, number>();
  const sampling = setInterval(() => {
    for (const pid of entriesOf("/proc").filter((name) => /^\d+$/.test(name)))
      if (readIfPresent(`/proc/${pid}/cmdline`)?.includes("--when-due"))
        for (const thread of entriesOf(`/proc/${pid}/task`)) {
          const nanoseconds = Number.parseInt(readIfPresent(`/proc/${pid}/task/${thread}/schedstat`) ?? "", 10);
          if (nanoseconds > 0) threads.set(thread, nanoseconds);
        }
  }, 250);
  return () => {
    clearInterval(sampling);
    return [...threads.values()].reduce((sum, one) => sum + one, 0) / 1e6;
  };
}

/** Milliseconds of CPU, of a command and all that it started. */
async function cpuOf(argv: readonly string[]): Promise<number> {
  const timers = watchTimers();
  const { stderr } = await execa("bash", ["-c", 'TIMEFORMAT="%3U %3S"; time "$@"', "time", ...argv]);
  const [user, system] = (stderr.split("\n").at(-1) as string).split(" ").map(Number);
  return (user + system) * 1000 + timers();
}

export default (() =>
  withLab(cloudWith(1000), { static: true }, async (lab) => {
    const site = (port: number) =>
      cpuOf([BINARY, "site", "apply", lab.file("cloud.yaml", cloudWith(port)), "--lab", lab.name, "--json"]);
    const plain = async (port: number): Promise<number> => {
      // Side by side, as `site` runs them: a busy core takes longer for the same work.
      const script = 'printf "%s\\n" $3 | xargs -P0 -I PID nsenter -t PID -n -m -p -u -i "$1" apply "$2" --json';
      const pids = lab.nodes.map(({ info }) => info.pid).join(" ");
      return cpuOf(["bash", "-c", script, "plain", BINARY, lab.file("cloud.yaml", cloudWith(port)), pids]);
    };
    await site(1000);
    const [ours, baseline]: number[][] = [[], []];
    for (const run of upTo(RUNS)) {
      baseline.push(await plain(2000 + run));
      ours.push(await site(3000 + run));
    }
    return [
      {
        work: `CPU time of \`site apply\`: one changed rule on ${NODES} nodes`,
        ours: middle(ours),
        baseline: { name: `${NODES} plain applies`, value: middle(baseline) },
        target: { ratio: 1.5 },
      },
    ];
  })) satisfies Benchmark;
