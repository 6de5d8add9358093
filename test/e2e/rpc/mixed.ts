// nucleon's OVS agent under Neutron's L3 and DHCP agents, which plug their ports themselves.
import { expect, test } from "vitest";
import { waitFor } from "../support/lab.ts";
import { GUESTS, OUTSIDE, SNAT } from "./cloud.ts";
import type { Site } from "./site.ts";

const SLOW = { timeout: 600_000 };
const LONG_WAIT = { seconds: 90 };

/** A new network behind the router. Its guest, on `node`, needs a DHCP port and a router's that are plugged only now. */
export async function expectNewNetworkToWork(site: Site, name: string, node: string, prefix: string): Promise<void> {
  const { neutron, id } = site;
  const ip = `${prefix}.28`;
  await site.network(
    name,
    `${prefix}.0/24`,
    {},
    { allocation_pools: [{ start: `${prefix}.100`, end: `${prefix}.200` }] },
  );
  const attachment = { subnet_id: id[`${name}-v4`] };
  await neutron.api("PUT", `routers/${id.router}/add_router_interface`, attachment);
  const guest = await site.guest(`${name}-1`, { node, network: name, ip });
  await site.becomes("ports", `${name}-1`, "ACTIVE");
  await site.lease(`${name}-1`, ip);
  expect(await guest.ping(GUESTS.b.ip, LONG_WAIT)).toBe(true);
  expect(await guest.tcp(OUTSIDE, 80, LONG_WAIT)).toBe(SNAT);
  await neutron.api("PUT", `routers/${id.router}/remove_router_interface`, attachment);
  await site.removeGuest(`${name}-1`);
  await neutron.api("DELETE", `networks/${id[name]}`);
  await site.hasNamespace("n1", `qdhcp-${id[name]}`, false);
}

const HA = { snat: "203.0.113.11", floating: "203.0.113.23", guest: "10.8.0.20" };

export function mixedTests(site: () => Site): void {
  const inRouter = (node: string, script: string) =>
    site()
      .on(node)
      .run(["ip", "netns", "exec", `qrouter-${site().id.vrrp}`, "sh", "-c", script]);
  const isMaster = async (node: string) => (await inRouter(node, "ip -4 -o address")).includes(HA.snat);
  const setVrrpLink = (node: string, state: string) =>
    inRouter(node, `ip link set "$(ls /sys/class/net | grep ^ha-)" ${state}`);

  async function failOver(from: string, to: string): Promise<void> {
    await setVrrpLink(from, "down");
    await waitFor(async () => (await isMaster(to)) && !(await isMaster(from)), `${to} to be the master`, 90);
    expect(await site().on("h").tcp(OUTSIDE, 80, LONG_WAIT)).toBe(HA.floating);
    await setVrrpLink(from, "up");
  }

  test("the ports that Neutron's L3 and DHCP agents plug into nucleon's switch carry traffic", SLOW, () =>
    expectNewNetworkToWork(site(), "theirs", "n1", "10.0.9"),
  );

  test("a guest on a third node follows the failover of Neutron's HA router", SLOW, async () => {
    const { neutron, id } = site();
    site().startPythonOn("n2", "l3");
    await neutron.prepareNode(site().on("n3"));
    await site().start("n3", "ovs");
    // So wide a network's ports are asked for by host.
    await site().network("wide", "10.8.0.0/16", {}, { enable_dhcp: false });
    await waitFor(() => site().agent("n2", "l3"), "an L3 agent on n2", 240);
    const external_gateway_info = { network_id: id.public, external_fixed_ips: [{ ip_address: HA.snat }] };
    await site().make("routers", "vrrp", { ha: true, external_gateway_info });
    await neutron.api("PUT", `routers/${id.vrrp}/add_router_interface`, { subnet_id: id["wide-v4"] });
    const guest = await site().guest("h", { node: "n3", network: "wide", ip: HA.guest });
    await guest.sh(`ip address add ${HA.guest}/16 dev eth0; ip route add default via 10.8.0.1`);
    await guest.listen(80);
    const floating = { floating_network_id: id.public, port_id: id.h, floating_ip_address: HA.floating };
    await site().make("floatingips", "vrrp-fip", floating);
    await waitFor(async () => (await guest.tcp(OUTSIDE, 80)) === HA.floating, "the floating IP", 240);
    await site().portsAreUp();

    // After a restart, the node's table is the server's ports and no message.
    await site().daemon.n3.stop();
    await site().start("n3");
    const [master, standby] = (await isMaster("n1")) ? ["n1", "n2"] : ["n2", "n1"];
    await failOver(master, standby);
    if (standby !== "n2") await failOver("n1", "n2");
  });

  test("an HA router that is taken over goes on routing, and still loses a deleted floating IP", SLOW, async () => {
    const { neutron, id } = site();
    await site().stopPythonOn("n2", "l3");
    await site().daemon.n2.stop();
    await site().start("n2", "ovs,l3");
    expect(await site().on("outside").tcp(HA.floating, 80, LONG_WAIT)).toBe(OUTSIDE);
    await neutron.api("DELETE", `floatingips/${id["vrrp-fip"]}`);
    await site().closes("outside", HA.floating, 80);
    expect(await inRouter("n2", "ip -4 -o address")).toContain(HA.floating);
    expect(await site().on("h").ping("10.8.0.1")).toBe(true);

    await site().removeGuest("h");
    await neutron.api("PUT", `routers/${id.vrrp}/remove_router_interface`, { subnet_id: id["wide-v4"] });
    await neutron.api("DELETE", `routers/${id.vrrp}`);
    await neutron.api("DELETE", `networks/${id.wide}`);
    await site().hasNamespace("n1", `qrouter-${id.vrrp}`, false);
    await Promise.all([site().daemon.n2.stop(), site().daemon.n3.stop()]);
    const netns = `qrouter-${id.vrrp}`;
    await site()
      .on("n2")
      .sh(`ip netns pids ${netns} | xargs -r kill -9
      ovs-vsctl list-ports br-int | grep -E '^(ha|qr|qg)-' | xargs -rn1 ovs-vsctl del-port
      ip netns delete ${netns}`);
    await site().on("n2").nucleon("rpc listen --once --agents ovs --yes");
    for (const agent of [await site().agent("n2", "l3"), await site().agent("n3", "openvswitch")])
      await neutron.api("DELETE", `agents/${agent.id}`);
    await site().start("n2", "ovs");
  });
}
