// How long a migrating guest is silent under neutron-server with l2population, to a guest on a third node.
// Nova's part is played without a pause, which is the best case for agents that wait for the activation.
import { novaSteps } from "../e2e/rpc/migration.ts";
import { Site } from "../e2e/rpc/site.ts";
import { waitFor } from "../e2e/support/lab.ts";
import { Neutron } from "../e2e/support/neutron.ts";
import { Processes } from "./agent-costs.ts";
import { type Benchmark, median, sizeOf, withLab } from "./measure.ts";
import { longestSilence } from "./silence.ts";

const RUNS = sizeOf("RUNS", 3);
const GUESTS = { mover: ["n1", "10.0.1.21"], peer: ["n3", "10.0.1.22"] };

async function addGuests(site: Site): Promise<void> {
  await site.network("red", "10.0.1.0/24", {}, { enable_dhcp: false });
  await site.make("security-groups", "web", { name: "web" });
  await site.allow("icmp", { protocol: "icmp" });
  for (const [name, [node, ip]] of Object.entries(GUESTS))
    await (await site.guest(name, { node, network: "red", ip })).run(`ip address add ${ip}/24 dev eth0`);
  await waitFor(() => site.on("peer").ping(GUESTS.mover[1]), "the guests", 120);
}

const becomeQuiet = (site: Site) =>
  Promise.all(
    site.lab.nodes.map((host) => new Processes(host, (name) => /^(neutron|nucleon)/.test(name)).becomeQuiet()),
  );

/** Migrates the guest to the other of n1 and n2. The silence counts from its pause to Nova's last request. */
async function migrate(site: Site): Promise<number> {
  const { node: source, tap } = site.on("mover").info;
  const destination = source === "n1" ? "n2" : "n1";
  const steps = novaSteps(site, "mover", source, destination);
  await steps.bind();
  await site.lab.command(["migrate", "mover", "--node", destination, "--prepare"]);
  const isWired = async () => /^(?!4095)\d+/.test(await site.on(destination).run(`ovs-vsctl get Port ${tap} tag`));
  await waitFor(isWired, "the destination", 120);
  await becomeQuiet(site);
  return longestSilence([site.on("peer")], GUESTS.mover[1], 0.005, async () => {
    const moving = site.lab.command(["migrate", "mover", "--node", destination]);
    // The lab's command goes on announcing for most of a second, and Nova does not wait for that.
    await waitFor(async () => !(await site.on(source).run("ls /sys/class/net")).includes(tap), "the guest to leave");
    await steps.activate();
    await Promise.all([moving, steps.cleanUp()]);
  });
}

export default (({ neutron }) =>
  withLab(undefined, { nodes: ["n1", "n2", "n3"], hosts: ["ctl"] }, async (lab) => {
    const site = new Site(lab, await Neutron.start(lab));
    const nodes = lab.nodes.map(({ name }) => name);
    for (const node of lab.nodes) await site.neutron.prepareNode(node);
    const startOurs = () => Promise.all(nodes.map((node) => site.start(node, "ovs")));
    if (neutron) for (const node of nodes) site.startPythonOn(node, "openvswitch");
    else await startOurs();
    await waitFor(async () => (await site.aliveAgents()).length === nodes.length, "the agents", 300);
    await addGuests(site);
    // A guest's first migration rewires it within the lab, which takes time of its own.
    await migrate(site);

    const theirs = neutron ? await median(RUNS, () => migrate(site)) : undefined;
    if (neutron) {
      await Promise.all(nodes.map((node) => site.stopPythonOn(node, "openvswitch")));
      await startOurs();
    }
    return [
      {
        work: "The longest silence of a guest that migrates",
        ours: await median(RUNS, () => migrate(site)),
        ...(theirs !== undefined && { baseline: { name: "Neutron's agents", value: theirs }, target: { ratio: 1 } }),
      },
    ];
  })) satisfies Benchmark;
