import { setTimeout as sleep } from "node:timers/promises";
import { exampleCloud, type Lab, type Machine, waitFor } from "../e2e/support/lab.ts";
import { Processes } from "./agent-costs.ts";
import { measureNeutronFailover } from "./failover-neutron.ts";
import { type Benchmark, median, type Row, sizeOf, upTo, withLab } from "./measure.ts";
import { longestSilence } from "./silence.ts";

const OUTSIDE = "203.0.113.1";
const MANY = 100;
const RUNS = sizeOf("RUNS", 3);
const BUSY_SECONDS = sizeOf("BUSY_SECONDS", 60);

/** Two gateways, and a compute node with a guest and a floating IP behind each router. */
function cloudOf(count: number) {
  const cloud = exampleCloud();
  cloud.hosts[1].roles = ["l3"];
  cloud.hosts.push({ name: "n3", local_ip: "198.51.100.13" });
  Object.assign(cloud, { networks: cloud.networks.slice(0, 1), subnets: cloud.subnets.slice(0, 1) });
  Object.assign(cloud, { ports: [], routers: [], floatingips: [] });
  for (const at of upTo(count)) {
    const name = `net${at}`;
    cloud.networks.push({ name });
    cloud.subnets.push({ name, network_id: name, cidr: "10.0.1.0/24", enable_dhcp: false });
    cloud.ports.push({ name: `vm${at}`, network_id: name, "binding:host_id": "n3" });
    cloud.floatingips.push({ floating_network_id: "public", port_id: `vm${at}` });
    cloud.routers.push({
      name: `r${at}`,
      ha: true,
      interfaces: [name],
      external_gateway_info: { network_id: "public" },
    });
  }
  return cloud;
}

const activeCount = async (node: Machine): Promise<number> =>
  (await node.nucleon("l3 router list")).routers.filter(({ ha_state }) => ha_state === "active").length;

/** Brings the routers back to their preferred hosts, and returns the host that has the most. */
async function spread(lab: Lab, count: number): Promise<Machine> {
  const gateways = ["n1", "n2"].map((name) => lab.on(name));
  await sleep(4000);
  for (const node of gateways) await node.nucleon("host reclaim");
  const counts = await waitFor(async () => {
    const [a, b] = await Promise.all(gateways.map(activeCount));
    return a + b === count && Math.abs(a - b) <= 1 && [a, b];
  }, "the routers to be spread evenly");
  await sleep(4000);
  return gateways[counts[0] >= counts[1] ? 0 : 1];
}

async function timings(lab: Lab, count: number): Promise<{ power: number; drain: number }> {
  const guests = upTo(count).map((at) => lab.on(`vm${at}`));
  const silenceOf = (fault: (host: Machine) => Promise<unknown>, repair: (host: Machine) => Promise<unknown>) =>
    median(RUNS, async () => {
      const host = await spread(lab, count);
      const silence = await longestSilence(guests, OUTSIDE, count > 1 ? 0.1 : 0.01, () => fault(host));
      await repair(host);
      return silence;
    });
  return {
    power: await silenceOf(
      (host) => host.powerOff(),
      (host) => host.powerOn().then(() => host.nucleon("apply")),
    ),
    drain: await silenceOf(
      (host) => host.nucleon("host drain"),
      (host) => host.nucleon("host undrain"),
    ),
  };
}

/** The proportional set size of all that HA runs on the host, in MB. The link monitor is a shell. */
const memoryOf = (host: Machine): number =>
  (new Processes(host, (name) => /^(keepalived|conntrackd|sh)$/.test(name)).mebibytes("Pss") * 2 ** 20) / 1e6;

/** How many routers change their state while two loops keep both cores busy. */
async function falseFailovers(lab: Lab): Promise<number> {
  await spread(lab, MANY);
  const mark = lab.file("began", "");
  const loops = upTo(2).map(() => lab.on("outside").spawn(["sh", "-c", "while :; do :; done"]));
  await sleep(BUSY_SECONDS * 1000);
  await Promise.all(loops.map((loop) => loop.stop("SIGKILL")));
  const changed = ["n1", "n2"].map((name) =>
    lab.on(name).run(`find /var/lib/neutron/ha_confs -name state -newer ${mark}`),
  );
  return new Set((await Promise.all(changed)).flatMap((paths) => paths.match(/.+/g) ?? [])).size;
}

export default (async ({ neutron }) => {
  const options = { apply: true, static: true };
  const one = await withLab(cloudOf(1), options, async (lab) => ({
    ...(await timings(lab, 1)),
    memory: memoryOf(lab.on("n1")),
  }));
  const many = await withLab(cloudOf(MANY), options, async (lab) => ({
    ...(await timings(lab, MANY)),
    memory: memoryOf(lab.on("n1")) / MANY,
    moved: await falseFailovers(lab),
  }));
  const theirs = neutron ? await measureNeutronFailover() : undefined;
  const beside = (value: number | undefined) => (value === undefined ? undefined : { name: "Neutron's agents", value });
  const rows: Row[] = [
    {
      work: "Silence after a power loss, one HA router",
      ours: one.power,
      baseline: beside(theirs?.milliseconds),
      target: { value: 1500 },
    },
    { work: `The same, with ${MANY}`, ours: many.power, target: { value: 3000 } },
    { work: "Silence in a drain, one HA router", ours: one.drain, target: { value: 300 } },
    { work: `The same, with ${MANY}`, ours: many.drain, target: { value: 300 } },
    {
      work: "Memory on a host, one HA router",
      ours: one.memory,
      baseline: beside(theirs?.megabytes),
      unit: "MB",
      target: { value: 10 },
    },
    { work: `The same, for each of ${MANY}`, ours: many.memory, unit: "MB", target: { value: 10 } },
    {
      work: `Of ${MANY} routers, those that fail over in ${BUSY_SECONDS} s with both cores busy`,
      ours: many.moved,
      unit: "routers",
      target: { value: 0 },
    },
  ];
  return rows;
}) satisfies Benchmark;
