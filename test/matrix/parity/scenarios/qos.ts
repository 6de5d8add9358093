// QoS: each type of rule on a port, and limits on a floating IP and a gateway.
import {
  BANDWIDTH,
  bandwidthLimit,
  PACKETS,
  type Path,
  packetRateLimit,
  sendBurst,
  sentByQueues,
  type Trial,
  verdictOn,
} from "../../../e2e/qos/bursts.ts";
import { DATAPATH } from "../../../e2e/support/lab.ts";
import { OUTSIDE, type ParityCloud } from "../cloud.ts";
import type { Difference, Scenario } from "../scenario.ts";

/** Neutron's L3 agent polices with tc, which a kernel may lack. */
async function withoutPolicers(cloud: ParityCloud): Promise<Difference | undefined> {
  const { status } = await cloud.on("n1").try("unshare --net tc actions add action police rate 1mbit burst 10k drop");
  return status === 0 ? undefined : { theirs: "free", documented: "need the kernel's `act_police`" };
}

async function addPolicy(cloud: ParityCloud, name: string, type: string, ...rules: object[]): Promise<string> {
  const { id } = await cloud.make("qos/policies", name, { name });
  for (const rule of rules) await cloud.neutron.create(`qos/policies/${id}/${type}_rules`, rule);
  return id;
}

const expecting =
  (cloud: ParityCloud, trial: Trial) => (what: string, verdict: string, path: Path, theirs?: Difference) =>
    cloud.expect(what, verdict, () => verdictOn(path, trial), theirs);

const OPEN = { port_security_enabled: false, security_groups: [] };

const ports: Scenario = {
  name: "a port's bandwidth and packet rate are limited",
  alone: true,
  async run(cloud) {
    await cloud.network("qos-ports", "10.141.1.0/24", {}, { enable_dhcp: false });
    const [a, b] = await Promise.all(
      ["a", "b"].map((name, at) =>
        cloud.addGuest(`qos-${name}`, { node: "n2", network: "qos-ports", ip: `10.141.1.${21 + at}`, fields: OPEN }),
      ),
    );
    const [sent, received] = [
      { from: a, to: b, ip: "10.141.1.22" },
      { from: b, to: a, ip: "10.141.1.21" },
    ];
    const under = async (type: string, rule: { direction: string }) => {
      const qos_policy_id = await addPolicy(cloud, `${type}-${rule.direction}`, type, rule);
      await cloud.neutron.update("ports", cloud.id["qos-a"], { qos_policy_id });
    };
    const [bandwidth, packets] = [expecting(cloud, BANDWIDTH), expecting(cloud, PACKETS)];

    await packets("no limit", "free", sent);
    await under("packet_rate_limit", packetRateLimit("egress"));
    await packets("packets sent", "limited", sent);
    await under("packet_rate_limit", packetRateLimit("ingress"));
    await packets("packets sent, under an ingress limit", "free", sent);
    const unmetered = { theirs: "free", documented: "Misses what guests on the same node send" };
    await packets("packets received", "limited", received, unmetered);
    await under("bandwidth_limit", bandwidthLimit("egress"));
    await bandwidth("bits sent", "limited", sent, await withoutPolicers(cloud));
    await packets("packets received, once the rule is gone", "free", received);
    await under("bandwidth_limit", bandwidthLimit("ingress"));
    await bandwidth("bits received", "limited", received);
  },
};

const addresses: Scenario = {
  name: "a floating IP and a gateway are limited, each by its own policy",
  alone: true,
  async run(cloud) {
    await cloud.network("qos-routed", "10.141.2.0/24", {}, { enable_dhcp: false });
    await cloud.addRouter("qos-router", ["qos-routed-v4"]);
    const [floating, translated] = await Promise.all(
      ["fip", "snat"].map((name, at) =>
        cloud.addGuest(`qos-${name}`, { node: "n1", network: "qos-routed", ip: `10.141.2.${21 + at}`, fields: OPEN }),
      ),
    );
    const outside = cloud.on("outside");
    const inward = { from: outside, to: floating, ip: await cloud.addFloatingIp("qos-fip") };
    const [outward, bySnat] = [floating, translated].map((from) => ({ from, to: outside, ip: OUTSIDE }));
    const bandwidth = expecting(cloud, BANDWIDTH);
    const theirs = await withoutPolicers(cloud);
    for (const path of [inward, bySnat]) await bandwidth("no limit", "free", path);

    const [ingress, egress] = await Promise.all(
      ["ingress", "egress"].map((way) => addPolicy(cloud, `address-${way}`, "bandwidth_limit", bandwidthLimit(way))),
    );
    const gateway = (qos_policy_id: string | null) =>
      cloud.neutron.update("routers", cloud.id["qos-router"], {
        external_gateway_info: { network_id: cloud.id.public, qos_policy_id },
      });
    await cloud.neutron.update("floatingips", cloud.id["qos-fip-fip"], { qos_policy_id: ingress });
    await gateway(egress);
    await bandwidth("to the floating IP", "limited", inward, theirs);
    await bandwidth("through SNAT", "limited", bySnat, theirs);
    await bandwidth("from the floating IP", "free", outward);

    await cloud.neutron.update("floatingips", cloud.id["qos-fip-fip"], { qos_policy_id: null });
    await gateway(null);
    for (const path of [inward, bySnat]) await bandwidth("once the policies are off", "free", path);
  },
};

const guarantees: Scenario = {
  name: "a minimum bandwidth gets a queue on the uplink, and the agent reports its inventory",
  alone: true,
  agents: () => ({
    openvswitch: {
      ovs: {
        resource_provider_bandwidths: "br-ex:1000000:",
        resource_provider_packet_processing_without_direction: ":500",
        resource_provider_inventory_defaults: "allocation_ratio:1.5,reserved:10",
        uplink_rates: "br-ex:1000000",
      },
    },
  }),
  async run(cloud) {
    const reported = async () => {
      const { configurations } = await cloud.agent("n2", "openvswitch");
      // Other scenarios add bridges, and Neutron 21 has no provider for the tunnels.
      const bridges = { "br-ex": configurations.resource_provider_hypervisors["br-ex"] };
      const own = Object.entries(configurations).filter(([key]) => key.startsWith("resource_provider_"));
      return { ...Object.fromEntries(own), resource_provider_hypervisors: bridges };
    };
    const inventory = {
      resource_provider_bandwidths: { "br-ex": { egress: 1_000_000, ingress: null } },
      resource_provider_hypervisors: { "br-ex": (await cloud.on("n2").run("hostname")).trim() },
      resource_provider_inventory_defaults: { allocation_ratio: 1.5, reserved: 10 },
      resource_provider_packet_processing_without_direction: { n2: { any: 500 } },
      resource_provider_packet_processing_with_direction: {},
      resource_provider_packet_processing_inventory_defaults: {
        allocation_ratio: 1,
        min_unit: 1,
        step_size: 1,
        reserved: 0,
      },
    };
    await cloud.expect("the inventory", inventory, reported);

    const qos_policy_id = await addPolicy(cloud, "guaranteed", "minimum_bandwidth", { min_kbps: 5000 });
    const place = { node: "n2", network: "public", ip: "203.0.113.41", fields: { ...OPEN, qos_policy_id } };
    const path = { from: await cloud.addGuest("qos-gold", place), to: cloud.on("outside"), ip: OUTSIDE };
    const n2 = cloud.on("n2");
    const rates = async () => (await n2.run("ovs-vsctl list Queue")).match(/min-rate="5000000"/g);
    await cloud.expect("the queue", ['min-rate="5000000"'], rates);
    const isQueued = async () => {
      const { received } = await sendBurst(path, { count: 20, size: 100, perSecond: 200 });
      return received > 0 ? (await sentByQueues(n2, "eth-ex")).some((packets) => packets >= received) : undefined;
    };
    const unsorted = { theirs: false, documented: "Neutron's agent guarantees nothing on the userspace datapath" };
    await cloud.expect("its packets", true, isQueued, DATAPATH === "netdev" ? unsorted : undefined);
    await cloud.neutron.update("ports", cloud.id["qos-gold"], { qos_policy_id: null });
    await cloud.expect("the queue, once the policy is off", null, rates);
  },
};

export const scenarios = [ports, addresses, guarantees];
