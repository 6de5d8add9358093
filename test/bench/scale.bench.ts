import { renameSync } from "node:fs";
import type { Background, Lab, Machine } from "../e2e/support/lab.ts";
import { afterRestart, guestWiredIn, reaction, watching } from "./daemon.ts";
import { floor, requireDhcpServers, routersCloud } from "./floor.ts";
import { type Benchmark, median, type Row, timeOn, withLab } from "./measure.ts";

const ROUTERS = 200;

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

/** What the switch takes to accept a router's two links, their ports and a bundle on each of two bridges. */
async function bareRouter(node: Machine, run: number): Promise<number> {
  await Bun.sleep(1000);
  const [a, b] = [`bare-a${run}`, `bare-b${run}`];
  const script = [
    `printf 'link add %s up promisc on type veth peer name in-%s\\n' ${a} ${a} ${b} ${b} | ip -batch -`,
    `ovs-vsctl add-port br-int ${a} -- add-port br-int ${b}`,
    ...["br-int", "br-tun"].map(
      (bridge) => `ovs-ofctl -O OpenFlow13 --bundle add-flow ${bridge} table=200,reg0=${run},actions=drop`,
    ),
  ];
  return timeOn(node, ["sh", "-ec", script.join("\n")]);
}

async function throughWatch(lab: Lab, path: string, daemon: Background, switchAlone: Row["baseline"]): Promise<Row[]> {
  const n1 = lab.on("n1");
  const router = await median(5, (run) => {
    const draft = lab.file("draft.yaml", cloudWith(run + 1));
    return reaction(daemon, () => renameSync(draft, path));
  });
  return [
    {
      work: "`apply --watch` on that node: a router added",
      ours: router,
      baseline: switchAlone,
      target: { value: 150 },
    },
    { work: "A guest wired in", ours: await guestWiredIn(n1), target: { value: 100 } },
    {
      work: "Traffic back after the switch is",
      ours: await afterRestart(n1, "router0", "10.0.0.2"),
      target: { value: 1000 },
    },
  ];
}

export default (async () => {
  const baseline = { name: "bare commands", value: await floor(ROUTERS) };
  return withLab(undefined, {}, async (lab) => {
    const n1 = lab.on("n1");
    const path = lab.file("cloud.yaml", cloudWith(0));
    const cold = await timeOn(n1, ["nucleon", "apply", path]);
    await requireDhcpServers(n1, ROUTERS);
    const again = await median(3, () => timeOn(n1, ["nucleon", "apply", path]));
    const added = await median(5, (run) =>
      timeOn(n1, `nucleon l3 router add more${run} --interface spare${5 + run} --gateway public`.split(" ")),
    );
    const switchAlone = { name: "its ports and flows alone", value: await median(5, (run) => bareRouter(n1, run)) };
    return [
      {
        work: `Cold \`apply\`: ${ROUTERS} such routers`,
        ours: cold,
        baseline,
        target: { ratio: 1.5 },
      },
      { work: "The same again, comparing everything", ours: again, baseline, target: { ratio: 0.5 } },
      {
        work: "`l3 router add` on that node",
        ours: added,
        baseline: switchAlone,
        target: { value: 300 },
      },
      ...(await watching(n1, path, (daemon) => throughWatch(lab, path, daemon, switchAlone))),
    ];
  });
}) satisfies Benchmark;
