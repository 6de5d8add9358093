// The cloud that the scenarios share: neutron-server with every service plugin, and two nodes with the same kind of agents.
//
//   n1       dvr_snat, and all five agents: central routers and SNAT are here
//   n2       dvr, and all agents but metering
//   public   flat on physnet1, 203.0.113.0/24 and 2001:db8:ffff::/64, in the address scopes `scope4` and `scope6`
//   outside  their gateway, which listens on TCP port 80
//   rack1, rack2  a physical network for each node alone, which `outside` routes too
//   web      a security group that lets in ICMP, TCP port 80 and its members
//
// Each scenario makes its own networks, routers and guests, under names and prefixes that no other uses.
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { type Place, PROVIDER } from "../../e2e/rpc/cloud.ts";
import { Site } from "../../e2e/rpc/site.ts";
import { Lab, type Machine, ROOT, waitFor } from "../../e2e/support/lab.ts";
import { type Ini, Neutron, type PythonAgent } from "../../e2e/support/neutron.ts";
import { wiring } from "./racks.ts";
import type { Difference, Release, Scenario } from "./scenario.ts";

export { OUTSIDE } from "../../e2e/rpc/cloud.ts";
export const OUTSIDE6 = "2001:db8:ffff::1";

export type Agents = "neutron" | "nucleon";

const AGENTS: Record<string, PythonAgent[]> = {
  n1: ["openvswitch", "dhcp", "l3", "metadata", "metering"],
  n2: ["openvswitch", "dhcp", "l3", "metadata"],
};

const PATIENCE_SECONDS = 120;

const DOMAIN = "cloud.test.";
const SERVER: Ini = {
  DEFAULT: {
    service_plugins: "router,metering,qos,port_forwarding,trunk,segments,conntrack_helper,ndp_proxy",
    dns_domain: DOMAIN,
  },
  ml2: { extension_drivers: "port_security,qos,dns_domain_ports" },
};
const L3_EXTENSIONS = "port_forwarding,fip_qos,gateway_ip_qos,ndp_proxy";
/** In the mode `dvr`, Neutron's `conntrack_helper` fails on every distributed router, and stops the extensions after it. */
const l3ExtensionsOf = (node: string) => (node === "n1" ? `${L3_EXTENSIONS},conntrack_helper` : L3_EXTENSIONS);

/** Later layers win, option by option. */
const merged = (layers: Ini[]): Ini => {
  const sections = Object.groupBy(layers.flatMap(Object.entries), ([section]) => section);
  return Object.fromEntries(
    Object.entries(sections).map(([name, parts]) => [name, Object.assign({}, ...parts.map(([, options]) => options))]),
  );
};

const docs = () =>
  globSync(join(ROOT, "docs/*.md"))
    .map((path) => readFileSync(path, "utf8").replace(/\s+/g, " "))
    .join();

/** The allocation pools of a /24. */
export const upperPartOf = (cidr: string) => [{ start: cidr.replace("0/24", "100"), end: cidr.replace("0/24", "200") }];

export class ParityCloud extends Site {
  private constructor(
    lab: Lab,
    neutron: Neutron,
    readonly release: Release,
    /** Whose agents the nodes start with. */
    readonly runBy: Agents,
  ) {
    super(lab, neutron);
  }

  static lab(release: Release, nodes = Object.keys(AGENTS)): Promise<Lab> {
    const enter = release === 26 ? join(import.meta.dirname, "../neutron/enter") : undefined;
    return Lab.up(wiring(nodes), { hosts: ["ctl"], enter });
  }

  static async up(lab: Lab, release: Release, runBy: Agents, scenarios: readonly Scenario[]): Promise<ParityCloud> {
    const server = merged([SERVER, ...scenarios.map(({ server = {} }) => server)]);
    const cloud = new ParityCloud(lab, await Neutron.start(lab, "ctl", server), release, runBy);
    for (const node of lab.nodes) {
      const own = scenarios.map(({ agents }) => agents?.(node.name, release) ?? {});
      const dhcp = { DEFAULT: { dns_domain: DOMAIN } };
      const l3 = { agent: { extensions: l3ExtensionsOf(node.name) } };
      await cloud.neutron.prepareNode(node, node.name === "n1" ? "dvr_snat" : "dvr", { l3, dhcp }, ...own);
    }
    for (const { prepare } of scenarios) await prepare?.(lab);
    await Promise.all(lab.nodes.map(({ name }) => cloud.startAgents(name, runBy)));
    const count = Object.values(AGENTS).flat().length;
    await waitFor(async () => (await cloud.aliveAgents()).length === count, `${count} agents`, 280);
    await cloud.addShared();
    await cloud.addFirstRouter();
    return cloud;
  }

  async startAgents(node: string, whose: Agents): Promise<void> {
    if (whose === "neutron") this.startPythonOn(node, ...AGENTS[node]);
    else await this.start(node, AGENTS[node].join().replace("openvswitch", "ovs"));
  }

  async stopAgents(node: string): Promise<void> {
    await Promise.all([this.stopPythonOn(node, ...AGENTS[node]), this.daemon[node]?.stop()]);
  }

  private async addShared(): Promise<void> {
    const { id } = this;
    const external = { "router:external": true, "provider:network_type": "flat", ...PROVIDER };
    await this.make("networks", "public", { name: "public", ...external });
    for (const [ip_version, cidr, first, last] of [
      [4, "203.0.113.0/24", "203.0.113.100", "203.0.113.250"],
      [6, "2001:db8:ffff::/64", "2001:db8:ffff::100", "2001:db8:ffff::1ff"],
    ]) {
      const [scope, pool] = [`scope${ip_version}`, `public-pool${ip_version}`];
      await this.make("address-scopes", scope, { name: scope, ip_version, shared: true });
      await this.make("subnetpools", pool, { name: pool, prefixes: [cidr], address_scope_id: id[scope] });
      await this.make("subnets", `public-v${ip_version}`, {
        network_id: id.public,
        subnetpool_id: id[pool],
        ip_version,
        cidr,
        enable_dhcp: false,
        allocation_pools: [{ start: first, end: last }],
      });
    }
    await this.on("outside").run(`ip address add ${OUTSIDE6}/64 dev eth0 nodad`);
    await this.on("outside").listen(80);
    await this.make("security-groups", "web", { name: "web" });
    await this.allow("icmp", { protocol: "icmp" });
    await this.allow("icmp6", { protocol: "ipv6-icmp", ethertype: "IPv6" });
    for (const ethertype of ["IPv4", "IPv6"]) {
      await this.allow(`http-${ethertype}`, { ethertype, protocol: "tcp", port_range_min: 80, port_range_max: 80 });
      await this.allow(`members-${ethertype}`, { ethertype, remote_group_id: id.web });
    }
  }

  /** Neutron's L3 agent can lose its `fip-` namespace when several distributed routers are its first at once. */
  private async addFirstRouter(): Promise<void> {
    await this.network("first", "10.100.0.0/24", {}, { enable_dhcp: false });
    await this.addPort("first-port", { node: "n2", network: "first", ip: "10.100.0.10" });
    await this.addRouter("first-router", ["first-v4"], { distributed: true });
    for (const node of this.lab.nodes)
      await waitFor(() => node.sh(`ip -n fip-${this.id.public} -o link | grep fpr-`), `fip- on ${node.name}`, 180);
  }

  /** Waits until `probe` gives what is expected of these agents. */
  async expect(what: string, ours: unknown, probe: () => unknown, difference?: Difference): Promise<void> {
    if (difference)
      expect(docs().includes(difference.documented), `the docs to say: ${difference.documented}`).toBe(true);
    const differs = difference && this.runBy === "neutron" && (difference.releases?.includes(this.release) ?? true);
    const expected = differs ? difference.theirs : ours;
    let isFirst = true;
    const holds = async () => {
      // Questions to neutron-server would otherwise take the CPU from the work that they wait for.
      if (!isFirst) await sleep(700);
      isFirst = false;
      expect(await probe()).toEqual(expected);
      return true;
    };
    await waitFor(holds, what, PATIENCE_SECONDS);
  }

  /** Neutron picks the addresses of DHCP and SNAT ports at random, so the pool leaves out those that guests ask for. */
  override network(name: string, cidr: string, fields: object = {}, subnetFields: object = {}): Promise<void> {
    return super.network(name, cidr, fields, { allocation_pools: upperPartOf(cidr), ...subnetFields });
  }

  async statusOf(collection: string, name: string): Promise<string> {
    return (await this.neutron.show(collection, this.id[name])).status;
  }

  /** A router with a gateway on `public`, and interfaces on these subnets. Returns its IPv4 SNAT address. */
  async addRouter(name: string, subnets: string[], fields: object = {}): Promise<string> {
    const gateway = { external_gateway_info: { network_id: this.id.public } };
    const router = await this.make("routers", name, { name, distributed: false, ...gateway, ...fields });
    for (const subnet of subnets)
      await this.neutron.api("PUT", `routers/${router.id}/add_router_interface`, { subnet_id: this.id[subnet] });
    return router.external_gateway_info?.external_fixed_ips.find(({ ip_address }) => ip_address.includes("."))
      ?.ip_address;
  }

  /** A floating IP for a port, under the name `PORT-fip`. Returns its address. */
  async addFloatingIp(port: string, fields: object = {}): Promise<string> {
    const floating = { floating_network_id: this.id.public, port_id: this.id[port], ...fields };
    return (await this.make("floatingips", `${port}-fip`, floating)).floating_ip_address;
  }

  /** A port and its guest, which has its address in a /24 and .1 as its gateway without DHCP. Waits until it is ACTIVE. */
  async addGuest(name: string, place: Place): Promise<Machine> {
    const { id, mac_address: mac } = await this.addPort(name, place);
    const addresses = { ip: `${place.ip}/24`, gateway: place.ip.replace(/\d+$/, "1") };
    const guest = await this.lab.plug(name, place.node, { portId: id, mac, ...addresses });
    await this.expect(`the status of ${name}`, "ACTIVE", () => this.statusOf("ports", name));
    return guest;
  }

  /**
   * Runs the real os-vif on a node, for a tap that is there. `port` is as the API shows it for that node, and names the bridge.
   * `settings` are os-vif's options, such as `isolate_vif=true`.
   */
  async osVif(
    action: "plug" | "unplug",
    node: string,
    tap: string,
    port: object,
    ...settings: string[]
  ): Promise<void> {
    const script = join(import.meta.dirname, "os-vif.py");
    await this.on(node).run(["/usr/bin/python3", "-B", script, action, ...settings], {
      input: JSON.stringify([tap, port]),
    });
  }

  /** Makes the guest of an existing port, and plugs it with os-vif into the bridge that its binding names. */
  async plugWithOsVif(name: string, node: string, ip: string): Promise<Machine> {
    const port = await this.neutron.show("ports", this.id[name]);
    // The lab plugs a tap into br-int, where no agent may take it for this port meanwhile.
    const addresses = { ip: `${ip}/24`, gateway: ip.replace(/\d+$/, "1") };
    const guest = await this.lab.plug(name, node, {
      portId: port.id.slice(0, 11),
      mac: port.mac_address,
      ...addresses,
    });
    const tap = `tap${port.id.slice(0, 11)}`;
    await this.on(node).run(["ovs-vsctl", "del-port", tap]);
    await this.osVif("plug", node, tap, port);
    return guest;
  }
}
