// Advertisements and DHCPv6 in their three modes are in ../services/ipv6.test.ts.
import { afterAll, beforeAll, expect, test } from "vitest";
import { distributedCloud, guest, named } from "../dvr/cloud.ts";
import { Lab, waitFor } from "../support/lab.ts";

const [WEB2, DB1, DB2, LAN1] = ["2001:db8:1::11", "2001:db8:2::10", "2001:db8:2::11", "2001:db8:3::10"];
const [GATEWAY, OUTSIDE] = ["2001:db8:1::1", "2001:db8:ff::1"];

/** A second router has the same prefixes, and no gateway. Nothing but its advertisements ties it to n1. */
function dualStackCloud(agent: object = {}) {
  const cloud = distributedCloud();
  Object.assign(cloud.config.agent, { pipeline: "vpc", enable_vpc_v2: true }, agent);
  cloud.networks.push({ name: "twin-web" }, { name: "twin-db" });
  cloud.subnets.push(
    { network_id: "twin-web", cidr: "2001:db8:1::/64", enable_dhcp: false },
    { network_id: "twin-db", cidr: "2001:db8:2::/64", enable_dhcp: false },
  );
  cloud.ports.push(guest("twin1", "twin-web", "n2", WEB2), guest("twin2", "twin-db", "n3", DB2));
  cloud.routers.push({ name: "twin", distributed: true, interfaces: ["twin-web", "twin-db"] });
  return cloud;
}

let lab: Lab;
const on = (name: string) => lab.on(name);
beforeAll(async () => {
  lab = await Lab.up(dualStackCloud(), { apply: true, static: true });
  await Promise.all([
    ...["outside", "web2", "db1", "db2", "lan1"].map((name) => on(name).listen(80)),
    on("twin2").listen(81),
  ]);
  await on("outside").run("ip -6 route add 2001:db8::/46 via 2001:db8:ff::10");
});
afterAll(() => lab?.down());

const hopLimitFrom = async (ip: string) =>
  Number(/ttl=(\d+)/.exec(await on("web2").run(["ping", "-n", "-c1", "-w15", ip]))?.[1]);
const advertisedRouter = (name: string) =>
  waitFor(async () => /via (fe80\S+)/.exec(await on(name).run("ip -6 route show default proto ra"))?.[1]);

/** Has a guest check a neighbour that it knows, and returns the entry once that is settled. */
async function probe(name: string, ip: string) {
  const entry = () => on(name).run(`ip neighbour show ${ip}`);
  await on(name).run(`ip neighbour change ${ip} lladdr ${/lladdr (\S+)/.exec(await entry())?.[1]} dev eth0 nud probe`);
  return waitFor(async () => (await entry()).match(/^(?!.*PROBE).+/)?.[0]);
}

test("compute nodes have no namespace, and a second apply changes nothing", async () => {
  const namespaces = await Promise.all(lab.nodes.map((node) => node.run("ip netns list")));
  expect(namespaces.map((list) => list.match(/^(qrouter|snat|fip)/gm)?.sort())).toEqual([
    ["qrouter", "qrouter", "snat"],
    undefined,
    undefined,
  ]);
  expect((await lab.apply(dualStackCloud())).flatMap(({ changes }) => changes)).toEqual([]);
});

test.each([
  ["on one node", "web2", DB1, 80, WEB2],
  ["over a tunnel", "web2", DB2, 80, WEB2],
  ["onto a VLAN", "db1", LAN1, 80, DB1],
  ["from the node that advertises", "web1", DB2, 80, "2001:db8:1::10"],
  ["for another tenant with the same addresses", "twin1", DB2, 81, WEB2],
  ["out, untranslated", "lan1", OUTSIDE, 80, LAN1],
  ["in", "outside", WEB2, 80, OUTSIDE],
  ["IPv4 beside it", "outside", "203.0.113.20", 80, "203.0.113.1"],
])("routes %s", async (_, from, to, port, seenAs) => {
  expect(await on(from).tcp(to, port)).toBe(seenAs);
});

test("a gateway answers ping, each router decrements the hop limit, and tenants stay apart", async () => {
  const targets = [GATEWAY, `${await advertisedRouter("web2")}%eth0`, "2001:db8:2::1", DB1, DB2, OUTSIDE];
  expect(await Promise.all(targets.map(hopLimitFrom))).toEqual([64, 64, 64, 63, 63, 63]);
  expect((await on("web2").try(`ping -c1 -w1 -t1 ${DB1}`)).status).toBe(1);
  expect(await Promise.all([DB1, OUTSIDE].map((ip) => on("twin1").cannotPing(ip)))).toEqual([true, true]);
});

test("a link-local sender is not routed", async () => {
  const own = /fe80[^/]+/.exec(await on("web2").run("ip -6 -br address show eth0"))?.[0];
  const heard = on("db1").spawn("tcpdump -ln --immediate-mode -Q in -i eth0 icmp6 and ip6[40] = 128");
  await heard.waitForOutput("listening on");
  await on("web2").try(`ping -c1 -w1 -I ${own}%eth0 ${DB1}`);
  await on("web2").ping(DB1);
  await heard.waitForOutput(WEB2);
  await heard.stop();
  expect(heard.stdout).not.toContain("fe80");
});

test.each([
  ["web1", GATEWAY],
  ["twin1", GATEWAY],
  ["lan1", "2001:db8:3::1"],
])("%s's probe of its gateway is confirmed, as by a router", async (name, ip) => {
  await on(name).ping(ip);
  expect(await probe(name, ip)).toContain("router REACHABLE");
});

test("with the advertising node cut off, guests find their gateway anew and lose no packet", async () => {
  const router = await advertisedRouter("web2");
  await on("n1").sh("ip link set eth-ul down; ip link set eth-ex down");
  try {
    await on("web2").sh("sysctl -w net.ipv6.neigh.eth0.retrans_time_ms=300; ip neighbour flush all");
    expect(await on("web2").ping(`${router}%eth0`)).toBe(true);
    expect(await on("web2").ping(GATEWAY)).toBe(true);
    const ping = await on("web2").startPing(DB2);
    // Nobody confirms these, so the guest gives its gateway up under traffic, and asks again.
    await Promise.all([router, GATEWAY].map((ip) => probe("web2", ip)));
    expect((await ping.stop()).lost).toBe(0);
    expect(await on("db1").tcp(LAN1, 80)).toBe(DB1);
    const lifetime = /expires (\d+)sec/.exec(await on("web2").run("ip -6 route show default proto ra"))?.[1];
    expect(Number(lifetime)).toBeGreaterThan(3600);
  } finally {
    await on("n1").sh("ip link set eth-ul up; ip link set eth-ex up");
  }
});

test("extra routes lead to a guest, to several, and to a virtual IP wherever it is", async () => {
  const cloud = dualStackCloud();
  const virtual = "2001:db8:2::50";
  for (const name of ["db1", "db2"]) named(cloud.ports, name).allowed_address_pairs = [virtual, "2001:db8:70::/44"];
  cloud.routers[0].routes = [
    { destination: "2001:db8:70::/44", nexthop: virtual },
    { destination: "2001:db8:73::/48", nexthop: DB1 },
    { destination: "2001:db8:74::/48", nexthop: DB1 },
    { destination: "2001:db8:74::/48", nexthop: DB2 },
  ];
  await lab.apply(cloud);
  const hold = (name: string, ...addresses: string[]) =>
    on(name).sh(addresses.map((ip) => `ip address add ${ip} dev eth0 nodad preferred_lft 0`).join(";"));
  await hold("db1", "2001:db8:71::1", "2001:db8:73::1", "2001:db8:74::1");
  await hold("db2", virtual, "2001:db8:72::1", "2001:db8:74::1");
  for (const ip of [virtual, "2001:db8:72::1", "2001:db8:73::1", "2001:db8:74::1"])
    expect(await on("web2").tcp(ip, 80)).toBe(WEB2);

  await on("db2").run(`ip address del ${virtual}/128 dev eth0`);
  await on("db1").sh(`sysctl -w net.ipv6.conf.eth0.ndisc_notify=1; ip address add ${virtual} dev eth0`);
  await waitFor(() => on("web2").cannotPing("2001:db8:72::1"), "the announcement to be heard");
  expect(await on("lan1").ping("2001:db8:71::1")).toBe(true);
});

test("the IPv6 isolation CIDRs drop, but for the external subnet, and a hidden subnet is warned of", async () => {
  const beyond = "2001:db8:ff:7::1";
  await on("outside").sh(`ip link set lo up; ip address add ${beyond} dev lo`);
  expect(await on("web2").ping(beyond)).toBe(true);
  const agent = { isolate_tenant_cidrs_v6: "2001:db8:ff::/48", isolate_sys_security_cidrs_v6: `${DB2}/128` };
  const [{ warnings }] = await lab.apply(dualStackCloud(agent));
  expect(warnings).toContainEqual(expect.stringMatching(/db-v6 .*isolate_sys_security_cidrs_v6/));
  expect(await Promise.all([beyond, DB2].map((ip) => on("web2").cannotPing(ip)))).toEqual([true, true]);
  expect(await Promise.all([OUTSIDE, DB1].map((ip) => on("web2").ping(ip)))).toEqual([true, true]);
});

test("a guest that migrates takes its floating IP along, with its connections in both versions", async () => {
  const cloud = dualStackCloud();
  await lab.apply(cloud);
  const streams = await Promise.all([on("outside").stream("203.0.113.20", 80), on("lan1").stream(WEB2, 80)]);
  named(cloud.ports, "web2")["binding:host_id"] = "n3";
  await lab.plug("web2", "n3");
  await lab.apply(cloud);
  for (const stream of streams) expect(await stream.echoes()).toBe(true);
});

test("with dvr_no_external, the floating IP is served by the SNAT node", async () => {
  const cloud = dualStackCloud();
  named(cloud.ports, "web2")["binding:host_id"] = "n3";
  named(cloud.hosts, "n3").config = { DEFAULT: { agent_mode: "dvr_no_external" } };
  await lab.apply(cloud);
  expect((await on("n3").flows("br-router")).join()).not.toContain("203.0.113.20");
  expect(await on("outside").tcp("203.0.113.20", 80)).toBe("203.0.113.1");
  expect(await on("web2").tcp("203.0.113.1", 80)).toBe("203.0.113.20");
});
