// One cloud with three address scopes, and ports of none, on every kind of router.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { connect, PORT, type Probe, ping, runAll, SILENCE, transfer } from "./agreement/probes.ts";
import { Lab, waitFor } from "./support/lab.ts";

const DISTRIBUTED = { enable_distributed_routing: true };
const KINDS = {
  central: { agent: {}, router: { distributed: false } },
  HA: { agent: {}, router: { distributed: false, ha: true } },
  distributed: { agent: DISTRIBUTED, router: { distributed: true } },
  vpc: { agent: { ...DISTRIBUTED, pipeline: "vpc", enable_vpc_v2: true }, router: { distributed: true } },
};
type Kind = keyof typeof KINDS;

const [OUTSIDE, OUTSIDE6, FAR] = ["203.0.113.1", "2001:db8:ff::1", "198.18.0.1"];
const [GATEWAY, GATEWAY6, PLAIN_GATEWAY, N2_GATEWAY] = [
  "203.0.113.10",
  "2001:db8:ff::10",
  "203.0.113.11",
  "203.0.113.202",
];
const [RED_FIP, OPEN_FIP, PLAIN_FIP, VIP_FIP, FORWARDING] = [21, 22, 23, 24, 25].map((last) => `203.0.113.${last}`);

/** Network N is 10.0.N.0/24 and 2001:db8:N::/64. `campus` is the external network's scope. */
const NETWORKS = {
  open: [1, "campus"],
  far: [2, "campus"],
  red: [3, "red"],
  rose: [4, "red"],
  none: [5],
  plain: [6, "red"],
} as const;

/** Each guest's network, host number and node. */
const GUESTS = {
  open1: ["open", 11, "n2"],
  open2: ["open", 12, "n1"],
  open3: ["open", 13, "n2"],
  open4: ["open", 14, "n2"],
  open5: ["open", 15, "n1"],
  far1: ["far", 11, "n2"],
  red1: ["red", 11, "n2"],
  red2: ["red", 12, "n2"],
  rose1: ["rose", 11, "n1"],
  none1: ["none", 11, "n2"],
  plain1: ["plain", 11, "n2"],
  plain2: ["plain", 12, "n2"],
} as const;
type Guest = keyof typeof GUESTS;

const v4 = (guest: Guest) => `10.0.${NETWORKS[GUESTS[guest][0]][0]}.${GUESTS[guest][1]}`;
const v6 = (guest: Guest) => `2001:db8:${NETWORKS[GUESTS[guest][0]][0]}::${GUESTS[guest][1]}`;
const VIP = "10.0.1.99";

function cloudOf(kind: Kind, { scoped = true } = {}) {
  const subnet = (network_id: string, cidr: string, scope?: string) => ({
    name: `${network_id} ${cidr}`,
    network_id,
    cidr,
    enable_dhcp: false,
    subnetpool_id: scope && `${scope}${cidr.includes(":") ? 6 : 4}`,
  });
  const scopes = ["campus", "red"].flatMap((name) =>
    [4, 6].map((ip_version) => ({ name: name + ip_version, ip_version })),
  );
  const prefixes = { 4: ["10.0.0.0/16", "203.0.113.0/24"], 6: ["2001:db8::/32"] };
  const router = (name: string, interfaces: string[], gateway: object) => ({
    name,
    interfaces,
    ...KINDS[kind].router,
    external_gateway_info: { network_id: "public", ...gateway },
  });
  const floating = (floating_ip_address: string, fields: object) => ({
    floating_ip_address,
    floating_network_id: "public",
    ...fields,
  });
  const forwarding = (external_port: number, internal_port_id: Guest) => ({
    protocol: "tcp",
    external_port,
    internal_port_id,
    internal_port: PORT,
  });
  return {
    config: { ovs: { bridge_mappings: "physnet1:br-ex" }, agent: { tunnel_types: "vxlan", ...KINDS[kind].agent } },
    hosts: [1, 2].map((number) => ({
      name: `n${number}`,
      local_ip: `198.51.100.1${number}`,
      uplinks: { "br-ex": "eth-ex" },
      roles: number === 1 || kind === "HA" ? ["l3"] : [],
    })),
    address_scopes: scopes,
    subnetpools: scopes.map(({ name, ip_version }) => ({
      name,
      prefixes: prefixes[ip_version],
      address_scope_id: scoped ? name : null,
    })),
    networks: [
      {
        name: "public",
        "router:external": true,
        "provider:network_type": "flat",
        "provider:physical_network": "physnet1",
      },
      ...Object.keys(NETWORKS).map((name) => ({ name, mtu: 1400, port_security_enabled: false })),
    ],
    subnets: [
      { ...subnet("public", "203.0.113.0/24", "campus"), pinned_ips: { fg: { n2: N2_GATEWAY } } },
      subnet("public", "2001:db8:ff::/64", "campus"),
      ...Object.entries(NETWORKS).flatMap(([name, [number, scope]]) => [
        subnet(name, `10.0.${number}.0/24`, scope),
        subnet(name, `2001:db8:${number}::/64`, scope),
      ]),
    ],
    ports: [
      ...Object.entries(GUESTS).map(([name, [network_id, , host]]) => ({
        name,
        network_id,
        "binding:host_id": host,
        fixed_ips: [v4(name as Guest), v6(name as Guest)],
      })),
      { name: "vip", network_id: "open", fixed_ips: [VIP] },
    ],
    routers: [
      router("edge", ["open", "far", "red", "rose", "none"], { external_fixed_ips: [GATEWAY, GATEWAY6] }),
      router("no-snat", ["plain"], { external_fixed_ips: [PLAIN_GATEWAY, "2001:db8:ff::11"], enable_snat: false }),
    ],
    floatingips: [
      floating(RED_FIP, { port_id: "red2" }),
      floating(OPEN_FIP, { port_id: "open3" }),
      floating(PLAIN_FIP, { port_id: "plain2" }),
      floating(VIP_FIP, { port_id: "vip" }),
      floating(FORWARDING, { port_forwardings: [forwarding(PORT, "open4"), forwarding(81, "red1")] }),
    ],
  };
}

const seenAs = (ip: string) => `seen as ${ip}`;
const viaPort81: Probe = {
  what: "connect to the forwarding into red",
  send: async (from) => seenAs(await from.tcp(FORWARDING, 81, { seconds: 2 })),
};

type Check = [from: string, probe: Probe, outcome: string];

/** Shut by the scopes alone. Each has a sender of its own where it can, since silence takes time. */
const CROSSINGS = (): [string, Probe][] =>
  (
    [
      ["red1", v4("open1")],
      ["rose1", v6("open1")],
      ["open1", v4("red1")],
      ["open2", v6("red1")],
      ["none1", v4("rose1")],
      ["far1", v4("none1")],
      ["red2", v4("open2")],
      ["open4", v6("none1")],
      ["red1", OUTSIDE6],
      ["outside", v6("red1")],
      ["plain1", OUTSIDE],
      ["outside", v4("plain1")],
    ] as const
  ).map(([from, to]) => [from, ping(to, { seconds: 1 })]);

const CHECKS: Record<string, () => Check[]> = {
  "routes within a scope, and never from one to another": () => [
    ["red1", connect(v4("rose1")), seenAs(v4("red1"))],
    ["red1", connect(v6("rose1")), seenAs(v6("red1"))],
    ["open2", connect(v4("far1")), seenAs(v4("open2"))],
    ...CROSSINGS().map(([from, probe]): Check => [from, probe, SILENCE]),
  ],
  "uses no NAT within the external network's scope, either way": () => [
    ["open1", connect(OUTSIDE), seenAs(v4("open1"))],
    ["open1", connect(OUTSIDE6), seenAs(v6("open1"))],
    ["open2", connect(FAR), seenAs(v4("open2"))],
    ["far1", connect(FAR), seenAs(v4("far1"))],
    ["far1", transfer(FAR), "complete"],
    ["outside", connect(v4("open1")), seenAs(OUTSIDE)],
    ["outside", connect(v6("open1")), seenAs(OUTSIDE6)],
    ["outside", connect(v4("far1")), seenAs(OUTSIDE)],
    ["outside", ping("10.0.2.1"), "answered"],
    ["outside", ping(v4("far1"), { size: 1500 }), "too big for 1400"],
  ],
  "leads out of other scopes by SNAT, and both ways by floating IPs and forwardings": () => [
    ["rose1", connect(OUTSIDE), seenAs(GATEWAY)],
    ["none1", connect(OUTSIDE), seenAs(GATEWAY)],
    ["red2", connect(OUTSIDE), seenAs(RED_FIP)],
    ["plain2", connect(OUTSIDE), seenAs(PLAIN_FIP)],
    ["plain1", connect(PLAIN_FIP), seenAs(PLAIN_GATEWAY)],
    ["open3", connect(OUTSIDE), seenAs(OPEN_FIP)],
    ...[RED_FIP, OPEN_FIP, PLAIN_FIP, VIP_FIP, FORWARDING].map(
      (ip): Check => ["outside", connect(ip), seenAs(OUTSIDE)],
    ),
    ["outside", viaPort81, seenAs(OUTSIDE)],
  ],
  "lets guests call the router's own floating IPs, from any scope and node": () =>
    [RED_FIP, OPEN_FIP, VIP_FIP, FORWARDING].flatMap((ip) =>
      ["open1", "open2", "none1"].map((from): Check => [from, connect(ip), seenAs(GATEWAY)]),
    ),
};

let lab: Lab;

const expectOutcomes = (checks: Check[], outcomes: Map<Probe, string>) =>
  expect(checks.map(([from, probe]) => `${from}: ${probe.what}: ${outcomes.get(probe)}`)).toEqual(
    checks.map(([from, probe, wanted]) => `${from}: ${probe.what}: ${wanted}`),
  );

beforeAll(async () => {
  lab = await Lab.up(cloudOf("central"), { static: true });
  await lab.on("outside").sh(`ip link set lo up; ip address add ${FAR} dev lo
    ip route add 10.0.0.0/16 via ${GATEWAY}; ip route add 10.0.6.0/24 via ${PLAIN_GATEWAY}
    ip route add 2001:db8::/40 via ${GATEWAY6}`);
  await lab.on("open5").run(`ip address add ${VIP}/32 dev eth0`);
  await lab.on("red1").run(`ip address add 10.0.1.77/32 dev eth0`);
  await Promise.all(["outside", ...Object.keys(GUESTS)].map((name) => lab.on(name).listen(PORT)));
});
afterAll(() => lab?.down());

test("without the scopes, all of that is routed; with them, an open connection across ends too", async () => {
  await lab.apply(cloudOf("central", { scoped: false }));
  const checks = CROSSINGS().map(([from, probe]): Check => [from, probe, "answered"]);
  expectOutcomes(checks, await runAll(lab, checks));

  const stream = lab.on("red1").spawn(`ping -nO -i0.1 ${v4("open1")}`);
  await stream.waitForOutput("bytes from");
  await lab.apply(cloudOf("central"));
  await stream.waitForOutput(/(no answer yet.*\n){10}/);
  await stream.stop();
});

test("an open connection gets SNAT when its subnet leaves the external network's scope", async () => {
  await lab.apply(cloudOf("central"));
  const capture = lab.on("outside").spawn("tcpdump -lni eth0 icmp");
  await capture.waitForOutput("listening on");
  const stream = lab.on("open1").spawn(`ping -ni0.1 ${OUTSIDE}`);
  await capture.waitForOutput(`IP ${v4("open1")} >`);
  await lab.apply(cloudOf("central", { scoped: false }));
  await capture.waitForOutput(`IP ${GATEWAY} >`);
  await Promise.all([stream.stop(), capture.stop()]);
});

describe.each(Object.keys(KINDS) as Kind[])("a router that is %s", (kind) => {
  const isDirect = KINDS[kind].router.distributed;
  const checks = Object.entries(CHECKS).map(([name, make]) => ({ name, list: make() }));
  let outcomes: Map<Probe, string>;

  beforeAll(async () => {
    await lab.apply(cloudOf(kind));
    const outside = lab.on("outside");
    await outside.sh(`ip neighbour flush all; ip route replace 10.0.2.0/24 via ${isDirect ? N2_GATEWAY : GATEWAY}`);
    for (const ip of [v4("open1"), PLAIN_FIP]) await waitFor(() => outside.ping(ip), "the routers");
    outcomes = await runAll(
      lab,
      checks.flatMap(({ list }) => list),
    );
  });

  test.each(checks)("$name", ({ list }) => expectOutcomes(list, outcomes));

  test("does not take a forged source for one of the external scope", async () => {
    const capture = lab.on("outside").spawn(`tcpdump -lni eth0 -c1 udp port 4001`);
    await capture.waitForOutput("listening on");
    for (const source of ["10.0.1.77", v4("red1")])
      await lab.on("red1").run(["socat", "-u", "-", `UDP:${OUTSIDE}:4001,bind=${source}`], { input: "hello" });
    await capture.waitForOutput(`IP ${GATEWAY}.`);
  });

  // One node's trace ends at the tunnel, and an HA router may be active on either.
  if (kind !== "HA")
    test("is traced, with the names of the scopes", async () => {
      const trace = (from: string, to: string) => lab.on("n1").tryNucleon(["trace", from, to]);
      expect(await trace("rose1", v4("open2"))).toMatchObject({
        verdict: "dropped",
        summary: expect.stringContaining("from address scope red4 and goes to address scope campus4"),
      });
      expect(await trace("open2", OUTSIDE)).toMatchObject({ last_seen: { source_ip: v4("open2") } });
    });

  if (isDirect)
    test("carries the external scope's traffic while the SNAT namespace is cut off", async () => {
      const { router } = await lab.on("n1").nucleon("l3 router show edge");
      await lab.on("n1").sh(`ip netns exec snat-${router.id} sysctl -qw net.ipv4.ip_forward=0`);
      const direct: Check[] = [
        ["far1", connect(FAR), seenAs(v4("far1"))],
        ["outside", connect(v4("far1")), seenAs(OUTSIDE)],
        ["none1", ping(OUTSIDE, { seconds: 1 }), SILENCE],
      ];
      expectOutcomes(direct, await runAll(lab, direct));
      await lab.on("n1").sh(`ip netns exec snat-${router.id} sysctl -qw net.ipv4.ip_forward=1`);
    });

  test("is left alone by a second apply", async () => {
    for (const result of await lab.apply(cloudOf(kind))) expect(result).toMatchObject({ changed: false, warnings: [] });
  });
});
