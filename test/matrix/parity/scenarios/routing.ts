// What every cloud does: switching, DHCP, security groups, routing, SNAT and floating IPs.
import { OUTSIDE } from "../cloud.ts";
import type { Scenario } from "../scenario.ts";

const routing = (kind: "central" | "distributed", prefix: string): Scenario => ({
  name: `a ${kind} router carries its guests' traffic, within their security groups`,
  async run(cloud) {
    const [left, right, a, b] = ["left", "right", "a", "b"].map((name) => `${kind.slice(0, 4)}-${name}`);
    const [ipA, ipB] = [`${prefix}.1.21`, `${prefix}.2.22`];
    await cloud.network(left, `${prefix}.1.0/24`);
    await cloud.network(right, `${prefix}.2.0/24`, {}, { enable_dhcp: false });
    const snat = await cloud.addRouter(kind, [`${left}-v4`, `${right}-v4`], { distributed: kind === "distributed" });
    const guestA = await cloud.addGuest(a, { node: "n1", network: left, ip: ipA });
    await cloud.addPort(b, { node: "n2", network: right, ip: ipB });
    const guestB = await cloud.plugWithOsVif(b, "n2", ipB);
    await Promise.all([guestB.listen(80), guestB.listen(81)]);
    const floating = await cloud.addFloatingIp(b);
    const outside = cloud.on("outside");

    await cloud.expect("the port's status", "ACTIVE", () => cloud.statusOf("ports", b));
    await cloud.expect("the floating IP's status", "ACTIVE", () => cloud.statusOf("floatingips", `${b}-fip`));
    await cloud.expect("a lease", ipA, async () => (await guestA.lease()).address);
    await cloud.expect("routed, by remote group", ipA, () => guestA.tcp(ipB, 81));
    await cloud.expect("SNAT", snat, () => guestA.tcp(OUTSIDE, 80));
    await cloud.expect("out by the floating IP", floating, () => guestB.tcp(OUTSIDE, 80));
    await cloud.expect("in by the floating IP", OUTSIDE, () => outside.tcp(floating, 80));
    await cloud.expect("a port that no rule opens", undefined, () => outside.tcp(floating, 81, { seconds: 1 }));

    await cloud.neutron.update("ports", cloud.id[b], { admin_state_up: false });
    await cloud.expect("a disabled port's status", "DOWN", () => cloud.statusOf("ports", b));
    await cloud.expect("a disabled port", true, () => guestA.cannotPing(ipB));
  },
});

export const scenarios = [routing("central", "10.101"), routing("distributed", "10.102")];
