import { expect, test } from "vitest";
import { describeNode } from "../../support/cloud.ts";
import { plugged } from "../../support/plugged.ts";

const limit = (max_kbps: number, more: object = {}) => ({ type: "bandwidth_limit", max_kbps, ...more });
const mark = (dscp_mark: number) => ({ type: "dscp_marking", dscp_mark });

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
  [[{ type: "minimum_bandwidth", min_kbps: 1 }], "not a supported rule"],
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
