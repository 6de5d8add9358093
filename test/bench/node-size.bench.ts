// Whether a change costs more on a large node, in the standard pipeline under `nucleon server`.
// One node grows from few routers to many, and at each size runs `rpc listen` and then `server --with-agents`.
import { deriveId } from "nucleon/internal";
import { LabServer, set } from "../e2e/server/server.ts";
import { type Background, type Lab, waitFor } from "../e2e/support/lab.ts";
import { Broker } from "../e2e/support/neutron.ts";
import { type Benchmark, counted, type Row, sizeOf, upTo, withLab } from "./measure.ts";
import { DummySwitch } from "./packets/dummy-switch.ts";
import { groupOf, networkOf, type Port, portOf, ruleFields, ruleFor, rulesOf } from "./packets/tenants.ts";
import { bothWays } from "./packets/traffic.ts";
import { type Cost, Trial } from "./packets/trial.ts";
import { untilAtRest } from "./usage.ts";

const MANY = sizeOf("MANY_ROUTERS", 2000);
const FEW = Math.ceil(MANY / 10);
const ADDRESSES = sizeOf("ADDRESSES", 10_000);
const RUNS = sizeOf("RUNS", 7);

const MODES = ["rpc listen", "server --with-agents"] as const;
type Mode = (typeof MODES)[number];

const NODE_OPTIONS = set({
  "ovs.datapath_type": "netdev",
  "ovs.local_ip": "198.51.100.11",
  "agent.tunnel_types": "vxlan",
  enable_metadata_proxy: false,
});

const groupIdOf = (tenant: number): string => deriveId(groupOf(tenant));
const guestOf = (tenant: number): Port => portOf(tenant, 1, 10);
const projectOf = (tenant: number) => ({ project_id: `project${tenant}` });

const portFields = ({ tenant, id, mac, ip }: Port) => ({
  ...projectOf(tenant),
  id,
  network_id: networkOf(tenant, 1),
  mac_address: mac,
  fixed_ips: [ip],
  security_groups: [groupIdOf(tenant)],
  "binding:host_id": "n1",
});

/** Each tenant is a project with a router, one network without DHCP, a guest and a security group. */
function cloudOf(tenants: readonly number[], spareGuests: readonly Port[]) {
  const each = (fields: (tenant: number, network: string) => object) =>
    tenants.map((tenant) => ({ ...projectOf(tenant), ...fields(tenant, networkOf(tenant, 1)) }));
  return {
    config: { agent: { tunnel_types: "vxlan" } },
    hosts: [{ name: "n1", local_ip: "198.51.100.11", roles: ["l3"] }],
    networks: each((tenant, name) => ({ name, "provider:segmentation_id": tenant + 1 })),
    subnets: each((_, name) => ({ name, network_id: name, cidr: "10.0.1.0/24", enable_dhcp: false })),
    routers: each((tenant, subnet) => ({ name: `r${tenant}`, interfaces: [subnet] })),
    security_groups: each((tenant) => ({ id: groupIdOf(tenant), name: groupOf(tenant) })),
    security_group_rules: tenants
      .flatMap(rulesOf)
      .map((rule) => ({ ...projectOf(rule.tenant), ...ruleFields(rule, groupIdOf(rule.tenant)) })),
    ports: [...tenants.map(guestOf), ...spareGuests].map(portFields),
  };
}

/** The node, which also has the server and the broker. */
class ServedNode {
  /** The daemon that has the agents. */
  programs: Background[] = [];
  private routers = 0;
  /** Five series of plugs have a guest of their own in each of the first tenants. */
  private readonly spares = upTo(5).map((series) => upTo(RUNS).map((tenant) => portOf(tenant, 1, 20 + series)));
  private nextUdpPort = 8000;

  constructor(
    private readonly lab: Lab,
    private readonly dummy: DummySwitch,
    private readonly server: LabServer,
    private readonly broker: string[],
  ) {}

  async growTo(count: number): Promise<void> {
    const tenants = upTo(count).slice(this.routers);
    const cloud = cloudOf(tenants, this.routers === 0 ? this.spares.flat() : []);
    await this.server.host.nucleon(["server", "import", this.lab.file("cloud.json", JSON.stringify(cloud))]);
    await this.dummy.plugAndWait(tenants.map(guestOf));
    this.routers = count;
  }

  /** Runs the agents, from when the server has every router's and guest's port as ACTIVE. */
  async running<T>(mode: Mode, use: () => Promise<T>): Promise<T> {
    const { server } = this;
    const agents = ["--agents", "ovs,l3", ...NODE_OPTIONS];
    if (mode === "rpc listen") {
      await server.start(...this.broker);
      this.programs = [server.host.spawn(["nucleon", "rpc", "listen", ...agents, ...this.broker])];
    } else this.programs = [(await server.start("--with-agents", ...agents)).daemon];
    await this.programs[0].waitForOutput("converged with", 1800);
    const isServed = async () => {
      await untilAtRest([...this.programs, server.daemon], 1500);
      return (await server.admin.list("ports?status=ACTIVE&fields=id")).length >= 2 * this.routers;
    };
    await waitFor(isServed, "every port to be ACTIVE", 600);
    const result = await use();
    await this.programs[0].stop();
    await server.stop();
    return result;
  }

  /** Plugs a guest into each of the first tenants, and then lets those guests reach another UDP port. */
  async changes(): Promise<Record<"plug" | "rule", Cost>> {
    const trial = new Trial(this.dummy, this, RUNS);
    const guests = this.spares.pop() as Port[];
    const pairOf = (tenant: number): Port[] => [guests[tenant], guestOf(tenant)];
    const plug = await trial.repeated((tenant) => [bothWays(pairOf(tenant)), () => this.dummy.plug([guests[tenant]])]);
    const port = this.nextUdpPort++;
    const rule = await trial.repeated((tenant) => [
      bothWays(pairOf(tenant), port),
      () => this.addRule(tenant, ruleFields(ruleFor(tenant, port), groupIdOf(tenant))),
    ]);
    return { plug, rule };
  }

  private addRule(tenant: number, fields: object) {
    return this.server.admin.create("security-group-rules", { ...projectOf(tenant), ...fields });
  }

  /** As `changes`, while the last tenant admits a large address group. No two of its addresses make a prefix. */
  async changesBesideGroup(): ReturnType<ServedNode["changes"]> {
    const { admin } = this.server;
    const tenant = this.routers - 1;
    const addresses = upTo(ADDRESSES).map((n) => `172.16.${n >> 7}.${(n & 127) * 2}/32`);
    const group = await admin.create("address-groups", { ...projectOf(tenant), addresses });
    const flows = await this.dummy.flowCount();
    const untilFlows = async (isEnough: (added: number) => boolean): Promise<void> => {
      await waitFor(async () => isEnough((await this.dummy.flowCount()) - flows), "the group's flows to follow");
      await untilAtRest(this.programs, 1500);
    };
    const fields = { security_group_id: groupIdOf(tenant), direction: "ingress", remote_address_group_id: group.id };
    const rule = await this.addRule(tenant, fields);
    await untilFlows((added) => added >= ADDRESSES);
    const costs = await this.changes();
    await admin.api("DELETE", `security-group-rules/${rule.id}`);
    await untilFlows((added) => added < ADDRESSES);
    return costs;
  }
}

export default (() =>
  withLab(undefined, { datapath: "netdev" }, async (lab) => {
    const n1 = lab.on("n1");
    const { url: transport_url } = await new Broker(lab, n1).start();
    const server = await LabServer.on(lab, "n1", ...set({ agent_down_time: 3600 }));
    const node = new ServedNode(lab, await DummySwitch.on(n1), server, set({ transport_url }));
    const changesUnder = (mode: Mode) => node.running(mode, () => node.changes());

    await node.growTo(FEW);
    const [usual, crowded] = await node.running(MODES[0], async () => [
      await node.changes(),
      await node.changesBesideGroup(),
    ]);
    const few = [usual, await changesUnder(MODES[1])];
    await node.growTo(MANY);
    const many = [await changesUnder(MODES[0]), await changesUnder(MODES[1])];

    const changes = [
      ["plug", "a guest plugged"],
      ["rule", "a rule added"],
    ] as const;
    const row = (work: string, ours: number, name: string, value: number): Row => ({
      work,
      ours,
      baseline: { name, value },
      target: { ratio: 2 },
    });
    return [
      ...MODES.flatMap((mode, at) =>
        changes.map(([change, what]) =>
          row(
            `\`${mode}\`, ${counted(MANY)} routers: CPU time of ${what}`,
            many[at][change].cpu,
            `with ${FEW}`,
            few[at][change].cpu,
          ),
        ),
      ),
      ...changes.map(([change, what]) =>
        row(
          `Beside another project's ${counted(ADDRESSES)} addresses: ${what}`,
          crowded[change].time,
          "without",
          usual[change].time,
        ),
      ),
    ];
  })) satisfies Benchmark;
