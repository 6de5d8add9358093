// A guest with a trunk of 100 subports is plugged in, under `rpc listen` and under Neutron's OVS agent.
import { type Background, DATAPATH, type Machine, waitFor } from "../e2e/support/lab.ts";
import { Neutron } from "../e2e/support/neutron.ts";
import { Processes } from "./agent-costs.ts";
import { type Benchmark, milliseconds, withLab } from "./measure.ts";

const SUBPORTS = 100;
const NETWORKS = 10;
const NOT_AGENTS = ["ovsdb-server", "ovs-vswitchd"];

/** A trunk whose subports have the default security group, on networks of their own. */
async function addTrunk(neutron: Neutron, octet: number) {
  const networks: string[] = [];
  for (let index = 0; index < NETWORKS; index++) {
    const { id: network_id } = await neutron.create("networks", {});
    await neutron.create("subnets", {
      network_id,
      ip_version: 4,
      cidr: `10.${octet}.${index}.0/24`,
      enable_dhcp: false,
    });
    networks.push(network_id);
  }
  const wanted = Array.from({ length: SUBPORTS + 1 }, (_, index) => ({ network_id: networks[index % NETWORKS] }));
  const [parent, ...others] = (await neutron.api("POST", "ports", { ports: wanted })).ports;
  const sub_ports = others.map(({ id }, at) => ({ port_id: id, segmentation_type: "vlan", segmentation_id: at + 1 }));
  return { parent, trunk: await neutron.create("trunks", { port_id: parent.id, sub_ports }) };
}

/** Asks only twice a second, since the server that answers is the one being waited for. */
const patiently = (what: string, holds: () => Promise<boolean>) => waitFor(() => Bun.sleep(500).then(holds), what, 900);

async function measure(neutron: Neutron, node: Machine, octet: number, start: () => Background, ready: string) {
  const { parent, trunk } = await addTrunk(neutron, octet);
  const agent = start();
  await agent.waitForOutput(ready, 300);
  const bound = await neutron.update("ports", parent.id, {
    device_owner: "compute:nova",
    "binding:host_id": node.name,
  });
  const bridge = bound["binding:vif_details"].bridge_name;
  const processes = new Processes(node, (name) => !NOT_AGENTS.includes(name));
  await processes.becomeQuiet();

  const before = processes.cpuSeconds;
  const active = await milliseconds(async () => {
    await node.sh(`ovs-vsctl add-br ${bridge} -- set Bridge ${bridge} datapath_type=${DATAPATH} \
      -- add-port ${bridge} vm -- set Interface vm type=internal \
      external_ids:iface-id=${parent.id} external_ids:attached-mac=${parent.mac_address}`);
    await patiently(
      "the trunk",
      async () => (await neutron.show("trunks", `${trunk.id}?fields=status`)).status === "ACTIVE",
    );
  });
  const query = `ports?binding:host_id=${node.name}&status=ACTIVE&fields=id`;
  const rest = await milliseconds(async () => {
    // Listing ports is dear, so it waits until the server has little else to do.
    await new Processes(neutron.host, (name) => name.startsWith("neutron-server")).becomeQuiet();
    await patiently("the subports", async () => (await neutron.list(query)).length > SUBPORTS);
  });
  await processes.becomeQuiet();
  const cpu = processes.cpuSeconds - before;
  await agent.crash();
  return { active: active / 1000, up: (active + rest) / 1000, cpu };
}

export default (async ({ neutron: isWanted }) => {
  if (!isWanted) return [];
  const [ours, theirs] = await withLab(undefined, { nodes: ["n1", "n2"], hosts: ["ctl"] }, async (lab) => {
    const DEFAULT = { service_plugins: "router,qos,trunk", rpc_workers: 2, agent_down_time: 3600 };
    const neutron = await Neutron.start(lab, "ctl", { DEFAULT });
    const [n1, n2] = lab.nodes;
    // Neutron's agent binds all subports in one call, and leaves the trunk in BUILD for good if that times out.
    const openvswitch = { DEFAULT: { rpc_response_timeout: 600 } };
    for (const node of lab.nodes) await neutron.prepareNode(node, "legacy", { openvswitch });
    const listen = () => n1.spawn(["nucleon", "rpc", "listen", "--agents", "ovs", ...neutron.configFlags(n1, ["ovs"])]);
    const python = () => neutron.startPythonAgents(n2, ["openvswitch"])[0];
    return [
      await measure(neutron, n1, 1, listen, "converged with"),
      await measure(neutron, n2, 2, python, "Cleaning stale br-tun flows"),
    ];
  });
  const row = (work: string, figure: keyof typeof ours, ratio?: number) => ({
    work: `A trunk of ${SUBPORTS} subports: ${work}`,
    ours: ours[figure],
    unit: "s",
    baseline: { name: "Neutron's agent", value: theirs[figure] },
    target: ratio === undefined ? undefined : { ratio },
  });
  return [
    row("until it is ACTIVE", "active", 1),
    row("until its subports are, and the server is quiet", "up"),
    row("the agent's CPU time", "cpu", 0.1),
  ];
}) satisfies Benchmark;
