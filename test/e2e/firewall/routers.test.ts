import { afterAll, beforeAll, expect, test } from "vitest";
import { Wire } from "../support/frames.ts";
import { exampleCloud, Lab } from "../support/lab.ts";
import { LONG } from "../support/seed.ts";

const [WEB1, WEB2, DB1, FLOATING, OUTSIDE] = ["10.0.1.10", "10.0.1.11", "10.0.2.10", "203.0.113.20", "203.0.113.1"];

const ROUTING = {
  central: {},
  DVR: { enable_distributed_routing: true },
  vpc: { enable_distributed_routing: true, pipeline: "vpc" },
  "vpc v2": { enable_distributed_routing: true, pipeline: "vpc", enable_vpc_v2: true },
};

const rule = (direction: string, protocol: string, port: number, remote: object = {}) => ({
  direction,
  protocol,
  port_range_min: port,
  port_range_max: port,
  ...remote,
});

function cloudWith(routing: keyof typeof ROUTING, firewall_driver: string) {
  const cloud = exampleCloud();
  Object.assign(cloud.config.agent, ROUTING[routing]);
  cloud.config.securitygroup = { firewall_driver };
  cloud.routers[0].distributed = routing !== "central";
  cloud.security_groups = [
    {
      name: "web",
      security_group_rules: [
        rule("ingress", "tcp", 80, { remote_ip_prefix: "203.0.113.0/24" }),
        rule("ingress", "udp", 5353),
        rule("egress", "tcp", 80),
        { direction: "egress", remote_ip_prefix: "10.0.0.0/8" },
        { direction: "egress", remote_ip_prefix: "224.0.0.0/4" },
      ],
    },
    { name: "db", security_group_rules: [rule("ingress", "tcp", 5432, { remote_group_id: "web" })] },
  ];
  const rules = ["ingress", "egress"].map((direction) => ({ type: "bandwidth_limit", direction, max_kbps: 10_000 }));
  cloud.qos_policies = [{ name: "limited", rules }];
  for (const port of cloud.ports) port.security_groups = [port.network_id];
  cloud.ports[2].qos_policy_id = "limited";
  return cloud;
}

const ALLOWED = [
  ["web1", DB1, 5432],
  ["web2", DB1, 5432],
  ["outside", FLOATING, 80],
  ["web1", OUTSIDE, 80],
  ["web2", OUTSIDE, 80],
] as const;
const DENIED = [
  ["web1", DB1, 80],
  ["web2", DB1, 80],
  ["web1", WEB2, 80],
  ["outside", FLOATING, 5432],
  ["web1", OUTSIDE, 5432],
  ["db1", OUTSIDE, 80],
] as const;

let lab: Lab;

const connecting = async (cases: readonly (readonly [string, string, number])[], seconds: number) => {
  const answers = await Promise.all(cases.map(([from, ip, port]) => lab.on(from).tcp(ip, port, { seconds })));
  return cases.filter((_, index) => answers[index] !== undefined);
};

async function meteredPackets(): Promise<number[]> {
  const stats = await lab.on("n2").run("ovs-ofctl -O OpenFlow13 meter-stats br-int");
  return [...stats.matchAll(/packet_in_count:(\d+)/g)].map(([, count]) => Number(count));
}

async function multicastArrivals(): Promise<boolean[]> {
  const [from, to] = [await Wire.of(lab.on("web1")), await Wire.of(lab.on("web2"))];
  const packet = { srcMac: from.mac, dstMac: "01:00:5e:00:00:fb", src: WEB1, dst: "224.0.0.251", sourcePort: 9 };
  const frames = await from.sendTo(
    to,
    [5353, 5354].map((port) => ({ ...packet, port })),
  );
  for (const wire of [from, to]) wire.close();
  return frames.map(Boolean);
}

beforeAll(async () => {
  // Both drivers work on guests that are plugged in behind Linux bridges.
  lab = await Lab.up(cloudWith("central", "iptables_hybrid"), { static: true });
  await Promise.all(["web2", "db1", "outside"].flatMap((name) => [80, 5432].map((port) => lab.on(name).listen(port))));
});
afterAll(() => lab?.down());

const EVERY_PAIR = (Object.keys(ROUTING) as (keyof typeof ROUTING)[]).flatMap((routing) =>
  ["openvswitch", "iptables_hybrid"].map((driver) => [routing, driver] as const),
);
// Each kind of routing once, under the driver that the traces' test does not pair it with.
const PAIRS = LONG ? EVERY_PAIR : [1, 2, 4, 7].map((index) => EVERY_PAIR[index]);

test.each(PAIRS)("groups and limits hold with %s routing and the %s driver", async (routing, driver) => {
  await lab.apply(cloudWith(routing, driver), "--yes");
  const before = await meteredPackets();
  expect(await connecting(ALLOWED, 30)).toEqual(ALLOWED);
  expect((await meteredPackets()).map((count, index) => count > before[index])).toEqual([true, true]);
  expect(await connecting(DENIED, 0.7)).toEqual([]);
  expect(await multicastArrivals()).toEqual([true, false]);
});
