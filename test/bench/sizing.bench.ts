// What `nucleon server` and one real node cost in a large cloud, whose other hosts are simulated.
import { inBatches } from "../../plugins/rpc/sync/resource-cache.ts";
import { LabServer, set } from "../e2e/server/server.ts";
import { type Background, type Lab, waitFor } from "../e2e/support/lab.ts";
import { Broker } from "../e2e/support/neutron.ts";
import { type Benchmark, counted, type Row, sizeOf, timeOn, upTo, withLab } from "./measure.ts";
import { DummySwitch } from "./packets/dummy-switch.ts";
import { portOf } from "./packets/tenants.ts";
import { bothWays } from "./packets/traffic.ts";
import { Trial } from "./packets/trial.ts";
import {
  cloudOf,
  groupIdOf,
  HOSTS,
  LOCAL_NETWORKS,
  NETWORKS,
  networkIdOf,
  type PlacedPort,
  PORTS,
  portsOn,
  simulatedHosts,
} from "./sizing/layout.ts";
import { SimulatedAgents } from "./sizing/simulated-agents.ts";
import { cpuOf, memoryOf, untilAtRest } from "./usage.ts";

const RUNS = sizeOf("RUNS", 7);
/** How many of the hosts make a call whose cost is measured. */
const SAMPLE = Math.min(200, HOSTS - 1, NETWORKS - LOCAL_NETWORKS);

/** An import takes longer for each port, the more ports it has. */
const NETWORKS_A_FILE = 100;

/** The defaults of `report_interval` and `full_sync_interval`. */
const [REPORT_SECONDS, SYNC_SECONDS] = [30, 900];

const NODE_OPTIONS = set({
  "ovs.datapath_type": "netdev",
  "ovs.local_ip": "198.51.100.11",
  "agent.tunnel_types": "vxlan",
  "agent.l2_population": true,
});

/** The mean CPU time of each program for one of `count` like things, which `work` does. */
async function cpuEach(programs: Background[], count: number, work: () => Promise<unknown>): Promise<number[]> {
  await untilAtRest(programs);
  const before = programs.map((program) => cpuOf(program));
  await work();
  await untilAtRest(programs, 1000);
  return programs.map((program, at) => (cpuOf(program) - before[at]) / count);
}

/** Makes a further port on a network, as Nova would. */
async function addPort({ admin }: LabServer, network: number, address: number, host: string): Promise<PlacedPort> {
  const port = portOf(network, 1, address);
  const { id } = await admin.create("ports", {
    network_id: networkIdOf(network),
    mac_address: port.mac,
    fixed_ips: [{ ip_address: port.ip }],
    security_groups: [groupIdOf(network)],
    "binding:host_id": host,
  });
  return { ...port, id, host };
}

const load = (what: string, millisecondsASecond: number): Row => ({
  work: `Worked out: ${what}`,
  ours: millisecondsASecond / 10,
  unit: "% of a core",
});

async function measure(lab: Lab): Promise<Row[]> {
  const [ctl, n1] = [lab.on("ctl"), lab.on("n1")];
  const { url: transport_url } = await new Broker(lab, ctl).start();
  const server = await LabServer.on(
    lab,
    "ctl",
    ...set({ transport_url, agent_down_time: 3600, "quotas.quota_port": -1 }),
  );
  const agents = new SimulatedAgents(ctl, transport_url);

  // With no agent known yet, the import sends no messages. The ports bind as their hosts first report.
  let imported = 0;
  for (const networks of inBatches(upTo(NETWORKS), NETWORKS_A_FILE)) {
    const file = lab.file("cloud.json", JSON.stringify(cloudOf(networks)));
    imported += await timeOn(ctl, ["nucleon", "server", "import", file]);
  }
  await server.start();
  await server.daemon.waitForOutput("connected to the broker");
  await agents.report(simulatedHosts);
  const neighbours = upTo(LOCAL_NETWORKS).flatMap(portsOn);
  await agents.reportUp(neighbours.filter(({ host }) => host !== "n1"));

  const [report] = await cpuEach([server.daemon], SAMPLE, () => agents.report(simulatedHosts.slice(0, SAMPLE)));

  const dummy = await DummySwitch.on(n1);
  const guests = neighbours.filter(({ host }) => host === "n1");
  await dummy.plugAndWait(guests);
  const node = n1.spawn(["nucleon", "rpc", "listen", "--agents", "ovs", ...NODE_OPTIONS, ...set({ transport_url })]);
  const active = () => server.admin.list("ports?binding:host_id=n1&status=ACTIVE&fields=id");
  await waitFor(async () => (await active()).length === guests.length, "the node's ports to be ACTIVE", 600);
  const both = [server.daemon, node];
  await untilAtRest(both, 1000);
  const coldCpu = cpuOf(node);
  const [flows, tunnels] = [await dummy.flowCount(), await n1.sh("ovs-vsctl list-ports br-tun | grep -c ^vxlan")];

  const [serverSync, nodeSync] = await cpuEach(both, 1, () => node.signal("SIGHUP"));
  const bootsElsewhere = (firstNetwork: number) =>
    cpuEach(both, RUNS, async () => {
      for (const run of upTo(RUNS)) {
        await agents.reportUp([await addPort(server, firstNetwork + run, 200, simulatedHosts[run].name)]);
        await untilAtRest(both);
      }
    });
  const [, near] = await bootsElsewhere(0);
  const [serverBoot, far] = await bootsElsewhere(LOCAL_NETWORKS);
  const distant = upTo(SAMPLE).map((at) => portsOn(LOCAL_NETWORKS + at)[0]);
  const [status, farStatus] = await cpuEach(both, SAMPLE, async () => {
    for (const port of distant) await agents.reportUp([port]);
  });
  const spares = await Array.fromAsync(upTo(RUNS), (run) => addPort(server, run, 201, "n1"));
  await untilAtRest(both, 1000);
  const plug = await new Trial(dummy, { programs: [node] }, RUNS).repeated((run) => [
    bothWays([spares[run], guests[run]]),
    () => dummy.plug([spares[run]]),
  ]);
  const database = Number(await ctl.sh("du -cm /var/lib/nucleon/server.sqlite* | tail -1 | cut -f1"));
  const nearShare = LOCAL_NETWORKS / NETWORKS;

  return [
    {
      work: `\`server import\` of ${counted(PORTS)} ports on ${counted(HOSTS)} hosts, in parts`,
      ours: imported / 1000,
      unit: "s",
    },
    { work: "That server: memory", ours: memoryOf("Rss", server.daemon), unit: "MiB" },
    { work: "Its SQLite files", ours: database, unit: "MiB" },
    { work: "Its CPU time for an agent's report", ours: report },
    { work: "For a port that is reported up", ours: status },
    { work: "For a port that is created, and then reported up", ours: serverBoot },
    { work: "For a node's full sync", ours: serverSync },
    { work: `A node there, with ${guests.length} guests: memory`, ours: memoryOf("Rss", node), unit: "MiB" },
    { work: "In its switch", ours: flows, unit: "flows" },
    { work: "To other hosts", ours: Number(tunnels), unit: "tunnels" },
    { work: "Its CPU time for a cold start", ours: coldCpu },
    { work: "For a full sync and drift check", ours: nodeSync },
    { work: "For a guest plugged", ours: plug.cpu },
    { work: "For a new port of another host, on one of its networks", ours: near },
    { work: "For one on another network", ours: far },
    { work: "For a port of another network that is reported up", ours: farStatus },
    load("the server at rest", HOSTS * (report / REPORT_SECONDS + serverSync / SYNC_SECONDS)),
    load("the server, for one new port a second", serverBoot),
    load("a node's full syncs", nodeSync / SYNC_SECONDS),
    load("a node, for one new port a second in the cloud", nearShare * near + (1 - nearShare) * far),
    {
      work: "Worked out: the server's CPU time when every node starts at once",
      ours: (HOSTS * serverSync + PORTS * status) / 1000,
      unit: "s",
    },
  ];
}

export default (() =>
  withLab(undefined, { nodes: ["n1"], hosts: ["ctl"], datapath: "netdev" }, measure)) satisfies Benchmark;
