// `rpc listen` beside Neutron's OVS, DHCP and L3 agents. Each gets a new node and a new neutron-server with the same cloud.
import { pythonTime } from "../../plugins/rpc/index.ts";
import { type Background, DATAPATH, type Machine, waitFor } from "../e2e/support/lab.ts";
import { Neutron } from "../e2e/support/neutron.ts";
import { addRouters, allServed, Processes } from "./agent-costs.ts";
import { type Benchmark, milliseconds, withLab } from "./measure.ts";

const ROUTERS = 20;
const NOT_AGENTS = ["ovsdb-server", "ovs-vswitchd", "dnsmasq", "haproxy"];

interface Implementation {
  start(neutron: Neutron, node: Machine): Background[];
  /** Whether their logs say that they have gone over the whole node. */
  isDone(logs: string): boolean;
}

const NUCLEON: Implementation = {
  start: (neutron, node) => [
    node.spawn([
      "nucleon",
      "rpc",
      "listen",
      "--agents",
      "ovs,dhcp,l3",
      ...neutron.configFlags(node, ["ovs", "dhcp", "l3"]),
    ]),
  ],
  isDone: (logs) => logs.includes("converged with"),
};

const PYTHON: Implementation = {
  start: (neutron, node) => neutron.startPythonAgents(node, ["openvswitch", "dhcp", "l3"]),
  isDone: (logs) =>
    logs.includes("Cleaning stale br-int flows") &&
    logs.includes("Synchronizing state complete") &&
    new Set(logs.match(/Finished a router update for [\w-]+/g)).size >= ROUTERS,
};

/**
 * Registers the node first, as after a reinstall: Neutron's agents race their own first report, and may then get no
 * work.
 */
async function registerNode(neutron: Neutron, node: Machine): Promise<void> {
  const switching = { bridge_mappings: { physnet1: "br-ex" }, tunnel_types: ["vxlan"], datapath_type: DATAPATH };
  for (const [agent_type, name, topic, configurations] of [
    ["Open vSwitch agent", "openvswitch", "N/A", switching],
    ["DHCP agent", "dhcp", "dhcp_agent", {}],
    ["L3 agent", "l3", "l3_agent", { agent_mode: "legacy" }],
  ]) {
    const agent_state = { agent_type, binary: `neutron-${name}-agent`, topic, host: node.name, configurations };
    const report = JSON.stringify({ agent_state: { agent_state }, time: pythonTime("T") });
    await node.nucleon(["rpc", "call", "q-reports-plugin", "report_state", report, ...neutron.configFlags(node, [])]);
  }
}

const measure = ({ start, isDone }: Implementation) =>
  withLab(undefined, { nodes: ["n1"], hosts: ["ctl"] }, async (lab) => {
    const node = lab.on("n1");
    const neutron = await Neutron.start(lab, "ctl", { DEFAULT: { rpc_workers: 2, agent_down_time: 3600 } });
    await neutron.prepareNode(node);
    await addRouters(neutron, ROUTERS);
    await registerNode(neutron, node);
    const agents = new Processes(node, (name) => !NOT_AGENTS.includes(name));
    const controller = new Processes(neutron.host, (name) => /^(neutron-server|mariadbd|beam)/.test(name));

    const before = controller.cpuSeconds;
    let running: Background[] = [];
    const cold = await milliseconds(() => {
      running = start(neutron, node);
      return allServed(neutron, node, ROUTERS);
    });
    const server = controller.cpuSeconds - before;
    await agents.becomeQuiet();
    const [memory, cpu] = [agents.mebibytes("Pss"), agents.cpuSeconds];

    await Promise.all(running.map((agent) => agent.crash()));
    await controller.becomeQuiet();
    const restart = await milliseconds(() => {
      running = start(neutron, node);
      return waitFor(() => isDone(running.map(({ stdout, stderr }) => stdout + stderr).join()), "the restart", 1800);
    });
    return { memory, cpu, server, cold: cold / 1000, restart: restart / 1000 };
  });

export default (async ({ neutron }) => {
  if (!neutron) return [];
  const [ours, theirs] = [await measure(NUCLEON), await measure(PYTHON)];
  const row = (work: string, figure: keyof typeof ours, unit: string, ratio?: number) => ({
    work: `\`rpc listen\`, ${ROUTERS} routers: ${work}`,
    ours: ours[figure],
    unit,
    baseline: { name: "Neutron's agents", value: theirs[figure] },
    target: ratio === undefined ? undefined : { ratio },
  });
  return [
    row("memory", "memory", "MiB", 0.1),
    row("CPU time of a cold start", "cpu", "s", 1 / 30),
    row("restart", "restart", "s", 1 / 15),
    row("cold start", "cold", "s"),
    {
      ...row("cold start, beside the server", "cold", "s", 1.2),
      baseline: { name: "its CPU time", value: ours.server },
    },
  ];
}) satisfies Benchmark;
