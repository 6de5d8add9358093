// A node whose guest Neutron's agent has limited is taken over, and given back.
import { afterAll, beforeAll, expect, test } from "vitest";
import {
  BANDWIDTH,
  bandwidthLimit,
  expectFree,
  expectLimited,
  PACKETS,
  packetRateLimit,
} from "../../e2e/qos/bursts.ts";
import { type Lab, waitFor } from "../../e2e/support/lab.ts";
import { OUTSIDE, ParityCloud } from "./cloud.ts";

const GUEST = "203.0.113.41";
const RULES = [
  ["bandwidth_limit", bandwidthLimit("ingress")],
  ["bandwidth_limit", { max_kbps: 1_000_000 }],
  ["packet_rate_limit", packetRateLimit("egress")],
  ["minimum_bandwidth", { min_kbps: 5000 }],
] as const;

let lab: Lab;
let cloud: ParityCloud;
const on = (name: string) => lab.on(name);
const paths = () => ({
  sent: { from: on("guest"), to: on("outside"), ip: OUTSIDE },
  received: { from: on("outside"), to: on("guest"), ip: GUEST },
});

const rows = () => on("n1").run("ovs-vsctl --columns=external_ids list QoS -- --columns=external_ids list Queue");
const meters = async () => (await on("n1").run("ovs-ofctl -O OpenFlow13 dump-meters br-int")).match(/meter=\d+/g) ?? [];
const policed = () => on("n1").run("ovs-vsctl --bare --columns=name find Interface ingress_policing_rate>0");
const inRouter = (command: string) => on("n1").sh(`ip netns exec qrouter-${cloud.id.edge} ${command}`);

beforeAll(async () => {
  lab = await ParityCloud.lab(26);
  const rated = {
    name: "",
    run: async () => {},
    agents: () => ({ openvswitch: { ovs: { uplink_rates: "br-ex:1000000" } } }),
  };
  cloud = await ParityCloud.up(lab, 26, "neutron", [rated]);
});
afterAll(() => lab?.down());

test("nothing stays of either side's QoS, and the limits hold throughout", async ({ onTestFailed }) => {
  onTestFailed(() => cloud.printLogs());
  const { id: qos_policy_id } = await cloud.make("qos/policies", "all", { name: "all" });
  for (const [type, rule] of RULES) await cloud.neutron.create(`qos/policies/${qos_policy_id}/${type}_rules`, rule);
  const fields = { port_security_enabled: false, security_groups: [], qos_policy_id };
  await cloud.addGuest("guest", { node: "n1", network: "public", ip: GUEST, fields });
  await cloud.addRouter("edge", [], { external_gateway_info: { network_id: cloud.id.public, qos_policy_id } });
  await waitFor(async () => /htb|ingress/.test(await inRouter("tc qdisc show")), "the gateway's qdiscs", 120);
  await waitFor(async () => /(?=.*minimum_bandwidth).*bandwidth_limit/s.test(await rows()), "Neutron's rows", 120);
  await waitFor(
    async () => (await policed()).includes("tap") && (await meters()).length === 1,
    "its policing and meter",
  );

  await cloud.stopAgents("n1");
  await cloud.startAgents("n1", "nucleon");
  await cloud.settled("n1");
  expect(await rows()).not.toMatch(/minimum_bandwidth|bandwidth_limit/);
  expect(await policed()).toBe("");
  expect(await inRouter("tc qdisc show")).not.toMatch(/htb|ingress/);
  // The guest's three limits, and the gateway's two.
  expect(await meters()).toHaveLength(5);
  await expectLimited(paths().sent, PACKETS);
  await expectLimited(paths().received, BANDWIDTH);

  await cloud.neutron.update("ports", cloud.id.guest, { qos_policy_id: null });
  await expectFree(paths().sent, PACKETS);
  await expectFree(paths().received, BANDWIDTH);
  await cloud.neutron.update("ports", cloud.id.guest, { qos_policy_id });
  await waitFor(async () => (await rows()).includes("nucleon"), "our queue");

  await cloud.stopAgents("n1");
  await cloud.startAgents("n1", "neutron");
  // Without act_police, Neutron's L3 agent never finishes this router.
  await cloud.pythonSyncedOn("n1", "openvswitch");
  await waitFor(() => on("n1").nucleon("rpc release"), "the release", 180);
  expect(await rows()).not.toContain("nucleon");
  expect(await rows()).toContain("minimum_bandwidth");
  expect(await on("n1").run("tc filter show dev eth-ex")).toBe("");
  expect(await meters()).toHaveLength(1);
  await expectLimited(paths().sent, PACKETS);
});
