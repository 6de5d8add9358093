// The cloud that the tests of `rpc listen` build through Neutron's API, on the nodes n1 and n2.
//
//   red    VXLAN, routed   guests a on n1, and b on n2 with a floating IP
//   blue   VXLAN, routed   guests c on n2, and d on n1
//   green  VLAN            guests e on n1, and f on n2
import { expect } from "vitest";
import { type Background, type Lab, type Machine, waitFor } from "../support/lab.ts";
import type { Neutron } from "../support/neutron.ts";

export const OUTSIDE = "203.0.113.1";
export const SNAT = "203.0.113.10";
export const FLOATING = "203.0.113.22";

export const GUESTS = {
  a: { node: "n1", network: "red", ip: "10.0.1.21" },
  b: { node: "n2", network: "red", ip: "10.0.1.22" },
  c: { node: "n2", network: "blue", ip: "10.0.2.23" },
  d: { node: "n1", network: "blue", ip: "10.0.2.24" },
  e: { node: "n1", network: "green", ip: "10.0.3.25" },
  f: { node: "n2", network: "green", ip: "10.0.3.26" },
};

export const PROVIDER = { "provider:physical_network": "physnet1" };

export interface Place {
  node: string;
  network: string;
  ip: string;
  /** Further fields of its port. */
  fields?: object;
}

export class TestCloud {
  /** By name. */
  readonly id: Record<string, string> = {};

  constructor(
    readonly lab: Lab,
    readonly neutron: Neutron,
  ) {}

  listenCommand(node: Machine, agents: string): string[] {
    return ["rpc", "listen", "--agents", agents, ...this.neutron.configFlags(node, agents.split(","))];
  }

  async listen(node: Machine, agents: string, ...flags: string[]): Promise<Background> {
    const daemon = node.spawn(["nucleon", ...this.listenCommand(node, agents), ...flags]);
    await daemon.waitForOutput(/converged with/, 120);
    return daemon;
  }

  async make(collection: string, name: string, fields: object) {
    const resource = await this.neutron.create(collection, fields);
    this.id[name] = resource.id;
    return resource;
  }

  async network(name: string, cidr: string, fields: object = {}, subnetFields: object = {}): Promise<void> {
    await this.make("networks", name, { name, ...fields });
    await this.make("subnets", `${name}-v4`, { network_id: this.id[name], ip_version: 4, cidr, ...subnetFields });
  }

  publicNetwork(cidr: string, subnetFields: object = {}): Promise<void> {
    const fields = { "router:external": true, "provider:network_type": "flat", ...PROVIDER };
    return this.network("public", cidr, fields, { enable_dhcp: false, ...subnetFields });
  }

  /** A guest's port in the group `web`, bound to its node. */
  addPort(name: string, { node, network, ip, fields }: Place) {
    return this.make("ports", name, {
      name,
      network_id: this.id[network],
      fixed_ips: [{ ip_address: ip }],
      security_groups: [this.id.web],
      device_owner: "compute:nova",
      device_id: `vm-${name}`,
      "binding:host_id": node,
      ...fields,
    });
  }

  async guest(name: string, place: Place): Promise<Machine> {
    const port = await this.addPort(name, place);
    return this.lab.plug(name, place.node, { portId: port.id, mac: port.mac_address, mtu: 1400 });
  }

  allow(name: string, fields: object) {
    return this.make("security-group-rules", name, { security_group_id: this.id.web, direction: "ingress", ...fields });
  }

  async router(distributed: boolean): Promise<void> {
    const { id } = this;
    const external_gateway_info = { network_id: id.public, external_fixed_ips: [{ ip_address: SNAT }] };
    await this.make("routers", "router", { name: "router", distributed, external_gateway_info });
    for (const subnet of ["red-v4", "blue-v4"])
      await this.neutron.api("PUT", `routers/${id.router}/add_router_interface`, { subnet_id: id[subnet] });
    await this.make("floatingips", "fip", {
      floating_network_id: id.public,
      port_id: id.b,
      floating_ip_address: FLOATING,
    });
  }

  async removeRouter(): Promise<void> {
    const { id, neutron } = this;
    await neutron.api("DELETE", `floatingips/${id.fip}`);
    for (const subnet of ["red-v4", "blue-v4"])
      await neutron.api("PUT", `routers/${id.router}/remove_router_interface`, { subnet_id: id[subnet] });
    await neutron.api("DELETE", `routers/${id.router}`);
  }

  async build(distributed: boolean): Promise<void> {
    const { id, lab } = this;
    await this.publicNetwork("203.0.113.0/24", {
      allocation_pools: [{ start: "203.0.113.100", end: "203.0.113.250" }],
    });
    await this.network("red", "10.0.1.0/24", {}, { allocation_pools: [{ start: "10.0.1.100", end: "10.0.1.250" }] });
    await this.network("blue", "10.0.2.0/24", {}, { allocation_pools: [{ start: "10.0.2.100", end: "10.0.2.250" }] });
    await this.network("green", "10.0.3.0/24", {
      "provider:network_type": "vlan",
      "provider:segmentation_id": 103,
      ...PROVIDER,
    });
    await this.make("security-groups", "web", { name: "web" });
    await this.allow("icmp", { protocol: "icmp" });
    await this.allow("http", { protocol: "tcp", port_range_min: 80, port_range_max: 80 });
    await this.allow("members", { remote_group_id: id.web });
    for (const [name, place] of Object.entries(GUESTS)) await this.guest(name, place);
    await this.router(distributed);
    await this.make("metering/metering-labels", "label", { name: "egress" });
    await this.make("metering/metering-label-rules", "label-rule", {
      metering_label_id: id.label,
      direction: "egress",
      destination_ip_prefix: "203.0.113.0/24",
    });
    await Promise.all([lab.on("outside").listen(80), lab.on("b").listen(80), lab.on("b").listen(81)]);
  }

  async becomes(collection: string, name: string, status: string): Promise<void> {
    await waitFor(
      async () => (await this.neutron.show(collection, this.id[name])).status === status,
      `${name} to be ${status}`,
      90,
    );
  }

  async aliveAgents(): Promise<string[]> {
    const { agents } = await this.neutron.api("GET", "agents");
    return agents.flatMap((agent) => (agent.alive ? `${agent.host} ${agent.binary}` : [])).sort();
  }

  async lease(name: string, ip: string): Promise<void> {
    await this.lab.lease(name);
    expect(await this.lab.on(name).run("ip -4 -o address show eth0")).toContain(`inet ${ip}/24`);
  }

  /** Every kind of traffic that the cloud carries. */
  async check(): Promise<void> {
    const on = (name: string) => this.lab.on(name);
    const patient = { seconds: 60 };
    for (const name of Object.keys(GUESTS)) await this.becomes("ports", name, "ACTIVE");
    await Promise.all(Object.entries(GUESTS).map(([name, { ip }]) => this.lease(name, ip)));
    await this.becomes("floatingips", "fip", "ACTIVE");
    const seen = {
      "across VXLAN": on("a").ping(GUESTS.b.ip, patient),
      "across VLAN": on("e").ping(GUESTS.f.ip, patient),
      "routed, on one node": on("b").ping(GUESTS.c.ip, patient),
      "routed, on two nodes": on("a").ping(GUESTS.c.ip, patient),
      "allowed by remote group": on("d").tcp(GUESTS.b.ip, 81, patient),
      "SNAT from n1": on("a").tcp(OUTSIDE, 80, patient),
      "SNAT from n2": on("c").tcp(OUTSIDE, 80, patient),
      "floating IP, outbound": on("b").tcp(OUTSIDE, 80, patient),
      "floating IP, inbound": on("outside").tcp(FLOATING, 80, patient),
    };
    expect(
      Object.fromEntries(await Promise.all(Object.entries(seen).map(async ([what, result]) => [what, await result]))),
    ).toEqual({
      "across VXLAN": true,
      "across VLAN": true,
      "routed, on one node": true,
      "routed, on two nodes": true,
      "allowed by remote group": GUESTS.d.ip,
      "SNAT from n1": SNAT,
      "SNAT from n2": SNAT,
      "floating IP, outbound": FLOATING,
      "floating IP, inbound": OUTSIDE,
    });
    expect(await on("outside").tcp(FLOATING, 81, { seconds: 1 })).toBeUndefined();
  }
}
