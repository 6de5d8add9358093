import { hybridPlugCommands } from "../../plugins/lab/hybrid-plug.ts";
import type { Lab } from "../e2e/support/lab.ts";
import { type Benchmark, counted, median, type Row, timeOn, upTo, withLab } from "./measure.ts";

const [LOCAL, MEMBERS, RULES, RUNS] = [200, 2000, 50, 5];

/** Every rule names the group itself, which is the worst case for a product of rules and members. */
const cloudOf = (firewall_driver: string, members: number) => ({
  config: { agent: { tunnel_types: "vxlan" }, securitygroup: { firewall_driver } },
  hosts: [
    { name: "n1", local_ip: "198.51.100.11" },
    { name: "n2", local_ip: "198.51.100.12" },
  ],
  networks: [{ name: "net" }],
  subnets: [{ network_id: "net", cidr: "10.0.0.0/16", enable_dhcp: false }],
  security_groups: [
    {
      name: "big",
      security_group_rules: upTo(RULES).map((index) => ({
        direction: "ingress",
        protocol: "tcp",
        port_range_min: 1000 + index,
        port_range_max: 1000 + index,
        remote_group_id: "big",
      })),
    },
  ],
  ports: upTo(members).map((index) => ({
    name: `vm${index}`,
    network_id: "net",
    security_groups: ["big"],
    "binding:host_id": index < LOCAL ? "n1" : "n2",
  })),
});

async function plugGuests(lab: Lab, hybrid: boolean): Promise<void> {
  const links = upTo(LOCAL).flatMap((index) => [
    `link add tap${index} type veth peer name vm${index}`,
    ...(hybrid ? hybridPlugCommands(`tap${index}`) : []),
  ]);
  await lab.on("n1").run("ip -batch -", { input: links.join("\n") });
  const ports = upTo(LOCAL).map((index) => {
    const device = `${hybrid ? "qvo" : "tap"}${index}`;
    return `-- add-port br-int ${device} -- set Interface ${device} external_ids:iface-id=vm${index}`;
  });
  await lab.on("n1").run(`ovs-vsctl ${ports.join(" ")}`);
}

const rowsFor = (driver: string): Promise<Row[]> =>
  withLab(undefined, { nodes: ["n1"] }, async (lab) => {
    const n1 = lab.on("n1");
    const apply = (members: number) =>
      timeOn(n1, ["nucleon", "apply", lab.file("cloud.yaml", cloudOf(driver, members))]);
    const add = (run: number) =>
      timeOn(n1, `nucleon port add new${run} --network net --ip 10.0.200.${run + 1} --security-group big`.split(" "));
    await plugGuests(lab, driver === "iptables_hybrid");
    await apply(MEMBERS);

    const work = `\`port add\` into a group of ${counted(MEMBERS)} with ${RULES} rules and ${LOCAL} local ports: \`${driver}\``;
    return [
      { work, ours: await median(RUNS, add), target: { value: 1000 } },
      { work: "The same by `apply FILE`", ours: await median(RUNS, (run) => apply(MEMBERS + run + 1)) },
    ];
  });

export default (async () => [
  ...(await rowsFor("openvswitch")),
  ...(await rowsFor("iptables_hybrid")),
]) satisfies Benchmark;
