// An idle `rpc listen` with 200 routers. Its server is nucleon's, since neutron-server would need an hour for the changes.
import { mapLimited } from "nucleon/internal";
import { LabServer, set } from "../e2e/server/server.ts";
import { DATAPATH, waitFor } from "../e2e/support/lab.ts";
import { Broker } from "../e2e/support/neutron.ts";
import { addRouters, allServed } from "./agent-costs.ts";
import { type Benchmark, counted, median, sizeOf, withLab } from "./measure.ts";
import { cpuOf, memoryOf, untilAtRest } from "./usage.ts";

const ROUTERS = sizeOf("ROUTERS", 200);
const CHANGES = sizeOf("CHANGES", 2000);
/** One report to the server, and three checks of the canary flow. */
const IDLE_SECONDS = 30;

/** The default interval of the drift check, and of the full sync. */
const CYCLE_SECONDS = 900;

const QUOTAS = ["network", "subnet", "port", "router", "floatingip"].map((name) => [`quotas.quota_${name}`, -1]);

export default (() =>
  withLab(undefined, { nodes: ["n1"], hosts: ["ctl"] }, async (lab) => {
    const node = lab.on("n1");
    const { url: transport_url } = await new Broker(lab, lab.on("ctl")).start();
    const { admin } = await (
      await LabServer.on(lab, "ctl", ...set({ transport_url, ...Object.fromEntries(QUOTAS) }))
    ).start();
    const ports = await addRouters(admin, ROUTERS);
    const options = {
      transport_url,
      "ovs.datapath_type": DATAPATH,
      "ovs.local_ip": "198.51.100.11",
      "ovs.bridge_mappings": "physnet1:br-ex",
      "agent.tunnel_types": "vxlan",
      "agent.l2_population": true,
    };
    await node.run(`ovs-vsctl add-br br-ex -- set Bridge br-ex datapath_type=${DATAPATH}`);
    const daemon = node.spawn(["nucleon", "rpc", "listen", "--agents", "ovs,dhcp,l3", ...set(options)]);
    await daemon.waitForOutput("converged with", 1800);
    await allServed(admin, node, ROUTERS);

    const rest = async () => {
      await untilAtRest([daemon], 1500);
      // It gives memory back 30 s after its last pass.
      await Bun.sleep(35_000);
      const before = cpuOf(daemon);
      await Bun.sleep(IDLE_SECONDS * 1000);
      return {
        load: ((cpuOf(daemon) - before) / (IDLE_SECONDS * 1000)) * 100,
        memory: memoryOf("Rss", daemon) * 1.048576,
      };
    };
    const first = await rest();

    // SIGHUP asks for what the intervals do: a full sync, and a comparison of everything.
    const cycle = await median(3, async () => {
      const before = cpuOf(daemon);
      await daemon.signal("SIGHUP");
      await untilAtRest([daemon], 1500);
      return cpuOf(daemon) - before;
    });

    // Each change gives a port another DHCP option, which its dnsmasq must read.
    const rounds = CHANGES / ROUTERS;
    for (let round = 1; round <= rounds; round++) {
      const extra_dhcp_opts = [{ opt_name: "bootfile-name", opt_value: `round-${round}-image` }];
      await mapLimited(ports, 4, (id) => admin.update("ports", id, { extra_dhcp_opts }));
      const served = () => node.sh(`grep -l round-${round}-image /var/lib/neutron/dhcp/*/opts | wc -l`);
      await waitFor(async () => Number(await served()) === ROUTERS, `round ${round}`, 600);
    }
    const last = await rest();
    const between = Math.max(first.load, last.load);
    const work = `Idle \`rpc listen\`, ${ROUTERS} routers`;
    return [
      { work: `${work}: memory`, ours: first.memory, unit: "MB", target: { value: 100 } },
      { work: `${work}: CPU between full syncs`, ours: between, unit: "% of a core" },
      { work: `${work}: CPU time of a full sync and drift check`, ours: cycle },
      {
        work: `${work}: CPU with those`,
        ours: between + (cycle / (CYCLE_SECONDS * 1000)) * 100,
        unit: "% of a core",
        target: { value: 0.5 },
      },
      {
        work: `${work}: memory after ${counted(CHANGES)} changes`,
        ours: last.memory,
        unit: "MB",
        baseline: { name: "before them", value: first.memory },
        target: { ratio: 1.1 },
      },
    ];
  })) satisfies Benchmark;
