// Port forwarding under Neutron's server.
import { expect, test } from "vitest";
import { type Background, waitFor } from "../support/lab.ts";
import { GUESTS, OUTSIDE } from "./cloud.ts";
import type { Site } from "./site.ts";

const SLOW = { timeout: 600_000 };
const PATIENT = { seconds: 60 };
const ADDRESS = "203.0.113.30";

type Vm = keyof typeof GUESTS;

/** A floating IP without a port. The VMs a on n1 and c on n2 answer on TCP port 80. */
class ForwardingIp {
  private readonly forwardings = new Set<string>();

  private constructor(
    private readonly site: Site,
    private readonly listeners: Background[],
  ) {}

  static async create(site: Site): Promise<ForwardingIp> {
    await site.make("floatingips", "forwarded", { floating_network_id: site.id.public, floating_ip_address: ADDRESS });
    return new ForwardingIp(site, await Promise.all(["a", "c"].map((vm) => site.on(vm).listen(80))));
  }

  private get path(): string {
    return `floatingips/${this.site.id.forwarded}/port_forwardings`;
  }

  async add(vm: Vm, fields: object): Promise<string> {
    const target = { internal_port_id: this.site.id[vm], internal_ip_address: GUESTS[vm].ip };
    const { id } = await this.site.neutron.create(this.path, { protocol: "tcp", ...target, ...fields });
    this.forwardings.add(id);
    return id;
  }

  update(id: string, fields: object): Promise<unknown> {
    return this.site.neutron.update(this.path, id, fields);
  }

  async remove(id: string): Promise<void> {
    await this.site.neutron.api("DELETE", `${this.path}/${id}`);
    this.forwardings.delete(id);
  }

  /** Waits until the port answers from outside, and opens a connection through it. */
  async connect(port: number) {
    expect(await this.site.on("outside").tcp(ADDRESS, port, PATIENT)).toBe(OUTSIDE);
    return this.site.on("outside").stream(ADDRESS, port);
  }

  async delete(): Promise<void> {
    for (const id of this.forwardings) await this.remove(id);
    await this.site.neutron.api("DELETE", `floatingips/${this.site.id.forwarded}`);
    // With their workers: one whose connection was cut never sees it end.
    await Promise.all(this.listeners.map((listener) => listener.crash()));
  }
}

async function withForwardingIp(site: Site, work: (fip: ForwardingIp) => Promise<void>): Promise<void> {
  const fip = await ForwardingIp.create(site);
  await work(fip).finally(() => fip.delete());
}

/**
 * Runs a take-over of the L3 agent with a connection open through a forwarding of Neutron's agent. Another forwarding
 * is deleted in `whileNoAgentRuns`.
 */
export const acrossTakeOver = (
  site: Site,
  netns: string,
  takeOver: (whileNoAgentRuns: () => Promise<void>) => Promise<void>,
): Promise<void> =>
  withForwardingIp(site, async (fip) => {
    const rules = () => site.on("n1").run(["ip", "netns", "exec", netns, "iptables-save"]);
    await fip.add("c", { external_port: 8080, internal_port: 80 });
    const stale = await fip.add("a", { external_port: 8081, internal_port: 80 });
    const kept = await fip.connect(8080);
    expect(await site.on("outside").tcp(ADDRESS, 8081, PATIENT)).toBe(OUTSIDE);
    expect(await rules()).toContain("-fip-pf");
    await takeOver(() => fip.remove(stale));
    expect(await kept.echoes()).toBe(true);
    await kept.close();
    expect(await site.on("outside").tcp(ADDRESS, 8080, PATIENT)).toBe(OUTSIDE);
    expect(await site.on("outside").tcp(ADDRESS, 8081, { seconds: 1 })).toBeUndefined();
    expect(await rules()).not.toMatch(/-fip-pf|-pf-|--dport 8081/);
  });

/**
 * Gives the L3 agent's work back with a forwarding, which Neutron's agent then removes. Open connections are not checked:
 * whenever that agent starts, it deletes a SNAT namespace's floating IPs with their connections, and adds them again.
 */
export const acrossRelease = (site: Site, release: () => Promise<void>): Promise<void> =>
  withForwardingIp(site, async (fip) => {
    const id = await fip.add("c", { external_port: 8080, internal_port: 80 });
    await (await fip.connect(8080)).close();
    await release();
    expect(await site.on("outside").tcp(ADDRESS, 8080, PATIENT)).toBe(OUTSIDE);
    await fip.remove(id);
    await site.closes("outside", ADDRESS, 8080);
  });

/** For either kind of router, with its gateway on n1. */
export function forwardingTests(site: () => Site): void {
  test("port forwardings follow the API, and removing one ends only its connections", SLOW, () =>
    withForwardingIp(site(), async (fip) => {
      const { neutron, id } = site();
      const outside = site().on("outside");
      const single = await fip.add("a", { external_port: 8080, internal_port: 80 });
      const range = await fip.add("c", { external_port_range: "9000:9001", internal_port_range: "79:80" });
      const [first, second] = [await fip.connect(8080), await fip.connect(9001)];
      await site().becomes("floatingips", "forwarded", "ACTIVE");
      expect(await outside.tcp(ADDRESS, 9000, { seconds: 1 })).toBeUndefined();
      for (const vm of ["b", "d"]) expect(await site().on(vm).tcp(ADDRESS, 9001, PATIENT), vm).toBeDefined();

      await site().allow("dns", { protocol: "udp", port_range_min: 53, port_range_max: 53 });
      const dns = await site().on("c").listen(53, "udp");
      const udp = await fip.add("c", { protocol: "udp", external_port: 5353, internal_port: 53 });
      expect(await outside.udp(ADDRESS, 5353, PATIENT)).toBe(OUTSIDE);
      await Promise.all([fip.remove(udp), dns.crash(), neutron.api("DELETE", `security-group-rules/${id.dns}`)]);

      await fip.update(single, { external_port: 8088 });
      const moved = await fip.connect(8088);
      await site().closes("outside", ADDRESS, 8080);
      expect(await first.echoes(2)).toBe(false);
      await fip.remove(single);
      await site().closes("outside", ADDRESS, 8088);
      expect([await moved.echoes(2), await second.echoes()]).toEqual([false, true]);
      await Promise.all([first, second, moved].map((stream) => stream.close()));

      await fip.remove(range);
      await site().becomes("floatingips", "forwarded", "DOWN");
      await waitFor(() => outside.cannotPing(ADDRESS), "the address to go");
      expect((await site().on("n1").nucleon("status")).warnings).toEqual([]);
    }),
  );
}

export function centralForwardingTests(site: () => Site): void {
  forwardingTests(site);

  test("port forwardings follow missed changes, their router, and their VM's deletion", SLOW, () =>
    withForwardingIp(site(), async (fip) => {
      const { neutron, id } = site();
      const old = await fip.add("a", { external_port: 8080, internal_port: 80 });
      await (await fip.connect(8080)).close();
      await site().daemon.n1.stop();
      await fip.add("c", { external_port: 8081, internal_port: 80 });
      await fip.remove(old);
      await site().start("n1");
      await (await fip.connect(8081)).close();
      await site().closes("outside", ADDRESS, 8080);

      const hosted = `agents/${(await site().agent("n1", "l3")).id}/l3-routers`;
      await neutron.api("DELETE", `${hosted}/${id.router}`);
      await site().closes("outside", ADDRESS, 8081);
      await neutron.api("POST", hosted, { router_id: id.router });
      await (await fip.connect(8081)).close();

      // Neutron deletes a port's forwardings with it, and pushes that before it commits.
      const forwardings = async () => (await site().on("n1").nucleon("l3 forward list")).port_forwardings.length;
      const fixed_ips = [{ ip_address: "10.0.1.40" }];
      const port = await neutron.create("ports", { network_id: id.red, fixed_ips });
      await neutron.create(`floatingips/${id.forwarded}/port_forwardings`, {
        ...{ protocol: "tcp", external_port: 8082, internal_port: 80 },
        ...{ internal_port_id: port.id, internal_ip_address: "10.0.1.40" },
      });
      await expect.poll(forwardings, { timeout: 60_000 }).toBe(2);
      await neutron.api("DELETE", `ports/${port.id}`);
      await expect.poll(forwardings, { timeout: 60_000 }).toBe(1);
    }),
  );

  test("an SCTP forwarding is named, and its floating IP is in ERROR while the others work", SLOW, () =>
    withForwardingIp(site(), async (fip) => {
      await fip.add("a", { external_port: 8080, internal_port: 80 });
      const sctp = await fip.add("c", { protocol: "sctp", external_port: 8081, internal_port: 80 });
      await site().daemon.n1.waitForOutput(`port_forwarding ${sctp}: it is left out`, 60);
      await site().becomes("floatingips", "forwarded", "ERROR");
      await (await fip.connect(8080)).close();
      await fip.remove(sctp);
      await site().becomes("floatingips", "forwarded", "ACTIVE");
    }),
  );
}
