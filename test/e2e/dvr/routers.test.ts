import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Machine } from "../support/lab.ts";
import { distributedCloud, guest, named } from "./cloud.ts";

const [SNAT, FLOATING, OUTSIDE] = ["203.0.113.10", "203.0.113.20", "203.0.113.1"];
const cloud = distributedCloud();

let lab: Lab;
const on = (name: string) => lab.on(name);
beforeAll(async () => {
  lab = await Lab.up(cloud, { apply: true });
  await Promise.all([lab.lease(), ...["outside", "web2", "db2", "lan1"].map((name) => on(name).listen(80))]);
  await on("outside").run("ip -6 route add 2001:db8::/46 via 2001:db8:ff::10");
});
afterAll(() => lab?.down());

const kindsOfNamespace = async (node: string) =>
  [...(await on(node).run("ip netns list")).matchAll(/^(qrouter|snat|fip)-/gm)].map(([, kind]) => kind).sort();

/** The source MAC of the first frame that matches while `act` runs. */
async function senderSeen(machine: Machine, device: string, filter: string, act: () => Promise<unknown>) {
  const capture = machine.spawn(["tcpdump", "-c1", "--immediate-mode", "-ntle", "-i", device, filter]);
  await capture.waitForOutput("listening on");
  await act();
  await capture.waitForOutput(" > ");
  return capture.stdout.split(" ")[0];
}

test("each node has the namespaces of its part, and a second apply changes nothing", async () => {
  expect(await Promise.all(["n1", "n2", "n3"].map(kindsOfNamespace))).toEqual([
    ["fip", "qrouter", "snat"],
    ["fip", "qrouter"],
    ["fip", "qrouter"],
  ]);
  expect((await lab.apply(cloud)).flatMap(({ changes }) => changes)).toEqual([]);
});

test.each([
  ["on one node", "db1", "10.0.1.11", "10.0.2.10"],
  ["over a tunnel", "web2", "10.0.2.11", "10.0.1.11"],
  ["onto a VLAN", "web2", "10.0.3.10", "10.0.1.11"],
  ["over a tunnel, in IPv6", "web1", "2001:db8:2::11", "2001:db8:1::10"],
  ["onto a VLAN, in IPv6", "db1", "2001:db8:3::10", "2001:db8:2::10"],
  ["out through SNAT, from its own node", "web1", OUTSIDE, SNAT],
  ["out through SNAT, over a tunnel", "db2", OUTSIDE, SNAT],
  ["out through SNAT, over a VLAN", "lan1", OUTSIDE, SNAT],
  ["out in IPv6, untranslated", "db2", "2001:db8:ff::1", "2001:db8:2::11"],
  ["out under a floating IP", "web2", OUTSIDE, FLOATING],
  ["in to a floating IP", "outside", FLOATING, OUTSIDE],
  ["to a neighbour's floating IP", "web1", FLOATING, SNAT],
  ["to a floating IP on the same node", "db1", FLOATING, SNAT],
  ["to one's own floating IP", "web2", FLOATING, FLOATING],
])("routes %s", async (_, from, to, seenAs) => {
  expect(await on(from).tcp(to, 80)).toBe(seenAs);
});

test("a routed frame crosses under the node's DVR MAC, and arrives under the router's", async () => {
  const ping = () => on("web2").ping("10.0.3.10");
  expect(await senderSeen(on("n3"), "eth-ex", "vlan and icmp and src 10.0.1.11", ping)).toMatch(/^fa:16:3f:/);
  const arrived = await senderSeen(on("lan1"), "eth0", "icmp and src 10.0.1.11", ping);
  expect(await on("lan1").run("ip neigh show 10.0.3.1")).toContain(`lladdr ${arrived}`);
});

test("a caller learns the smaller MTU behind a floating IP", async () => {
  const { stdout } = await on("outside").try(`ping -n -c1 -w10 -Mdo -s1472 ${FLOATING}`);
  expect(stdout).toMatch(/From 203.0.113.20 .*mtu = 1400/);
});

test("east-west traffic and floating IPs go on while the SNAT node is cut off", async () => {
  const cables = (state: string) => on("n1").sh(`ip link set eth-ul ${state}; ip link set eth-ex ${state}`);
  await cables("down");
  try {
    for (const name of ["web2", "db2", "lan1", "outside"]) await on(name).run("ip neigh flush all");
    expect(await on("db2").cannotPing(OUTSIDE)).toBe(true);
    expect(await on("web2").tcp("10.0.2.11", 80)).toBe("10.0.1.11");
    expect(await on("web2").tcp("2001:db8:3::10", 80)).toBe("2001:db8:1::11");
    expect(await on("web2").tcp(OUTSIDE, 80)).toBe(FLOATING);
    expect(await on("outside").tcp(FLOATING, 80)).toBe(OUTSIDE);
  } finally {
    await cables("up");
  }
  expect(await on("db2").ping(OUTSIDE)).toBe(true);
});

test("finds a virtual IP on another node, follows routes behind a guest, and loses nothing meanwhile", async () => {
  const virtual = { db: ["10.0.2.50", "2001:db8:2::50"], lan: ["10.0.3.50", "2001:db8:3::50"] };
  Object.assign(named(cloud.ports, "db1"), { allowed_address_pairs: virtual.db });
  Object.assign(named(cloud.ports, "db2"), { allowed_address_pairs: [...virtual.db, "10.9.0.0/16"] });
  Object.assign(named(cloud.ports, "lan1"), { port_security_enabled: false });
  cloud.ports.push(guest("vip", "db", "", ...virtual.db));
  cloud.floatingips.push({ floating_ip_address: "203.0.113.50", floating_network_id: "public", port_id: "vip" });
  cloud.routers[0].routes = [{ destination: "10.9.0.0/16", nexthop: "10.0.2.11" }];
  const pings = await Promise.all([on("web1").startPing("10.0.2.11"), on("outside").startPing(FLOATING)]);
  await lab.apply(cloud);
  for (const ping of pings) expect((await ping.stop()).lost).toBe(0);

  for (const [name, [v4, v6]] of [
    ["db2", virtual.db],
    ["lan1", virtual.lan],
  ] as const) {
    await on(name).sh(`ip address add ${v4}/24 dev eth0; ip address add ${v6}/64 dev eth0 nodad preferred_lft 0`);
    expect(await on("web1").tcp(v4, 80)).toBe("10.0.1.10");
    expect(await on("web1").tcp(v6, 80)).toBe("2001:db8:1::10");
    // The other node's ARP request must not overwrite the guest's entry for its gateway.
    expect(await on(name).run("ip neigh")).not.toMatch(/[.:]1 dev eth0 lladdr fa:16:3f/);
  }
  expect(await on("outside").tcp("203.0.113.50", 80)).toBe(OUTSIDE);

  await on("db2").run("ip address add 10.9.0.1/32 dev lo");
  expect(await on("web2").ping("10.9.0.1")).toBe(true);
  expect(await on("db2").ping(OUTSIDE, { from: "10.9.0.1" })).toBe(true);
});

test("a guest that migrates takes its floating IP along, with its connections", async () => {
  const stream = await on("outside").stream(FLOATING, 80);
  Object.assign(named(cloud.ports, "web2"), { "binding:host_id": "n3" });
  await lab.plug("web2", "n3");
  await lab.apply(cloud);
  const { ports } = await on("n3").nucleon("port list");
  const gateway = ports.find((port) => port.device_owner.endsWith("agent_gateway") && port["binding:host_id"] === "n3");
  expect(await on("outside").run(`ip neigh show ${FLOATING}`)).toContain(gateway.mac_address);
  expect(await stream.echoes()).toBe(true);
  expect(await on("db1").tcp("10.0.1.11", 80)).toBe("10.0.2.10");
});

test("with dvr_no_external, floating IPs are served by the SNAT node", async () => {
  Object.assign(named(cloud.hosts, "n3"), { config: { DEFAULT: { agent_mode: "dvr_no_external" } } });
  await lab.apply(cloud);
  expect(await kindsOfNamespace("n3")).toEqual(["qrouter"]);
  expect(await on("outside").tcp(FLOATING, 80)).toBe(OUTSIDE);
  expect(await on("web2").tcp(OUTSIDE, 80)).toBe(FLOATING);
});

async function expectRouting(distributed: boolean, namespaces: string[][]) {
  cloud.routers[0].distributed = distributed;
  await lab.apply(cloud);
  expect(await Promise.all(["n1", "n2", "n3"].map(kindsOfNamespace))).toEqual(namespaces);
  expect(await on("db1").tcp("10.0.1.11", 80)).toBe("10.0.2.10");
  expect(await on("web1").tcp("2001:db8:3::10", 80)).toBe("2001:db8:1::10");
  expect(await on("db1").tcp(OUTSIDE, 80)).toBe(SNAT);
  expect(await on("outside").tcp(FLOATING, 80)).toBe(OUTSIDE);
}

test("the router can become central", () => expectRouting(false, [["qrouter"], [], []]));

test("DVR is turned off and on under traffic without loss", async () => {
  const pings = await Promise.all([on("db1").startPing("10.0.3.10"), on("outside").startPing(FLOATING)]);
  for (const command of ["dvr flows --off", "dvr flows"])
    await Promise.all(lab.nodes.map((node) => node.nucleon(command)));
  for (const ping of pings) expect((await ping.stop()).lost).toBe(0);
});

test("the router can become distributed again", () =>
  expectRouting(true, [["fip", "qrouter", "snat"], ["fip", "qrouter"], ["qrouter"]]));

test("a host that leaves takes its flows with it, and the others lose no packet", async () => {
  const routed = async () => (await on("n2").flows("br-tun")).filter((flow) => /table=9.*dl_src/.test(flow));
  expect(await routed()).toHaveLength(2);
  const ping = await on("web1").startPing("10.0.2.10");
  cloud.hosts.pop();
  cloud.ports = cloud.ports.filter((port) => port["binding:host_id"] !== "n3");
  cloud.floatingips = [];
  cloud.routers[0].routes = [];
  for (const node of ["n1", "n2"]) await on(node).nucleon(["apply", lab.file("two.yaml", cloud)]);
  expect((await ping.stop()).lost).toBe(0);
  expect(await routed()).toHaveLength(1);
});
