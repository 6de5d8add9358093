import { expect, test } from "vitest";
import { describeNode } from "../../support/cloud.ts";
import { plugged } from "../../support/plugged.ts";

const limit = (max_kbps: number, more: object = {}) => ({ type: "bandwidth_limit", max_kbps, ...more });
const mark = (dscp_mark: number) => ({ type: "dscp_marking", dscp_mark });
const minimum = (min_kbps: number, more: object = {}) => ({ type: "minimum_bandwidth", min_kbps, ...more });
const minimumRate = (direction: string) => ({ type: "minimum_packet_rate", min_kpps: 1, direction });

/** Two guests on a network that has the policy. */
function under(rules: object[], second: object = {}) {
  const cloud = {
    qos_policies: [{ name: "policy", rules }, { name: "exempt" }],
    networks: [{ name: "net", mtu: 1500, qos_policy_id: "policy" }],
    subnets: [{ network_id: "net", cidr: "10.0.0.0/24" }],
    ports: [
      { name: "a", network_id: "net" },
      { name: "b", network_id: "net", ...second },
    ],
  };
  const { desired, errors, warnings } = describeNode(cloud, { facts: plugged("a", "b") });
  return { errors, warnings, meters: desired.all("meter") };
}

test("a network's limit is each guest's own, and none of the DHCP server's", () => {
  const { meters } = under([limit(1000), limit(2000, { direction: "ingress" })]);
  expect(meters.map(({ kbps }) => kbps)).toEqual([1000, 2000, 1000, 2000]);
  expect(new Set(meters.map(({ id }) => id)).size).toBe(4);
});

test("an empty policy exempts a port, and a rate of 0 is no limit", () => {
  expect(under([limit(1000)], { qos_policy_id: "exempt" }).meters).toHaveLength(1);
  expect(under([limit(0)]).meters).toEqual([]);
});

test.each([
  [limit(10_000), 2500],
  [limit(8), 52],
  [limit(10_000, { max_burst_kbps: 13 }), 13],
])("the burst of %j is %i kbit", (rule, kbits) => {
  expect(under([rule]).meters[0]?.burstKbits).toBe(kbits);
});

test.each([
  [[limit(1), limit(2)], "a second egress limit"],
  [[mark(8), mark(10)], "a second DSCP mark"],
  [[mark(64)], "from 0 to 63"],
  [[{ type: "minimum_latency" }], "not a supported rule"],
  [[limit(10), minimum(11)], "above the egress limit of 10"],
  [[minimum(1), minimum(2)], "a second egress minimum bandwidth"],
  [["any", "ingress"].map(minimumRate), "beside one for any direction"],
])("the rules %j are refused, once", (rules, reason) => {
  expect(under(rules).errors).toEqual([expect.stringContaining(reason)]);
});

test("a default policy goes to its project's networks that name none, and a project has only one", () => {
  const qos_policies = [
    { name: "all", is_default: true, rules: [limit(1000)] },
    { name: "ours", project_id: "ours", is_default: true, rules: [limit(2000)] },
    { name: "chosen", is_default: false, rules: [limit(3000)] },
  ];
  const ratesOn = (fields: object) => {
    const cloud = { qos_policies, networks: [{ name: "net", ...fields }], ports: [{ name: "a", network_id: "net" }] };
    const { desired, errors } = describeNode(cloud, { facts: plugged("a") });
    expect(errors).toEqual([]);
    return desired.all("meter").map(({ kbps }) => kbps);
  };
  const networks = [
    {},
    { project_id: "ours" },
    { project_id: "theirs" },
    { qos_policy_id: "chosen" },
    { qos_policy_id: null },
  ];
  expect(networks.map(ratesOn)).toEqual([[1000], [2000], [1000], [3000], []]);

  const twice = { qos_policies: [...qos_policies, { name: "second", is_default: true }] };
  expect(JSON.stringify(describeNode(twice).errors)).toContain("all is the default already");
});

test("a burst of less than one frame is raised to one, with a warning", () => {
  const { meters, warnings } = under([limit(1000, { max_burst_kbps: 12 })]);
  expect(meters[0].burstKbits).toBe(13);
  expect(warnings).toEqual([expect.stringContaining("is less than one full frame")]);
});

test.each([
  [{ max_kpps: 8 }, { pps: 8000, burstPackets: 2000 }],
  [
    { max_kpps: 1, max_burst_kpps: 3 },
    { pps: 1000, burstPackets: 3000 },
  ],
  [{ max_kpps: 2 ** 31 - 1 }, { pps: 2 ** 31 - 1, burstPackets: 2 ** 31 - 1 }],
])("the packet rate %j is the meter %j", (rule, meter) => {
  expect(under([{ type: "packet_rate_limit", ...rule }]).meters[0]).toMatchObject(meter);
});

test.each([
  [minimum(5), "is not enforced on network net: it is not a flat or VLAN network"],
  [minimum(5, { direction: "ingress" }), "only Placement acts on it"],
  [minimumRate("any"), "only Placement acts on it"],
])("the guarantee %j is named as not kept", (rule, words) => {
  expect(new Set(under([rule]).warnings)).toEqual(new Set([expect.stringContaining(words)]));
});

const routed = (gateway: object | null, more: object = {}) => ({
  config: { ovs: { bridge_mappings: "physnet1:br-ex" } },
  qos_policies: [{ name: "slow", rules: [limit(100), mark(8)] }],
  networks: [
    {
      name: "public",
      "router:external": true,
      "provider:network_type": "flat",
      "provider:physical_network": "physnet1",
    },
  ],
  subnets: [{ network_id: "public", cidr: "203.0.113.0/24" }],
  routers: [{ name: "edge", external_gateway_info: gateway && { network_id: "public", ...gateway }, ...more }],
});

test("a gateway's policy is found by name, is shown where Neutron has it, and holds only its limits", () => {
  const { node, desired, warnings } = describeNode(routed({ qos_policy_id: "slow" }));
  expect(node.cloud.routers[0].external_gateway_info.qos_policy_id).toBe(node.cloud.qos_policies[0].id);
  expect(desired.all("meter")).toMatchObject([{ kbps: 100 }]);
  expect(warnings).toContainEqual(expect.stringContaining("the DSCP mark of qos_policy slow has no effect"));
  expect(describeNode(routed({ qos_policy_id: "fast" })).errors).toEqual([expect.stringContaining("fast")]);
  expect(describeNode(routed(null, { qos_policy_id: "slow" })).node.cloud.routers[0].qos_policy_id).toBeUndefined();
});

test("a rate for a bridge that no physical network has is refused", () => {
  const ovs = { bridge_mappings: "physnet1:br-ex", uplink_rates: "br-ex:1000,br-xe:1000" };
  expect(describeNode({ config: { ovs } }).errors).toEqual([expect.stringContaining("br-xe has a rate")]);
});
