import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { distributedCloud, guest, named } from "../dvr/cloud.ts";
import { Lab } from "../support/lab.ts";

const [FLOATING, OUTSIDE] = ["203.0.113.20", "203.0.113.1"];

// web2 and lan2 move between n2 and n3. n3 filters with iptables, and the others with flows.
const cloud = distributedCloud();
Object.assign(cloud.config.agent, { l2_population: true, arp_responder: true });
named(cloud.hosts, "n3").config = { securitygroup: { firewall_driver: "iptables_hybrid" } };
cloud.security_groups = [
  {
    name: "movers",
    security_group_rules: [
      ...["IPv4", "IPv6"].map((ethertype) => ({ direction: "egress", ethertype })),
      { direction: "ingress", protocol: "icmp" },
      { direction: "ingress", ethertype: "IPv6", protocol: "ipv6-icmp" },
      { direction: "ingress", protocol: "tcp", port_range_min: 80, port_range_max: 80 },
    ],
  },
];
cloud.ports.push(
  { ...guest("web3", "web", "n2", "10.0.1.12"), security_groups: ["movers"] },
  guest("web4", "web", "n3", "10.0.1.13"),
  guest("lan2", "lan", "n2", "10.0.3.11"),
  guest("lan3", "lan", "n2", "10.0.3.12"),
);
named(cloud.ports, "web2").security_groups = ["movers"];
named(cloud.ports, "lan2").port_security_enabled = false;

/** From a third node, from either host, through each one's router, and from outside. */
const PATHS = [
  ...["web1", "web3", "web4", "db1", "db2"].map((from) => [from, "10.0.1.11"]),
  ["web1", "2001:db8:1::11"],
  ["outside", FLOATING],
  ...["lan1", "lan3", "web1", "db1", "db2"].map((from) => [from, "10.0.3.11"]),
];
const MOVERS = ["web2", "lan2"];

let lab: Lab;
const on = (name: string) => lab.on(name);
beforeAll(async () => {
  lab = await Lab.up(cloud, { apply: true, static: true });
  await Promise.all([on("web2").listen(80), on("web2").listen(81), on("outside").listen(80)]);
});
afterAll(() => lab?.down());

async function bind(host: string, migrating_to?: string) {
  for (const name of MOVERS)
    Object.assign(named(cloud.ports, name), { "binding:host_id": host, "binding:profile": { migrating_to } });
  return lab.apply(cloud);
}

const hypervisor = (...args: string[]) => Promise.all(MOVERS.map((name) => lab.command(["migrate", name, ...args])));

async function expectReached() {
  const answers = await Promise.all(PATHS.map(([from, ip]) => on(from).ping(ip)));
  expect(PATHS.filter((_, at) => !answers[at])).toEqual([]);
}

const tapOf = (name: string) => on(name).info.tap;
const migrationOn = async (node: string) => named((await on(node).tryNucleon("status")).ports, "web2").migration;
const trace = (node: string, from: string, to: string) => on(node).nucleon(["trace", from, to, "--icmp"]);

test("an aborted migration disturbs no traffic, and leaves every node as it was", async () => {
  await expectReached();
  const written = () =>
    Promise.all(
      lab.nodes.flatMap((node) =>
        ["br-int", "br-tun"].map(async (bridge) =>
          (await node.flows(bridge)).filter((one) => !/hard_timeout/.test(one)),
        ),
      ),
    );
  const before = await written();
  const pings = await Promise.all([on("outside").startPing(FLOATING), on("web1").startPing("10.0.1.11")]);
  await hypervisor("--node", "n3", "--prepare");
  await bind("n2", "n3");

  // The paused guest's tap gets no unicast, which it would replay on resuming. The broadcast shows that it is wired.
  const capture = on("n3").spawn(["tcpdump", "-ntl", "--immediate-mode", "-i", tapOf("lan2"), "icmp"]);
  await capture.waitForOutput("listening on");
  await expectReached();
  await on("lan1").try("ping -b -c1 -W0.1 10.0.3.255");
  await capture.waitForOutput("10.0.3.255");
  await capture.stop();
  expect(capture.stdout).not.toContain("> 10.0.3.11");

  await bind("n2");
  for (const ping of pings) expect((await ping.stop()).lost).toBe(0);
  await hypervisor("--abort");
  await lab.apply(cloud);
  expect(await written()).toEqual(before);
});

describe.each([
  ["standard", "n2", "n3", {}],
  ["vpc", "n3", "n2", { pipeline: "vpc", enable_vpc_v2: true }],
])("in the %s pipeline, from %s to %s", (_, source, destination, options) => {
  let streams: Awaited<ReturnType<ReturnType<typeof on>["stream"]>>[];

  test("a guest that is wired on both hosts is reached on the first", async () => {
    Object.assign(cloud.config.agent, options);
    await hypervisor("--node", destination, "--prepare");
    await bind(source, destination);
    await expectReached();
    streams = await Promise.all([
      ...["web1", "web3", "web4", "db1"].map((from) => on(from).stream("10.0.1.11", 80)),
      on("outside").stream(FLOATING, 80),
      on("web2").stream(OUTSIDE, 80),
    ]);
    expect(await trace(destination, destination === "n3" ? "web4" : "web3", "web2")).toMatchObject({
      verdict: "leaves",
      next: { host: source },
    });
    expect(await trace(destination, destination === "n3" ? "lan1" : "lan3", "lan2")).toMatchObject({
      verdict: "leaves",
      next: { host: source },
    });
    expect(await migrationOn(destination)).toEqual({ from: source, to: destination, resumed: false });
  });

  test("its RARP alone brings all traffic to the second, with its connections and its rules", async () => {
    await hypervisor("--node", destination);
    await expectReached();
    expect(await Promise.all(streams.map((stream) => stream.echoes()))).toEqual(streams.map(() => true));
    expect(await on("outside").tcp(FLOATING, 80)).toBe(OUTSIDE);
    expect(await on("web2").tcp(OUTSIDE, 80)).toBe(FLOATING);
    expect(await on("web2").tcp("10.0.1.11", 81)).toBe("10.0.1.11");
    expect(await on("web1").tcp("10.0.1.11", 81, { seconds: 1 })).toBeUndefined();
    expect(await trace(destination, destination === "n3" ? "web4" : "web3", "web2")).toMatchObject({
      verdict: "delivered",
    });
    expect(await trace(source, source === "n3" ? "web4" : "web3", "web2")).toMatchObject({
      verdict: "leaves",
      next: { host: destination },
    });
    for (const node of [source, destination]) expect(await migrationOn(node)).toMatchObject({ resumed: true });
  });

  test("its gratuitous ARP is passed on, and made into one for its floating IP", async () => {
    const heard = [on("outside"), on("web1")].map((one) => one.spawn("tcpdump -ntl --immediate-mode -i eth0 arp"));
    for (const capture of heard) await capture.waitForOutput("listening on");
    await on("web2").try("busybox arping -U -c1 -w1 -I eth0 10.0.1.11");
    await heard[0].waitForOutput(new RegExp(`who-has ${FLOATING} .*tell ${FLOATING}`));
    await heard[1].waitForOutput(/who-has 10.0.1.11 .*tell 10.0.1.11/);
    await Promise.all(heard.map((capture) => capture.stop()));
    expect(await on("outside").ping(FLOATING)).toBe(true);
  });

  test("finishing it loses nothing", async () => {
    const pings = await Promise.all([on("outside").startPing(FLOATING), on("db1").startPing("10.0.1.11")]);
    await bind(destination);
    for (const ping of pings) expect((await ping.stop()).lost).toBe(0);
    await expectReached();
    expect(await Promise.all(streams.map((stream) => stream.echoes()))).toEqual(streams.map(() => true));
    await Promise.all(streams.map((stream) => stream.close()));
  });
});
