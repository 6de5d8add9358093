import type { Machine } from "../e2e/support/lab.ts";
import { backAfterRestart, watching } from "./daemon.ts";
import { type Benchmark, median, timeOn, upTo, withLab } from "./measure.ts";

const ROUTERS = 1000;
const indexes = upTo(ROUTERS);

/** Every router has the same two CIDRs, as tenants' routers do. All guests are on n2, which has no role. */
export const vpcRoutersCloud = () => ({
  config: {
    agent: { pipeline: "vpc", tunnel_types: "vxlan", enable_distributed_routing: true, enable_vpc_v2: true },
  },
  hosts: [
    { name: "n1", local_ip: "198.51.100.12", roles: ["dhcp", "l3"] },
    { name: "n2", local_ip: "198.51.100.11" },
  ],
  networks: indexes.flatMap((n) => [
    { name: `web${n}`, "provider:segmentation_id": 2 * n + 1 },
    { name: `db${n}`, "provider:segmentation_id": 2 * n + 2 },
  ]),
  subnets: indexes.flatMap((n) => [
    { name: `web${n}-v4`, network_id: `web${n}`, cidr: "10.0.1.0/24" },
    { name: `db${n}-v4`, network_id: `db${n}`, cidr: "10.0.2.0/24" },
  ]),
  ports: indexes.map((n) => ({ name: `vm${n}`, network_id: `web${n}`, "binding:host_id": "n2" })),
  routers: indexes.map((n) => ({ name: `r${n}`, distributed: true, interfaces: [`web${n}-v4`, `db${n}-v4`] })),
});

/** Each bridge has the flows of its first table last, in one bundle. */
const UNTIL_FILLED = `for bridge in br-int br-tun br-router; do
  while ovs-ofctl dump-aggregate $bridge table=0 | grep -qw flow_count=0; do sleep 0.05; done
done`;

async function plugGuests(node: Machine): Promise<void> {
  const links = indexes.map((n) => `link add tap${n} type veth peer name eth${n}\n`);
  await node.run("ip -batch -", { input: links.join("") });
  const plug = (n: number) => `-- add-port br-int tap${n} -- set Interface tap${n} external_ids:iface-id=vm${n}`;
  await node.run(`ovs-vsctl ${indexes.map(plug).join(" ")}`);
}

export default (() =>
  withLab(undefined, { nodes: ["n2"] }, async (lab) => {
    const node = lab.on("n2");
    await plugGuests(node);
    const path = lab.file("cloud.yaml", vpcRoutersCloud());
    const apply = ["nucleon", "apply", path, "--json"];
    const cold = await timeOn(node, apply);
    const routes = await node.run("ovs-ofctl dump-aggregate br-router table=1,ip");
    if (!routes.includes(`flow_count=${2 * ROUTERS}`)) throw new Error(`br-router lacks interfaces: ${routes}`);
    return [
      {
        work: "Cold `apply`: 1,000 `vpc` routers, each with two networks and a guest",
        ours: cold,
        target: { value: 5000 },
      },
      { work: "The same file again", ours: await median(3, () => timeOn(node, apply)) },
      {
        work: "Flows back after the switch is, on that node",
        ours: await watching(node, path, () => backAfterRestart(node, ["sh", "-c", UNTIL_FILLED])),
        target: { value: 1000 },
      },
    ];
  })) satisfies Benchmark;
