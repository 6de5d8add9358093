import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Lab } from "../support/lab.ts";
import { LONG } from "../support/seed.ts";
import { cloudWith, ROUTING, traceFrom } from "./cloud.ts";

const [WEB1, WEB2, DB1, LAN1] = ["10.0.1.10", "10.0.1.11", "10.0.2.10", "10.0.3.10"];
const [OUTSIDE, SNAT, FLOATING] = ["203.0.113.1", "203.0.113.10", "203.0.113.20"];

let lab: Lab;
const on = (name: string) => lab.on(name);
beforeAll(async () => {
  lab = await Lab.up(cloudWith("central", "iptables_hybrid"), { static: true });
  await Promise.all([
    ...["web2", "db1", "lan1", "outside"].flatMap((name) => [80, 5432].map((port) => on(name).listen(port))),
    ...[514, 515].map((port) => on("db1").listen(port, "udp")),
  ]);
  // The router holds the VLAN's gateway address.
  await on("outside").run("ovs-vsctl del-port eth0.300");
});
afterAll(() => lab?.down());

/** The source address that the server saw for a real packet, true for a ping, or undefined. */
async function really(from: string, to: string, service: string, seconds: number) {
  const [protocol, port] = service.split(" ");
  if (protocol === "icmp") return (await on(from).ping(to, { seconds: Math.ceil(seconds) })) || undefined;
  return on(from)[protocol as "tcp" | "udp"](to, Number(port), { seconds });
}

const trace = (from: string, to: string, service: string, node = on(from).info.node as string) =>
  traceFrom(lab, node, `${from === "outside" ? OUTSIDE : from} ${to} --${service}`);

/** Who sends what where, whether it is answered, and what the last sentence must say. */
type Case = [from: string, to: string, service: string, isAnswered: boolean, says: string];

const CASES: Case[] = [
  ["web1", DB1, "tcp 5432", true, "under rule postgres (ingress IPv4 tcp 5432 from group web) of security group db"],
  ["web2", DB1, "udp 514", true, "rule syslog"],
  ["web1", DB1, "icmp", true, "rule ping"],
  ["web1", LAN1, "icmp", true, "rule lan-in"],
  ["web2", "10.0.1.1", "icmp", true, "router edge answers it"],
  ["web2", "10.0.2.2", "icmp", true, "the DHCP server of network db answers it"],
  ["web1", OUTSIDE, "tcp 80", true, `as ${SNAT} by eth-ex (physnet1)`],
  ["web2", OUTSIDE, "tcp 80", true, `as ${FLOATING} by eth-ex (physnet1)`],
  ["web1", FLOATING, "tcp 80", true, `as ${SNAT}: port web2 takes it under rule http `],
  ["outside", FLOATING, "tcp 80", true, "port web2 takes it under rule http "],
  ["web1", "2001:db8:1::11", "tcp 80", true, "rule http6"],
  ["web1", "2001:db8:1::11", "icmp", false, "may not enter port web2"],
  ["web1", DB1, "tcp 80", false, "may not enter port db1, as no ingress rule of security group db allows it"],
  ["web2", DB1, "udp 515", false, "may not enter port db1"],
  ["web2", DB1, "icmp", false, "may not enter port db1"],
  ["web1", OUTSIDE, "tcp 5432", false, "may not leave port web1, as no egress rule of security group web allows it"],
  ["outside", FLOATING, "tcp 5432", false, "may not enter port web2"],
  ["web1", "2001:db8:1::11", "tcp 5432", false, "may not enter port web2"],
  ["web1", LAN1, "tcp 80", false, "port lan1 has stateless security groups, and no egress rule"],
  ["web2", "10.0.2.99", "icmp", false, "10.0.2.99"],
];
const ROUTED_IPV6: Case[] = [
  ["web1", "2001:db8:2::10", "tcp 5432", true, "rule postgres6"],
  ["web2", "2001:db8:2::1", "icmp", true, "router edge answers it"],
  ["web2", "2001:db8:2::10", "tcp 80", false, "may not enter port db1"],
];

async function expectAgreement([from, to, service, isAnswered, says]: Case, node?: string) {
  const label = `${from} to ${to}, ${service}`;
  const { verdict, summary, last_seen, traces } = await trace(from, to, service, node);
  const seenAs = await really(from, to, service, isAnswered ? 30 : 0.7);
  expect(summary, label).toContain(says);
  expect(seenAs !== undefined, label).toBe(isAnswered);
  expect(verdict === "delivered" || verdict === "leaves", summary).toBe(isAnswered);
  if (typeof seenAs === "string") expect(last_seen.source_ip, label).toBe(seenAs);
  return traces;
}

const EVERY_PAIR = Object.keys(ROUTING).flatMap((routing) => [
  [routing, "openvswitch"],
  [routing, "iptables_hybrid"],
]);
const PAIRS = LONG ? EVERY_PAIR : [0, 3, 6].map((index) => EVERY_PAIR[index]);

test.each(PAIRS)("verdicts agree with real packets, under %s routing and the %s driver", async (routing, driver) => {
  await lab.apply(cloudWith(routing as keyof typeof ROUTING, driver), "--yes");
  const cases = [...CASES, ...ROUTED_IPV6];
  const floatingAt = routing === "central" ? "n1" : "n2";
  const all = await Promise.all(
    cases.map((one) => expectAgreement(one, one[0] === "outside" ? floatingAt : undefined)),
  );
  // On nodes that have not drifted, what one expects of the next comes true.
  for (const traces of all)
    for (const { next, summary } of traces)
      if (next?.expected) expect(next.expected, summary).toBe(traces.at(-1).verdict);

  expect((await trace("outside", WEB1, "tcp 80", "n1")).summary).toContain("only a floating IP leads there");

  const { steps, told } = await trace("web2", OUTSIDE, "tcp 80");
  expect(steps.find(({ kind }) => kind === "router").router).toBe("edge");
  expect(steps.filter(({ kind }) => kind === "nat")).toMatchObject([{ field: "source", from: WEB2, to: FLOATING }]);
  expect(told("security")).toEqual([expect.stringContaining("egress of port web2 allowed: rule browse")]);
});

describe("with a central router", () => {
  const cloud = () => cloudWith("central", "openvswitch");
  const router = async () => ({ netns: /qrouter-\S+/.exec(await on("n1").run("ip netns"))?.[0] });
  beforeAll(() => lab.apply(cloud(), "--yes"));

  test("it names each place and table, the route, the tunnel and the host, and ends in one sentence", async () => {
    await really("web1", DB1, "tcp 5432", 30);
    const before = await on("n1").snapshot();
    const text = await on("n1").run("nucleon trace web1 db1 --tcp 5432");
    expect(text.split("\n\n")[0].match(/^[a-z][a-z-]*?(?=-?[0-9a-f]{8}|$| )/gm)).toEqual(
      "port qbr br-int qrouter br-int br-tun br-ul underlay".split(" "),
    );
    expect(text).toContain("LOCAL_SWITCHING → QOS → FROM_PORT → FIREWALL_SOURCE");
    expect(text).toMatch(
      /conntrack, zone \d+: a new connection[\s\S]*router edge, central[\s\S]*route 10.0.2.0\/24 dev qr-/,
    );
    expect(text.split("\n").at(-1)).toMatch(
      /^The packet from web1 to 10.0.2.10 \(tcp 5432\) leaves n1 for host n2 \(198.51.100.12\) by vxlan with key 200, where port db1 should take it under rule postgres .*\.$/,
    );
    const onward = await on("n2").sh(`${/^ {2}nucleon trace .*/m.exec(text)?.[0]} --verbose`);
    expect(onward).toMatch(/4 VXLAN_TUN_TO_LV: priority=1,tun_id=0xc8 actions=.* {2}# network db/);
    expect(onward.split("\n").at(-1)).toMatch(/^web1 reaches 10.0.2.10 \(tcp 5432\): port db1 takes it/);
    expect(await on("n1").snapshot()).toEqual(before);
  });

  test.each([
    [
      "another program's flow",
      "n2",
      "ovs-ofctl add-flow br-tun priority=99,tcp,tp_dst=5432,actions=drop",
      "ovs-ofctl --strict del-flows br-tun priority=99,tcp,tp_dst=5432",
      "another program's flow drops it in br-tun, table 0 CLASSIFY (priority=99,tcp,tp_dst=5432 actions=drop)",
    ],
    ["lost flows", "n2", "ovs-ofctl del-flows br-tun", "nucleon apply", "no flow matches it in br-tun"],
    [
      "a rule's lost flow",
      "n2",
      "ovs-ofctl del-flows br-int table=109",
      "nucleon apply",
      "the live filter refuses it against the stored rules (rule postgres",
    ],
    [
      "an iptables rule in the router",
      "router",
      "iptables -I FORWARD -p tcp -m multiport --dports 22,5000:6000 -j REJECT",
      "iptables -D FORWARD 1",
      "an iptables rule rejects it in qrouter-",
    ],
    [
      "an unreachable route",
      "router",
      `ip route add unreachable ${DB1}`,
      `ip route del ${DB1}`,
      `router edge has no route to ${DB1}`,
    ],
    [
      "a router that does not forward",
      "router",
      "sysctl -w net.ipv4.ip_forward=0",
      "sysctl -w net.ipv4.ip_forward=1",
      "router edge does not forward packets",
    ],
    [
      "the host's own filter on a guest's bridge",
      "n2",
      `iptables -I FORWARD -d ${DB1} -j DROP`,
      "iptables -D FORWARD 1",
      `(filter FORWARD: -d ${DB1}/32 -j DROP)`,
    ],
  ])("it finds %s", async (_, where, spoil, mend, says) => {
    const run = async (command: string) =>
      where === "router" ? on("n1").run(command, await router()) : on(where).run(command);
    await run(spoil);
    try {
      // The datapath's cache lags behind a change of flows.
      await on("n2").run("ovs-appctl revalidator/purge");
      await expectAgreement(["web1", DB1, "tcp 5432", false, says]);
    } finally {
      await run(mend);
    }
  });

  test("it says so when it cannot evaluate a rule", async () => {
    await on("n1").run("iptables -I FORWARD -m statistic --mode nth --every 2 --packet 0 -j DROP", await router());
    const { verdict, summary } = await trace("web1", DB1, "icmp");
    await on("n1").run("iptables -D FORWARD 1", await router());
    expect([verdict, summary]).toEqual(["unknown", expect.stringContaining("--mode cannot be evaluated")]);
  });

  test("it finds a spoofed source, a closed port, a port that is down and one that is not plugged", async () => {
    expect((await trace("web1", DB1, "icmp --source-ip 10.0.1.77")).summary).toContain("anti-spoofing drops it");
    await expectAgreement(["web1", "10.0.1.1", "tcp 22", false, "nothing listens on tcp 22 in router edge"]);
    const changed = cloud();
    changed.ports[2].admin_state_up = false;
    changed.ports.push({ name: "ghost", network_id: "web", fixed_ips: ["10.0.1.50"], "binding:host_id": "n2" });
    changed.routers[0].external_gateway_info = null;
    changed.floatingips = [];
    await lab.apply(changed, "--yes");
    const cases: Case[] = [
      ["web1", DB1, "tcp 5432", false, "port db1 is administratively down"],
      ["web1", "10.0.1.50", "icmp", false, "port ghost is not plugged into br-int on n2"],
      ["web1", OUTSIDE, "tcp 80", false, `router edge has no route to ${OUTSIDE}`],
    ];
    await Promise.all(cases.map((one) => expectAgreement(one)));
  });

  test.each([
    ["wbe1 db1", 'Did you mean "web1"?'],
    ["web2 db1", "run this command on n2"],
    ["web1 10.0.2.300", "is not an IP address"],
    ["web1 10.0.2.10:5432", "10.0.2.10 --tcp 5432"],
    ["web1 224.0.0.1", "unicast"],
    [`web1 ${WEB1}`, "own address"],
    ["web1 lan1 --ipv6", "has no IPv6 address"],
    ["web1 db1 --tcp 70000", "65535"],
    ["web1 db1 --tcp 1 --udp 2", "cannot also be provided"],
    ["web1 db1 --arriving physnet=physnet1,actions=drop", "--arriving"],
  ])("it refuses trace %s", async (words, says) => {
    const { status, error } = await on("n1").tryNucleon(`trace ${words}`);
    expect([status, `${error.message} ${error.hint}`]).toEqual([2, expect.stringContaining(says)]);
  });
});

test.each([
  ["central", "veths"],
  ["vpc v2", "patch ports"],
] as const)("under %s routing it follows GRE, Geneve, %s, extra routes and address pairs", async (routing, link) => {
  const cloud = cloudWith(routing, "openvswitch");
  Object.assign(cloud.config.agent, { tunnel_types: "vxlan,gre,geneve" });
  cloud.config.ovs.use_veth_interconnection = link === "veths";
  cloud.networks[1]["provider:network_type"] = "gre";
  cloud.networks[2]["provider:network_type"] = "geneve";
  cloud.ports[2].allowed_address_pairs = ["10.0.2.200", "10.7.0.0/24"];
  cloud.routers[0].routes = [
    { destination: "10.7.0.0/24", nexthop: DB1 },
    { destination: "10.8.0.0/24", nexthop: "10.0.2.77" },
    { destination: "10.9.0.0/24", nexthop: DB1 },
  ];
  await lab.apply(cloud, "--yes");
  await on("db1").sh("for ip in 10.0.2.200 10.7.0.1 10.9.0.1; do ip address replace $ip/32 dev eth0; done");
  const cases: Case[] = [
    ["web1", DB1, "tcp 5432", true, "rule postgres"],
    ["web2", "10.0.2.200", "tcp 5432", true, "port db1 takes it"],
    ["web1", "10.7.0.1", "tcp 5432", true, "port db1 takes it"],
    ["web1", "10.9.0.1", "tcp 5432", false, "port db1 may not answer from 10.9.0.1"],
    ["web1", "10.8.0.1", "icmp", false, routing === "central" ? "has the address 10.0.2.77" : "knows no MAC"],
    ["web1", LAN1, "icmp", true, "rule lan-in"],
    ["web1", OUTSIDE, "tcp 80", true, "by eth-ex"],
  ];
  await Promise.all(cases.map((one) => expectAgreement(one)));
  const { told } = await trace("web1", "10.7.0.1", "tcp 5432");
  expect(told("route")).toContainEqual(expect.stringContaining(`route 10.7.0.0/24 via ${DB1}`));
  expect(told("tunnel")).toEqual(["leaves for host n2 (198.51.100.12) by geneve with key 200"]);
  expect((await trace("web1", WEB2, "icmp")).told("tunnel")).toEqual([expect.stringContaining("by gre with key 100")]);
});

test("it finds a host that is gone from the underlay", async () => {
  await on("n2").run("ip link set eth-ul down");
  await on("n1").run("ovs-appctl tnl/neigh/flush");
  await expectAgreement(["web1", DB1, "tcp 5432", false, "198.51.100.12 of host n2 does not answer on the underlay"]);
});
