// Limits on floating IPs and gateways, on each kind of router.
import { afterAll, beforeAll, expect, test } from "vitest";
import { named } from "../dvr/cloud.ts";
import { forwarding, ROUTING, type Routing, SHARED } from "../port-forwarding/cloud.ts";
import { exampleCloud, Lab } from "../support/lab.ts";
import { BANDWIDTH, bandwidthLimit, expectFree, expectLimited, type Path } from "./bursts.ts";

const [OUTSIDE, FLOATING] = ["203.0.113.1", "203.0.113.20"];
const FORWARDED = 5999;

const policy = (name: string, ...directions: string[]) => ({
  name,
  rules: directions.map((direction) => ({ type: "bandwidth_limit", ...bandwidthLimit(direction) })),
});

interface Policies {
  floating?: string;
  shared?: string;
  gateway?: string;
  network?: string;
}

function cloudOf(routing: Routing, { floating, shared, gateway, network }: Policies = {}) {
  const cloud = exampleCloud();
  Object.assign(cloud.config.agent, ROUTING[routing]);
  cloud.qos_policies = [policy("in", "ingress"), policy("out", "egress"), policy("both", "ingress", "egress")];
  cloud.routers[0].distributed = routing !== "central";
  cloud.routers[0].external_gateway_info.qos_policy_id = gateway;
  named(cloud.networks, "public").qos_policy_id = network;
  cloud.floatingips[0].qos_policy_id = floating;
  cloud.floatingips.push({
    floating_ip_address: SHARED,
    floating_network_id: "public",
    qos_policy_id: shared,
    port_forwardings: [forwarding("udp", FORWARDED, "db1", FORWARDED)],
  });
  return cloud;
}

let lab: Lab;
const PATHS = {
  fromFloating: ["web2", "outside", OUTSIDE],
  toFloating: ["outside", "web2", FLOATING],
  fromGateway: ["web1", "outside", OUTSIDE],
  toGateway: ["outside", "web1", OUTSIDE, { isReply: true }],
  toShared: ["outside", "db1", SHARED, { port: FORWARDED }],
} as const;
type PathName = keyof typeof PATHS;

/** These paths are limited, and all others are free. */
const expectOnly = (...limited: PathName[]) =>
  Promise.all(
    Object.entries(PATHS).map(([name, [from, to, ip, more]]) => {
      const path: Path = { from: lab.on(from), to: lab.on(to), ip, ...more };
      return (limited.includes(name as PathName) ? expectLimited : expectFree)(path, BANDWIDTH);
    }),
  );

beforeAll(async () => {
  lab = await Lab.up(cloudOf("central"), { static: true });
});
afterAll(() => lab?.down());

test.each(["central", "distributed", "vpc"] as const)(
  "on a %s router, each address has its own limit in each direction",
  async (routing) => {
    await lab.apply(cloudOf(routing, { floating: "in", gateway: "out" }), "--yes");
    await expectOnly("toFloating", "fromGateway");
    await lab.apply(cloudOf(routing, { floating: "out", gateway: "in", shared: "in" }));
    await expectOnly("fromFloating", "toGateway", "toShared");
    for (const node of lab.nodes) expect((await node.nucleon("apply")).changes).toEqual([]);
  },
);

test("the external network's policy holds for each gateway port as a whole", async () => {
  await lab.apply(cloudOf("vpc", { network: "out" }));
  await expectOnly("fromFloating", "fromGateway");
});

test("trace passes a limited floating IP", async () => {
  await lab.apply(cloudOf("vpc", { floating: "both" }));
  expect(await lab.on("n2").run(`nucleon trace web2 ${OUTSIDE}`)).toContain("QOS_FROM_ADDRESS");
});

test("on an external_network_bridge, iptables enforces the limits", async () => {
  const bridged = (policies: Policies) => {
    const cloud = cloudOf("central", policies);
    cloud.config.DEFAULT = { external_network_bridge: "br-ex" };
    return cloud;
  };
  await lab.apply(bridged({}), "--yes");
  await expectOnly();
  await lab.apply(bridged({ floating: "both", shared: "in" }));
  await expectOnly("fromFloating", "toFloating", "toShared");
  await lab.apply(bridged({ gateway: "both" }));
  await expectOnly("fromGateway", "toGateway");
  expect((await lab.on("n1").nucleon("apply")).changes).toEqual([]);
});
