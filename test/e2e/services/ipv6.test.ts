import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { exampleCloud, Lab, waitFor } from "../support/lab.ts";

const MODES = { slaac: "slaac", stateless: "dhcpv6-stateless", stateful: "dhcpv6-stateful" };
const ADDRESS = {
  slaac: "2001:db8:1:0:f816:3eff:fe00:1",
  stateless: "2001:db8:2:0:f816:3eff:fe00:2",
  stateful: "2001:db8:3::10",
};
const GUESTS = Object.keys(MODES) as (keyof typeof MODES)[];
const [GATEWAY, BEYOND] = ["2001:db8:ff::10", "2001:db8:aa::1"];
/** The web and echoes. No rule lets DHCPv6, advertisements or neighbour discovery through. */
const RULES = ["ingress", "egress"].flatMap((direction) =>
  Object.entries({ IPv4: 8, IPv6: 128 }).flatMap(([ethertype, echo]) => [
    { direction, ethertype, protocol: "tcp", port_range_min: 80, port_range_max: 80 },
    { direction, ethertype, protocol: "icmp", port_range_min: echo },
  ]),
);

const PIPELINES: Record<string, object> = {
  standard: {},
  vpc: { pipeline: "vpc" },
  "vpc v2": { pipeline: "vpc", enable_vpc_v2: true },
};

/** A dual-stack network and a guest for each mode, over IPv6 tunnels of all three types. */
function ipv6Cloud(distributed = false, pipeline = "standard") {
  const cloud = exampleCloud();
  const types = ["vxlan", "geneve", "gre"];
  cloud.config.agent = { tunnel_types: types, enable_distributed_routing: true, ...PIPELINES[pipeline] };
  for (const [at, host] of cloud.hosts.entries()) host.local_ip = `2001:db8:ee::${11 + at}`;
  cloud.networks = [cloud.networks[0], ...GUESTS.map((name, at) => ({ name, "provider:network_type": types[at] }))];
  cloud.subnets = [
    cloud.subnets[0],
    { name: "public-v6", network_id: "public", cidr: "2001:db8:ff::/64", enable_dhcp: false },
    ...GUESTS.flatMap((name, at) => [
      { name: `${name}-v4`, network_id: name, cidr: `10.0.${at + 1}.0/24` },
      {
        name: `${name}-v6`,
        network_id: name,
        cidr: `2001:db8:${at + 1}::/64`,
        ipv6_ra_mode: MODES[name],
        ipv6_address_mode: MODES[name],
        dns_nameservers: [`2001:db8:53::${at + 1}`],
      },
    ]),
  ];
  cloud.security_groups = [{ name: "guests", security_group_rules: RULES }];
  cloud.ports = GUESTS.map((name, at) => ({
    name,
    network_id: name,
    mac_address: `fa:16:3e:00:00:0${at + 1}`,
    "binding:host_id": "n2",
    security_groups: ["guests"],
    ...(name === "stateful" && { fixed_ips: ["10.0.3.10", ADDRESS.stateful] }),
  }));
  const external_gateway_info = { network_id: "public", external_fixed_ips: ["203.0.113.10", GATEWAY] };
  cloud.routers = [{ name: "edge", distributed, interfaces: GUESTS, external_gateway_info }];
  cloud.floatingips = [];
  return cloud;
}

let lab: Lab;
const on = (name: string) => lab.on(name);
beforeAll(async () => {
  lab = await Lab.up(ipv6Cloud());
  await on("outside").sh(`ip address add ${BEYOND}/128 dev lo; ip route add 2001:db8::/46 via ${GATEWAY}`);
  await Promise.all(["outside", ...GUESTS].map((name) => on(name).listen(80)));
});
afterAll(() => lab?.down());

let clients = 0;

/** Asks as a new client, with an identity of its own. Returns what the server sent, under dhclient's names. */
async function dhcpv6(guest: string, ...flags: string[]): Promise<Record<string, string>> {
  const files = `/run/dhclient-${++clients}`;
  const script = `${files}.sh`;
  writeFileSync(on(guest).path(script), `#!/bin/sh\n[ -z "$new_dhcp6_server_id" ] || { env; echo end=; } >&2\n`, {
    mode: 0o755,
  });
  writeFileSync(on(guest).path(`${files}.leases`), `default-duid 00:02:00:00:7e:d9:00:${clients.toString(16)};\n`);
  const own = ["-sf", script, "-lf", `${files}.leases`, "-pf", `${files}.pid`, "-cf", "/dev/null"];
  const client = on(guest).spawn(["dhclient", "-6", "-d", ...flags, ...own, "eth0"]);
  await client.waitForOutput("end=", 30).finally(() => client.stop("SIGKILL"));
  return Object.fromEntries([...client.stderr.matchAll(/^new_(\w+)=(.*)$/gm)].map(([, name, value]) => [name, value]));
}

const defaultRoute = (guest: string) => on(guest).run("ip -6 route show default");

/** A link that comes up asks for routers, as at boot. */
async function boot(guest: string) {
  await on(guest).sh("ip link set eth0 down; ip link set eth0 up");
  await waitFor(() => defaultRoute(guest), `${guest} to hear a router`);
}

const radvdOf = async (node: string) => (await on(node).nucleon("ipv6 show slaac-v6")).subnet.advertised_by[0].pid;

describe.each([
  ["central", "standard"],
  ["distributed", "vpc v2"],
  ["distributed", "vpc"],
  ["distributed", "standard"],
])("behind a %s router in the %s pipeline", (kind, pipeline) => {
  const distributed = kind === "distributed";
  beforeAll(async () => {
    await lab.apply(ipv6Cloud(distributed, pipeline));
    await Promise.all(GUESTS.map(boot));
  });

  test("radvd runs wherever the router has a namespace, and a second apply changes nothing", async () => {
    expect([await radvdOf("n1"), await radvdOf("n2")].map(Boolean)).toEqual([
      true,
      distributed && pipeline !== "vpc v2",
    ]);
    expect((await lab.apply(ipv6Cloud(distributed, pipeline))).flatMap(({ changes }) => changes)).toEqual([]);
  });

  test("guests make their own address where they should, and get one default router", async () => {
    for (const guest of GUESTS) {
      const addresses = (await on(guest).run("ip -6 address show scope global")).match(/(?<=inet6 )[^/]+/g);
      expect(addresses).toEqual(guest === "stateful" ? null : [ADDRESS[guest]]);
      expect(await defaultRoute(guest)).toMatch(/^default via fe80::f816:\S+ dev eth0 proto ra [^\n]*$/);
    }
    const { guests } = (await on("n1").nucleon("ipv6 show stateless-v6")).subnet;
    expect(guests).toMatchObject([{ name: "stateless", addresses: [ADDRESS.stateless] }]);
  });

  test("DHCPv6 gives the stateless guest its settings, and the stateful one its address too", async () => {
    clients = 0;
    const [settings, lease] = await Promise.all([dhcpv6("stateless", "-S"), dhcpv6("stateful")]);
    expect(settings).toMatchObject({ dhcp6_name_servers: "2001:db8:53::2", dhcp6_domain_search: "openstacklocal." });
    expect(lease).toMatchObject({ ip6_address: ADDRESS.stateful, dhcp6_name_servers: "2001:db8:53::3" });
    await on("stateful").run(`ip address add ${lease.ip6_address}/128 dev eth0`);
  });

  test.each(GUESTS)(
    "the %s guest is routed to the others and to the outside, and back, under its own address",
    async (guest) => {
      const others = GUESTS.filter((other) => other !== guest).map((other) => ADDRESS[other]);
      for (const ip of [...others, BEYOND]) expect(await on(guest).tcp(ip, 80)).toBe(ADDRESS[guest]);
      expect(await on("outside").ping(ADDRESS[guest])).toBe(true);
      const mtu = Number(await on(guest).run("sysctl -n net.ipv6.conf.eth0.mtu"));
      expect(mtu).toBe(guest === "stateful" ? 1438 : 1430);
      expect(await on(guest).ping(BEYOND, { size: mtu - 48 })).toBe(true);
    },
  );

  test("no guest is redirected to another next hop", async () => {
    expect(await on("slaac").run("grep Icmp6InRedirects /proc/net/snmp6")).toMatch(/\s0$/);
  });

  test("IPv4 works beside it", async () => {
    await lab.lease();
    expect(await on("slaac").tcp("203.0.113.1", 80)).toBe("203.0.113.10");
    expect(await on("slaac").ping("10.0.3.10")).toBe(true);
  });
});

test.each([
  ["slaac", "none"],
  ["stateless", "other stateful"],
  ["stateful", "managed, other stateful"],
])("the advertisement on the %s network has the flags [%s], and its name server", async (guest, flags) => {
  const capture = on(guest).spawn(["tcpdump", "-c1", "--immediate-mode", "-nvi", "eth0", "icmp6 and ip6[40] = 134"]);
  await capture.waitForOutput("listening on");
  await on("n2").run(`kill -HUP ${await radvdOf("n2")}`);
  await capture.waitForOutput(/addr: 2001:db8:53::/);
  expect(capture.stdout).toContain(`Flags [${flags}]`);
});

test("an address that passes to another guest is leased to it at once", async () => {
  const cloud = ipv6Cloud(true);
  const mac = "fa:16:3e:00:00:09";
  cloud.ports[2].mac_address = mac;
  const [{ changes }] = await lab.apply(cloud);
  expect(changes).toContainEqual({ action: "delete", kind: "lease", id: expect.stringContaining(ADDRESS.stateful) });
  await on("stateful").sh(`ip link set eth0 down; ip link set eth0 address ${mac}`);
  await boot("stateful");
  expect((await dhcpv6("stateful")).ip6_address).toBe(ADDRESS.stateful);
});

test("a radvd that Neutron's agent left is replaced without its final advertisement", async () => {
  const n2 = on("n2");
  const { id } = (await n2.nucleon("l3 router show edge")).router;
  const file = `/var/lib/neutron/ra/${id}.radvd.conf`;
  mkdirSync(n2.path("/var/lib/neutron/ra"));
  writeFileSync(n2.path(file), readFileSync(n2.path(`/var/lib/neutron/radvd/${id}/radvd.conf`)));
  await n2.run(`kill -KILL ${await radvdOf("n2")}`);
  await n2.run(["radvd", "-C", file, "-p", "/run/radvd.pid", "-m", "syslog"], { netns: `qrouter-${id}` });
  const routes = on("slaac").spawn("ip -6 monitor route");
  const ping = await on("slaac").startPing(BEYOND);
  await n2.nucleon("apply");
  expect((await ping.stop()).lost).toBe(0);
  await routes.stop();
  expect(routes.stdout).not.toContain("Deleted default");
  expect((await n2.try(["pgrep", "-f", file])).stdout).toBe("");
  expect(existsSync(n2.path(file))).toBe(false);
});

test("an extra route leads to a prefix behind a guest, and a host route is advertised", async () => {
  const cloud = ipv6Cloud(true);
  cloud.ports[1].allowed_address_pairs = ["2001:db8:77::/64"];
  cloud.routers[0].routes = [{ destination: "2001:db8:77::/64", nexthop: ADDRESS.stateless }];
  cloud.subnets[3].host_routes = [{ destination: "2001:db8:77::/64", nexthop: "2001:db8:1::1" }];
  const capture = on("slaac").spawn(["tcpdump", "--immediate-mode", "-lnvi", "eth0", "icmp6 and ip6[40] = 134"]);
  await capture.waitForOutput("listening on");
  await lab.apply(cloud);
  await capture.waitForOutput(/route info option.*2001:db8:77::\/64/);
  await capture.stop();
  await on("stateless").run("ip address add 2001:db8:77::1/128 dev lo");
  expect(await on("slaac").tcp("2001:db8:77::1", 80)).toBe(ADDRESS.slaac);
});

describe("on an external network without an IPv6 subnet", () => {
  const withoutSubnet = (options: object) => {
    const cloud = ipv6Cloud();
    cloud.config.DEFAULT = options;
    cloud.subnets.splice(1, 1);
    cloud.routers[0].external_gateway_info.external_fixed_ips.pop();
    return cloud;
  };

  test("the default route is by ipv6_gateway", async () => {
    await on("outside").run("ip address add fe80::1/64 dev eth0");
    await lab.apply(withoutSubnet({ ipv6_gateway: "fe80::1" }));
    const netns = `qrouter-${(await on("n1").nucleon("l3 router show edge")).router.id}`;
    const linkLocal = /^qg-.*(fe80:[^/]+)/m.exec(await on("n1").run("ip -6 -brief address", { netns }))?.[1];
    await on("outside").run(`ip route replace 2001:db8::/46 via ${linkLocal} dev eth0`);
    expect(await on("slaac").tcp(BEYOND, 80)).toBe(ADDRESS.slaac);
  });

  test("or else the upstream router that advertises itself", async () => {
    await lab.apply(withoutSubnet({}));
    expect(await on("slaac").cannotPing(BEYOND)).toBe(true);
    const file = lab.file("upstream.conf", "interface eth0 { AdvSendAdvert on; };\n");
    await on("outside").run(["radvd", "-C", file, "-p", "/run/radvd.pid", "-m", "syslog"]);
    expect(await on("slaac").tcp(BEYOND, 80, { seconds: 30 })).toBe(ADDRESS.slaac);
    expect((await on("n1").tryNucleon("status")).status).toBe(0);
  });
});
