// nucleon in the comparison: `apply --watch` in the vpc pipeline, which is told of a change by a rename of its file.
import { renameSync, writeFileSync } from "node:fs";
import type { Background, Machine } from "../../e2e/support/lab.ts";
import { type Addition, gatewayOf, groupOf, networkOf, type Port, ruleFields, SIDES } from "../packets/tenants.ts";
import type { Contender } from "./contender.ts";

const [FILE, DRAFT] = ["/run/cloud.json", "/run/draft.json"];

const portFields = ({ tenant, side, id, name, mac, ip }: Port) => ({
  id,
  name,
  network_id: networkOf(tenant, side),
  mac_address: mac,
  fixed_ips: [ip],
});

export class Nucleon implements Contender {
  programs: Background[] = [];
  private readonly resources: Record<string, object[]> = {};

  private constructor(private readonly node: Machine) {}

  static async start(node: Machine): Promise<Nucleon> {
    const nucleon = new Nucleon(node);
    nucleon.prepare({})();
    nucleon.startAgent();
    await nucleon.programs[0].waitForOutput('"ready"');
    return nucleon;
  }

  startAgent(): void {
    // For a profile, pass BUN_OPTIONS="--cpu-prof --cpu-prof-dir=DIR" as NUCLEON_BENCH_BUN_OPTIONS.
    const env = { BUN_OPTIONS: process.env.NUCLEON_BENCH_BUN_OPTIONS ?? "" };
    this.programs = [this.node.spawn(`nucleon apply ${FILE} --watch --json --state-dir /run/state`, { env })];
  }

  stopAgent(): Promise<unknown> {
    return this.programs[0].stop();
  }

  private add(collection: string, resource: object): void {
    this.resources[collection] ??= [];
    this.resources[collection].push(resource);
  }

  private addTenant(tenant: number): void {
    const router = `r${tenant}`;
    this.add("routers", { name: router, distributed: true });
    this.add("security_groups", { name: groupOf(tenant) });
    for (const side of SIDES) {
      const name = networkOf(tenant, side);
      this.add("networks", { name, "provider:segmentation_id": 2 * tenant + side });
      this.add("subnets", { name, network_id: name, cidr: `10.0.${side}.0/24`, enable_dhcp: false });
      this.add("ports", {
        ...portFields(gatewayOf(tenant, side)),
        device_id: router,
        device_owner: "network:router_interface_distributed",
      });
    }
  }

  prepare({ tenants = [], guests = [], rules = [] }: Addition): () => void {
    for (const tenant of tenants) this.addTenant(tenant);
    for (const guest of guests) this.add("ports", { ...portFields(guest), security_groups: [groupOf(guest.tenant)] });
    for (const rule of rules) this.add("security_group_rules", ruleFields(rule, groupOf(rule.tenant)));
    const config = {
      ovs: { datapath_type: "netdev", local_ip: "198.51.100.11" },
      agent: { pipeline: "vpc", tunnel_types: "vxlan", enable_distributed_routing: true, enable_vpc_v2: true },
    };
    writeFileSync(this.node.path(DRAFT), JSON.stringify({ config, ...this.resources }));
    return () => renameSync(this.node.path(DRAFT), this.node.path(FILE));
  }
}
