import { renameSync } from "node:fs";
import type { Background, Lab } from "../e2e/support/lab.ts";
import { floor, requireDhcpServers, routersCloud } from "./floor.ts";
import { type Benchmark, median, milliseconds, type Row, timeOn, withLab } from "./measure.ts";

const ROUTERS = 200;

/** From the start of `act` until the daemon says that it has converged. */
const reaction = (daemon: Background, act: () => unknown): Promise<number> => {
  const passes = () => daemon.stdout.split('"event":"converged"').length;
  const before = passes();
  return milliseconds(async () => {
    await act();
    while (passes() === before && daemon.running) await Bun.sleep(2);
    if (!daemon.running) throw new Error(`the daemon ended: ${daemon.stdout}${daemon.stderr}`);
  });
};

/** The cloud with spare networks, `added` of which have a router. */
function cloudWith(added: number) {
  const cloud = routersCloud(ROUTERS);
  for (let i = 0; i < 10; i++) {
    cloud.networks.push({ name: `spare${i}` });
    cloud.subnets.push({ name: `spare${i}`, network_id: `spare${i}`, cidr: `10.200.${i}.0/24`, enable_dhcp: false });
    const external_gateway_info = { network_id: "public", external_fixed_ips: [{ ip_address: `100.64.200.${i + 1}` }] };
    if (i < added) cloud.routers.push({ name: `spare${i}`, interfaces: [`spare${i}`], external_gateway_info });
  }
  return cloud;
}

async function throughWatch(lab: Lab, path: string): Promise<Row[]> {
  const n1 = lab.on("n1");
  const daemon = n1.spawn(["nucleon", "apply", path, "--watch", "--json"]);
  await daemon.waitForOutput('"ready"');
  const rested = (measure: (run: number) => Promise<number>) =>
    median(5, (run) => Bun.sleep(1000).then(() => measure(run)));
  const router = await rested((run) => {
    const draft = lab.file("draft.yaml", cloudWith(run + 1));
    return reaction(daemon, () => renameSync(draft, path));
  });
  const guest = await rested(async (run) => {
    await n1.sh(`ip link add vm${run} up type veth peer name in${run}; sleep 1`);
    return reaction(daemon, () =>
      n1.run(`ovs-vsctl --no-wait add-port br-int vm${run} -- set Interface vm${run} external_ids:iface-id=vm${run}`),
    );
  });
  await daemon.stop();
  return [
    { work: "One router added through apply --watch on that node", ours: router, target: { value: 150 } },
    { work: "A guest wired in by apply --watch on that node", ours: guest },
  ];
}

export default (async () => {
  const yardstick = { name: "bare commands", value: await floor(ROUTERS) };
  return withLab(undefined, {}, async (lab) => {
    const n1 = lab.on("n1");
    const path = lab.file("cloud.yaml", cloudWith(0));
    const cold = await timeOn(n1, ["nucleon", "apply", path]);
    await requireDhcpServers(n1, ROUTERS);
    const again = await median(3, () => timeOn(n1, ["nucleon", "apply", path]));
    const added = await median(5, (run) =>
      timeOn(n1, `nucleon l3 router add more${run} --interface spare${5 + run} --gateway public`.split(" ")),
    );
    const switchAlone = await median(5, async (run) => {
      await n1.run(`ip link add bare${run} up type veth peer name in-bare${run}`);
      return timeOn(n1, ["ovs-vsctl", "add-port", "br-int", `bare${run}`]);
    });
    return [
      {
        work: `Cold apply: ${ROUTERS} routers with DHCP, gateway and floating IP`,
        ours: cold,
        yardstick,
        target: { ratio: 1.5 },
      },
      { work: "The same apply again, comparing everything", ours: again, yardstick, target: { ratio: 0.5 } },
      {
        work: "l3 router add on that node",
        ours: added,
        yardstick: { name: "ovs-vsctl add-port", value: switchAlone },
        target: { value: 300 },
      },
      ...(await throughWatch(lab, path)),
    ];
  });
}) satisfies Benchmark;
