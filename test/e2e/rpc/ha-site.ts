// Two HA routers under Neutron's server, one central and one distributed, on the gateways n1 and n2.
//
// Their guests are on n3, which has no external access, so every floating IP is on the active gateway.
import { expect } from "vitest";
import { type Lab, waitFor } from "../support/lab.ts";
import { Neutron } from "../support/neutron.ts";
import { OUTSIDE } from "./cloud.ts";
import { Site } from "./site.ts";

/** Each has a guest `NAME-snat` at .21, to which a port is forwarded, and `NAME-fip` at .22. */
export const ROUTERS = {
  // So wide a network's ports are asked for by host.
  central: { prefix: "10.8.0", length: 16, snat: "203.0.113.11", fip: "203.0.113.21", forwarded: "203.0.113.31" },
  dvr: { prefix: "10.9.0", length: 24, snat: "203.0.113.12", fip: "203.0.113.22", forwarded: "203.0.113.32" },
};
type RouterName = keyof typeof ROUTERS;
export const NAMES = Object.keys(ROUTERS) as RouterName[];

export const STREAMS = {
  "central floating IP": { from: "outside", to: ROUTERS.central.fip },
  "dvr floating IP": { from: "outside", to: ROUTERS.dvr.fip },
  "central SNAT": { from: "central-snat", to: OUTSIDE },
  "dvr SNAT": { from: "dvr-snat", to: OUTSIDE },
};
export type Stream = keyof typeof STREAMS;

const PATIENT = { seconds: 90 };

export class HaSite extends Site {
  static async up(lab: Lab): Promise<HaSite> {
    const DEFAULT = { service_plugins: "router,metering,qos,port_forwarding" };
    const site = new HaSite(lab, await Neutron.start(lab, "ctl", { DEFAULT }));
    // Neutron's agent would give a floating IP's connection another port, if the guest spoke first after a failover.
    const l3 = { agent: { use_random_fully: false } };
    for (const node of lab.nodes)
      await site.neutron.prepareNode(node, node.name === "n3" ? "dvr_no_external" : "dvr_snat", { l3 });
    return site;
  }

  private async addRouter(name: RouterName): Promise<void> {
    const { id, neutron } = this;
    const { prefix, length, snat, fip } = ROUTERS[name];
    const allocation_pools = [{ start: `${prefix}.100`, end: `${prefix}.200` }];
    await this.network(`${name}-net`, `${prefix}.0/${length}`, {}, { enable_dhcp: false, allocation_pools });
    const external_gateway_info = { network_id: id.public, external_fixed_ips: [{ ip_address: snat }] };
    await this.make("routers", name, { name, ha: true, distributed: name === "dvr", external_gateway_info });
    await neutron.api("PUT", `routers/${id[name]}/add_router_interface`, { subnet_id: id[`${name}-net-v4`] });
    for (const [role, ip] of Object.entries({ snat: `${prefix}.21`, fip: `${prefix}.22` })) {
      const guest = await this.guest(`${name}-${role}`, { node: "n3", network: `${name}-net`, ip });
      await guest.sh(`ip address add ${ip}/${length} dev eth0; ip route add default via ${prefix}.1`);
      await guest.listen(80);
    }
    const floating = { floating_network_id: id.public, floating_ip_address: fip, port_id: id[`${name}-fip`] };
    await this.make("floatingips", `${name}-floating`, floating);
  }

  /** Neutron's agent can lose a forwarding's address on an HA router, so these are for nucleon's nodes. */
  async addForwardings(): Promise<void> {
    for (const name of NAMES) {
      const { prefix, forwarded } = ROUTERS[name];
      const floating = { floating_network_id: this.id.public, floating_ip_address: forwarded };
      const { id } = await this.make("floatingips", `${name}-forwarding`, floating);
      const target = { internal_port_id: this.id[`${name}-snat`], internal_ip_address: `${prefix}.21` };
      const port_forwarding = { protocol: "tcp", external_port: 8080, internal_port: 80, ...target };
      await this.neutron.api("POST", `floatingips/${id}/port_forwardings`, { port_forwarding });
    }
  }

  async expectForwarding(): Promise<void> {
    for (const name of NAMES)
      expect(await this.on("outside").tcp(ROUTERS[name].forwarded, 8080, PATIENT)).toBe(OUTSIDE);
  }

  async addRouters(): Promise<void> {
    await this.publicNetwork("203.0.113.0/24", {
      allocation_pools: [{ start: "203.0.113.100", end: "203.0.113.250" }],
    });
    await this.make("security-groups", "web", { name: "web" });
    await this.allow("http", { protocol: "tcp", port_range_min: 80, port_range_max: 80 });
    for (const name of NAMES) await this.addRouter(name);
    await this.on("outside").listen(80);
  }

  netnsOf(name: RouterName): string {
    return `${name === "dvr" ? "snat" : "qrouter"}-${this.id[name]}`;
  }

  /** New connections pass both routers, by SNAT and by floating IP. */
  async expectRouting(): Promise<void> {
    const outside = this.on("outside");
    const seenBy = async (name: RouterName) => [
      await this.on(`${name}-snat`).tcp(OUTSIDE, 80, PATIENT),
      await this.on(`${name}-fip`).tcp(OUTSIDE, 80, PATIENT),
      await outside.tcp(ROUTERS[name].fip, 80, PATIENT),
    ];
    expect(await Promise.all(NAMES.map(seenBy))).toEqual(
      NAMES.map((name) => [ROUTERS[name].snat, ROUTERS[name].fip, OUTSIDE]),
    );
  }

  /** The routers whose gateway address this node holds. */
  async activeOn(node: string): Promise<RouterName[]> {
    const held = await Promise.all(NAMES.map((name) => this.on(node).run(`ip -n ${this.netnsOf(name)} -o address`)));
    return NAMES.filter((name, at) => held[at].includes(` ${ROUTERS[name].snat}/`));
  }

  /** Waits until the server's agent list has these states for both routers. */
  async serverShows(states: Record<string, "active" | "standby">): Promise<void> {
    const statesOf = async (name: RouterName) => {
      const { agents } = await this.neutron.api("GET", `routers/${this.id[name]}/l3-agents`);
      return Object.fromEntries(agents.map(({ host, ha_state }) => [host, ha_state]));
    };
    const all = () => Promise.all(NAMES.map(statesOf));
    await expect.poll(all, { timeout: 120_000, interval: 500 }).toMatchObject([states, states]);
  }

  /** Waits until the routers' ports are bound to the node, and are up. */
  async portsFollow(node: string): Promise<void> {
    const owners = ["router_gateway", "ha_router_replicated_interface", "router_centralized_snat"];
    const query = `ports?${owners.map((owner) => `device_owner=network:${owner}`).join("&")}`;
    const places = async () =>
      (await this.neutron.list(query)).map((port) => `${port["binding:host_id"]} ${port.status}`);
    await expect.poll(places, { timeout: 120_000, interval: 500 }).toEqual(Array(4).fill(`${node} ACTIVE`));
  }

  /** The main process of each router's keepalived, once both run. */
  keepalivedOn(node: string): Promise<string[]> {
    const pidOf = (name: RouterName) => this.on(node).run(["pgrep", "-of", `^keepalived .*${this.id[name]}`]);
    return waitFor(() => Promise.all(NAMES.map(pidOf)), `keepalived on ${node}`, 120);
  }

  /** Does `work`, during which the node must never take a gateway address. */
  async standingBy(node: string, work: () => Promise<unknown>): Promise<void> {
    const monitors = NAMES.map((name) => this.on(node).spawn(`ip -n ${this.netnsOf(name)} -4 monitor address`));
    expect(await this.activeOn(node)).toEqual([]);
    await work().finally(() => Promise.all(monitors.map((monitor) => monitor.stop())));
    expect(monitors.map(({ stdout }) => stdout).join()).not.toContain("203.0.113.");
  }

  /** Does `work`, across which these TCP connections stay open. */
  async keepingStreams(names: readonly Stream[], work: () => Promise<unknown>): Promise<void> {
    const streams = await Promise.all(names.map((name) => this.on(STREAMS[name].from).stream(STREAMS[name].to, 80)));
    const silencers = streams.map((stream) => stream.keepTalking());
    try {
      await work();
      const open = await Promise.all(streams.map((stream) => stream.echoes(60)));
      expect(names.filter((_, at) => !open[at])).toEqual([]);
    } finally {
      for (const silence of silencers) silence();
      await Promise.all(streams.map((stream) => stream.close()));
    }
  }

  /** Sets the node's HA ports down or up, which Neutron's keepalived takes as a fault. */
  async setVrrpLinks(node: string, state: "down" | "up"): Promise<void> {
    for (const name of NAMES)
      await this.on(node).sh(`ip link set "$(ls /sys/class/net | grep ^ha-)" ${state}`, { netns: this.netnsOf(name) });
  }

  async becomesActive(node: string): Promise<void> {
    await expect.poll(() => this.activeOn(node), { timeout: 90_000, interval: 300 }).toEqual(NAMES);
  }
}
