// Limits on floating IPs and gateways, on each kind of router.
import { afterAll, beforeAll, expect, test } from "vitest";
import { named } from "../dvr/cloud.ts";
import { activeOn } from "../ha/cloud.ts";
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

test("an HA router's limits hold on whichever host is active", async () => {
  const cloud = cloudOf("central", { floating: "in", gateway: "out" });
  cloud.hosts[1].roles = ["l3"];
  Object.assign(cloud.routers[0], { ha: true, host: "n1" });
  await lab.apply(cloud, "--yes");
  await activeOn(lab, "n1");
  await expectOnly("toFloating", "fromGateway");
  await lab.on("n1").nucleon("host drain");
  await activeOn(lab, "n2");
  await expectOnly("toFloating", "fromGateway");
  await lab.on("n1").nucleon("host undrain");
});

test("commands give a floating IP and a gateway a policy, keep it through other changes, and take it off", async () => {
  const n1 = lab.on("n1");
  await lab.apply({ ...cloudOf("central"), routers: [], floatingips: [] }, "--yes");
  const rates = async (...commands: string[]) => {
    for (const command of commands) await n1.nucleon(command);
    return (await n1.run("ovs-ofctl -O OpenFlow13 dump-meters br-int")).match(/rate=\d+/g)?.sort() ?? [];
  };
  const both = await rates(
    "qos add wide --ingress-kbps 900 --min-kpps 5",
    "l3 router add door --interface web --gateway public --gateway-ip 203.0.113.10 --qos-policy out",
    `l3 fip add ${FLOATING} --port web1 --qos-policy wide`,
    "l3 router add door --no-snat",
    `l3 fip add ${FLOATING} --port web2`,
  );
  expect(both).toEqual(["rate=80", "rate=900"]);
  expect((await n1.tryNucleon("qos remove wide")).error.message).toContain("in use");
  expect(await rates("l3 router add door --qos-policy wide")).toEqual(["rate=900", "rate=900"]);
  const off = await rates("l3 router add door --qos-policy none", `l3 fip add ${FLOATING} --qos-policy none`);
  expect(off).toEqual([]);
  await rates("qos remove wide", `l3 fip remove ${FLOATING}`, "l3 router remove door");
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
