// Neither side's QoS stays behind, and the limits hold throughout.
import { expect } from "vitest";
import {
  BANDWIDTH,
  bandwidthLimit,
  expectFree,
  expectLimited,
  PACKETS,
  packetRateLimit,
} from "../../../e2e/qos/bursts.ts";
import { waitFor } from "../../../e2e/support/lab.ts";
import { OUTSIDE } from "../cloud.ts";
import type { Part } from "./witness.ts";

const GUEST = "203.0.113.41";
const RULES = [
  ["bandwidth_limit", bandwidthLimit("ingress")],
  ["bandwidth_limit", { max_kbps: 1_000_000 }],
  ["packet_rate_limit", packetRateLimit("egress")],
  ["minimum_bandwidth", { min_kbps: 5000 }],
] as const;

export const qos: Part = {
  name: "every type of QoS rule, on a guest and a gateway",
  agents: () => ({ openvswitch: { ovs: { uplink_rates: "br-ex:1000000" } } }),
  async build(cloud) {
    const [n1, n2, outside] = ["n1", "n2", "outside"].map((name) => cloud.on(name));
    const rows = () => n2.run("ovs-vsctl --columns=external_ids list QoS -- --columns=external_ids list Queue");
    const meters = async () => (await n2.run("ovs-ofctl -O OpenFlow13 dump-meters br-int")).match(/meter=\d+/g) ?? [];
    const policed = () => n2.run("ovs-vsctl --bare --columns=name find Interface ingress_policing_rate>0");
    const qdiscs = () => n1.run(`ip netns exec qrouter-${cloud.id.edge} tc qdisc show`);

    const { id: qos_policy_id } = await cloud.make("qos/policies", "all", { name: "all" });
    for (const [type, rule] of RULES) await cloud.neutron.create(`qos/policies/${qos_policy_id}/${type}_rules`, rule);
    const fields = { port_security_enabled: false, security_groups: [], qos_policy_id };
    const guest = await cloud.addGuest("guest", { node: "n2", network: "public", ip: GUEST, fields });
    const sent = { from: guest, to: outside, ip: OUTSIDE };
    const received = { from: outside, to: guest, ip: GUEST };
    await cloud.addRouter("edge", [], { external_gateway_info: { network_id: cloud.id.public, qos_policy_id } });
    await waitFor(async () => /htb|ingress/.test(await qdiscs()), "the gateway's qdiscs", 120);
    await waitFor(async () => /(?=.*minimum_bandwidth).*bandwidth_limit/s.test(await rows()), "Neutron's rows", 120);
    await waitFor(
      async () => (await policed()).includes("tap") && (await meters()).length === 1,
      "its policing and meter",
    );

    return {
      async takenOver() {
        expect(await rows()).not.toMatch(/minimum_bandwidth|bandwidth_limit/);
        expect(await policed()).toBe("");
        expect(await qdiscs()).not.toMatch(/htb|ingress/);
        expect(await meters()).toHaveLength(3);
        await expectLimited(sent, PACKETS);
        await expectLimited(received, BANDWIDTH);
        await cloud.neutron.update("ports", cloud.id.guest, { qos_policy_id: null });
        await expectFree(sent, PACKETS);
        await expectFree(received, BANDWIDTH);
        await cloud.neutron.update("ports", cloud.id.guest, { qos_policy_id });
        await waitFor(async () => (await rows()).includes("nucleon"), "our queue");
      },
      async givenBack() {
        expect(await rows()).toContain("minimum_bandwidth");
        expect(await n2.run("tc filter show dev eth-ex")).toBe("");
        expect(await meters()).toHaveLength(1);
        await expectLimited(sent, PACKETS);
      },
    };
  },
};
