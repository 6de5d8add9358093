import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { named } from "../dvr/cloud.ts";
import { Lab, waitFor } from "../support/lab.ts";
import { vpcCloud } from "./cloud.ts";

const OUTSIDE = "203.0.113.1";
/** An address beyond the external gateway. */
const FAR = "198.18.0.1";

let lab: Lab;
const on = (name: string) => lab.on(name);
const namespacesOn = async (name: string) =>
  (await on(name).run("ls /run/netns")).split("\n").flatMap((netns) => netns.match(/^\w+/) ?? []);
const ttlFrom = async (guest: string, ip: string) =>
  Number(/ttl=(\d+)/.exec(await on(guest).run(["ping", "-n", "-c1", "-w15", ip]))?.[1]);
const all = async (checks: Promise<unknown>[]) => expect(await Promise.all(checks)).toEqual(checks.map(() => true));

beforeAll(async () => {
  lab = await Lab.up(vpcCloud(), { apply: true, datapath: "netdev" });
  await lab.lease();
  await on("outside").sh(`ip link set lo up; ip address add ${FAR} dev lo`);
  // Each tenant listens on a port of its own, so a packet in the wrong one's network finds nobody.
  await Promise.all([
    ...["outside", "web1", "web2", "db1", "db2", "lan1"].map((name) => on(name).listen(80)),
    ...["twin1", "twin2"].map((name) => on(name).listen(81)),
  ]);
});
afterAll(() => lab?.down());

/** Each is a TCP connection: who opens it, to where, and the address that the server must see. */
const WITHOUT_SNAT_NODE = [
  ["web2", "10.0.2.10", 80, "10.0.1.11"],
  ["web2", "10.0.2.11", 80, "10.0.1.11"],
  ["db1", "10.0.2.11", 80, "10.0.2.10"],
  ["db1", "10.0.3.10", 80, "10.0.2.10"],
  ["lan1", "10.0.1.11", 80, "10.0.3.10"],
  ["twin1", "10.0.2.11", 81, "10.0.1.11"],
  ["twin2", "10.0.1.11", 81, "10.0.2.11"],
  ["web2", FAR, 80, "203.0.113.20"],
  ["twin1", OUTSIDE, 80, "203.0.113.21"],
  ["outside", "203.0.113.20", 80, OUTSIDE],
  ["outside", "203.0.113.22", 81, OUTSIDE],
  ["web2", "203.0.113.21", 81, "203.0.113.20"],
  ["web2", "203.0.113.22", 81, "203.0.113.20"],
] as const;
const WITH_SNAT_NODE = [
  ["web2", "10.0.1.10", 80, "10.0.1.11"],
  ["web1", "10.0.2.11", 80, "10.0.1.10"],
  ["web1", FAR, 80, "203.0.113.10"],
  ["db1", FAR, 80, "203.0.113.10"],
  ["lan1", OUTSIDE, 80, "203.0.113.10"],
  ["db2", "203.0.113.20", 80, "203.0.113.10"],
] as const;

async function expectConnections(list: readonly (readonly [string, string, number, string])[]) {
  const seen = await Promise.all(list.map(async ([from, ip, port]) => [from, ip, port, await on(from).tcp(ip, port)]));
  expect(seen).toEqual(list);
}

const packetChecks = () => expectConnections([...WITHOUT_SNAT_NODE, ...WITH_SNAT_NODE]);

async function withSnatNodeCutOff(check: () => Promise<void>) {
  await on("n1").sh("ip link set eth-ul down; ip link set eth-ex down");
  try {
    for (const guest of ["web2", "db1", "outside"]) await on(guest).run("ip neighbour flush all");
    await check();
    expect(await on("db1").cannotPing(OUTSIDE)).toBe(true);
  } finally {
    await on("n1").sh("ip link set eth-ul up; ip link set eth-ex up");
  }
}

describe("routing in OpenFlow alone", () => {
  test("the packet checks pass, with no namespace on a compute node", async () => {
    await packetChecks();
    expect([await namespacesOn("n2"), await namespacesOn("n3")]).toEqual([[], []]);
    expect(new Set(await namespacesOn("n1"))).toEqual(new Set(["qdhcp", "snat"]));
    for (const { changed } of await lab.apply(vpcCloud())) expect(changed).toBe(false);
  });

  test("a gateway answers ping, and each router decrements the TTL", async () => {
    const targets = ["10.0.1.1", "10.0.2.1", "10.0.2.10", "10.0.2.11", "10.0.3.10", OUTSIDE, "203.0.113.22"];
    expect(await Promise.all(targets.map((ip) => ttlFrom("web2", ip)))).toEqual([64, 64, 63, 63, 63, 63, 62]);
    expect((await on("web2").try("ping -c1 -w1 -t1 10.0.2.10")).status).toBe(1);
    await all([on("web2").ping("10.0.2.11", { size: 1372 }), on("twin1").cannotPing("10.0.2.10")]);
  });

  test("a routed frame comes from the interface's MAC, and reaches no other guest", async () => {
    const gateway = (await on("db2").run("ip -br neighbour show 10.0.2.1")).match(/\S+:\S+/)?.[0];
    const [receiver, bystander] = ["db2", "db1"].map((name) =>
      on(name).spawn("tcpdump -lne --immediate-mode -Q in -i eth0 icmp"),
    );
    await Promise.all([receiver, bystander].map((dump) => dump.waitForOutput("listening on")));
    await on("web2").ping("10.0.2.11");
    await receiver.waitForOutput(`${gateway} > `);
    await Promise.all([receiver.stop(), bystander.stop()]);
    expect(bystander.stdout).not.toContain("echo");
  });

  test("a floating IP translates ICMP errors and fragments too", async () => {
    const refused = await on("web2").try(["socat", "-t5", "-", `UDP:${FAR}:9`], { input: "anyone?" });
    expect(refused.stderr).toContain("Connection refused");
    expect((await on("web2").try(`ping -c1 -w15 -s1372 -Mdont ${OUTSIDE}`)).status).toBe(0);
    await on("outside").run("ip route add 203.0.113.21 dev eth0 mtu 1400");
    expect((await on("twin1").try(`ping -c1 -w15 -s4000 ${OUTSIDE}`)).status).toBe(0);
  });

  test("a floating IP leaves the payload of UDP fragments whole, both ways", async () => {
    const echo = await on("outside").echoUdp(5000);
    const datagram = `${"0123456789".repeat(400)}\n`;
    const client = on("twin1").spawn(["socat", "-b65000", "-", `UDP:${OUTSIDE}:5000`]);
    client.write(datagram);
    await client.waitForOutput(datagram, 15);
    await Promise.all([client.crash(), echo.crash()]);
    expect(client.stdout).toBe(datagram);
  });

  test("the isolation CIDRs drop, by floating IP and by SNAT, until they are emptied", async () => {
    const targets = ["192.168.7.1", "100.64.7.1", "240.0.7.1"];
    await on("outside").sh(targets.map((ip) => `ip address add ${ip} dev lo`).join(";"));
    const paths = ["web2", "db1"].flatMap((guest) => targets.map((ip) => [on(guest), ip] as const));
    await all(paths.map(([guest, ip]) => guest.cannotPing(ip)));
    await lab.apply(vpcCloud({ isolate_tenant_cidrs: "", pod_fip_address: "", isolate_sys_security_cidrs: "" }));
    await all(paths.map(([guest, ip]) => guest.ping(ip)));
  });

  test("extra routes lead to a guest, to a virtual IP wherever it is, and through another router", async () => {
    const cloud = vpcCloud();
    for (const name of ["db1", "db2"]) named(cloud.ports, name).allowed_address_pairs = ["10.0.2.100", "172.30.0.0/16"];
    named(cloud.ports, "lan1").allowed_address_pairs = ["172.30.0.0/16"];
    // `inner` is on n3 for its guest, and on n1 for DHCP; n2 has `edge` alone.
    cloud.networks.push({ name: "transit" }, { name: "back", mtu: 1400 });
    cloud.subnets.push(
      { name: "transit-v4", network_id: "transit", cidr: "10.0.8.0/24", enable_dhcp: false },
      { name: "back-v4", network_id: "back", cidr: "10.0.9.0/24" },
    );
    cloud.ports.push(
      {
        name: "inner-iface",
        network_id: "transit",
        fixed_ips: ["10.0.8.2"],
        device_owner: "network:router_interface",
        device_id: "inner",
      },
      {
        name: "back1",
        network_id: "back",
        fixed_ips: ["10.0.9.10"],
        mac_address: "fa:00:00:00:09:10",
        "binding:host_id": "n3",
      },
    );
    cloud.routers.push({
      name: "inner",
      distributed: true,
      interfaces: ["back-v4"],
      routes: [{ destination: "0.0.0.0/0", nexthop: "10.0.8.1" }],
    });
    cloud.routers[0].interfaces.push("transit-v4");
    cloud.routers[0].routes = [
      { destination: "172.30.0.0/16", nexthop: "10.0.2.100" },
      { destination: "172.30.3.0/24", nexthop: "10.0.3.10" },
      { destination: "172.30.4.0/24", nexthop: "10.0.2.10" },
      { destination: "172.30.4.0/24", nexthop: "10.0.2.11" },
      { destination: "10.0.9.0/24", nexthop: "10.0.8.2" },
    ];
    await lab.plug("back1", "n3", {
      portId: "back1",
      mac: "fa:00:00:00:09:10",
      ip: "10.0.9.10/24",
      gateway: "10.0.9.1",
    });
    await lab.apply(cloud);

    const hold = (guest: string, ip: string) => on(guest).run(`ip address add ${ip} dev eth0`);
    await Promise.all([hold("lan1", "172.30.3.1"), hold("db1", "172.30.4.1"), hold("db2", "172.30.4.1")]);
    await Promise.all([hold("db2", "10.0.2.100"), hold("db2", "172.30.2.1"), hold("db1", "172.30.1.1")]);
    await all(["172.30.3.1", "172.30.4.1", "172.30.2.1", "10.0.2.100"].map((ip) => on("web2").ping(ip)));
    expect([await ttlFrom("web2", "10.0.9.10"), await ttlFrom("db2", "10.0.9.10")]).toEqual([62, 62]);

    await on("db2").run("ip address del 10.0.2.100/32 dev eth0");
    await hold("db1", "10.0.2.100");
    await on("db1").run("arping -q -U -c1 -I eth0 10.0.2.100");
    await all([on("web2").ping("172.30.1.1"), on("lan1").ping("172.30.1.1")]);
    expect(await on("web2").cannotPing("172.30.2.1")).toBe(true);

    await lab.unplug("back1");
    await lab.apply(vpcCloud());
  });

  test("east-west traffic and floating IPs need no SNAT node, even after the switch has restarted", () =>
    withSnatNodeCutOff(async () => {
      await on("n2").restartSwitch();
      await on("n2").nucleon("apply");
      // The guest sends first, so only the node's own ARP request can have resolved the external gateway.
      expect(await on("web2").ping(FAR)).toBe(true);
      await expectConnections(WITHOUT_SNAT_NODE);
      await waitFor(async () => (await on("web2").try(`ping -c1 -w1 -t1 ${FAR}`)).stdout.includes("exceeded"));
    }));

  test("routing goes on without the slow path, which `status` misses and `apply` brings back", async () => {
    const pid = await on("n2").run("cat /var/lib/neutron/vpc/slow-path/pid");
    await on("n2").sh(`kill ${pid}; while grep -q serve /proc/${pid}/cmdline; do sleep 0.05; done`);
    await packetChecks();
    expect((await on("n2").try("nucleon status")).status).toBe(3);
    await on("n2").nucleon("apply");
    await waitFor(async () => (await on("web2").try(`ping -c1 -w1 -t1 ${FAR}`)).stdout.includes("exceeded"));
  });

  test("a floating IP follows its guest, and takes its connections along when it goes", async () => {
    const cloud = vpcCloud();
    cloud.floatingips[0].port_id = "db2";
    await lab.apply(cloud);
    await expectConnections([
      ["db2", FAR, 80, "203.0.113.20"],
      ["web2", FAR, 80, "203.0.113.10"],
    ]);
    const stream = await on("outside").stream("203.0.113.20", 80);
    expect(await stream.echoes()).toBe(true);

    await lab.apply(vpcCloud());
    expect(await stream.echoes(2)).toBe(false);
    await expectConnections([["web2", FAR, 80, "203.0.113.20"]]);
  });

  test("an external subnet that is never routed to is warned of", async () => {
    const cloud = vpcCloud({ isolate_sys_security_cidrs: "203.0.0.0/8" });
    const check = () => on("n2").tryNucleon(["apply", lab.file("other.yaml", cloud), "--check"]);
    expect((await check()).warnings).toEqual([expect.stringMatching(/public-v4 .*isolate_sys_security_cidrs/)]);
  });
});

describe("the tunnels", () => {
  test("what leaves for a NAT or L2 gateway carries the network's key and the node's DVR MAC", async () => {
    const endpoints = {
      inat_vtep_ip: "198.51.100.201",
      enat_vtep_ip: "198.51.100.202",
      l2_gateway_ip: "198.51.100.203",
    };
    const cloud = vpcCloud({ enable_inat_enat: true, ...endpoints });
    cloud.hosts[1].dvr_mac = "02:00:00:00:00:12";
    await on("fabric").sh(
      Object.values(endpoints)
        .map((ip) => `ip address add ${ip}/24 dev underlay`)
        .join(";"),
    );
    await lab.apply(cloud);
    const wire = on("fabric").spawn(
      "tcpdump -lne --immediate-mode -i underlay udp port 4789 and dst net 198.51.100.200/29",
    );
    await wire.waitForOutput("listening on");
    // The last octets of this guest's MAC must not decide the key.
    await on("web2").run("ip neighbour replace 10.0.1.200 lladdr fa:00:00:00:00:77 dev eth0");

    const expected = [
      ["web2", "100.125.0.9", "201", 100, "02:00:00:00:00:12 > fa:01:00:00:00:02, ethertype IPv4"],
      ["db1", "198.19.32.9", "202", 200, "02:00:00:00:00:12 > fa:01:00:00:00:03, ethertype IPv4"],
      ["web2", "10.0.1.200", "203", 100, "02:00:00:00:00:12 > fa:00:00:00:00:77, ethertype IPv4"],
      ["twin1", "10.0.1.201", "203", 101, "\\S+ > ff:ff:ff:ff:ff:ff, ethertype ARP"],
    ] as const;
    const pings = expected.map(([guest, ip]) => on(guest).spawn(["ping", "-i0.2", ip]));
    for (const [, ip, endpoint, key, frame] of expected)
      await wire.waitForOutput(new RegExp(`> 198.51.100.${endpoint}.4789: VXLAN.*vni ${key}\n${frame}.* ${ip}`), 15);
    await Promise.all([wire, ...pings].map((process) => process.stop()));
    await expectConnections(WITHOUT_SNAT_NODE.slice(0, 5));
  });

  test("tunnel packets from a host that has left the cloud are dropped", async () => {
    const cloud = vpcCloud();
    cloud.hosts[2].local_ip = "198.51.100.99";
    await on("n2").nucleon(["apply", lab.file("other.yaml", cloud)]);
    const heard = on("db1").spawn("tcpdump -ln --immediate-mode -i eth0 src 10.0.2.11");
    await heard.waitForOutput("listening on");
    await on("db2").cannotPing("10.0.2.10");
    expect(heard.stdout).toBe("");
    await lab.apply(vpcCloud());
    await on("db2").ping("10.0.2.10");
    await heard.waitForOutput("10.0.2.11 > 10.0.2.10");
    await heard.stop();
  });

  test("GRE, Geneve and br_dpdk_linux forward, and offline switching finds a MAC that BUM would drop", async () => {
    const cloud = vpcCloud({ tunnel_types: "vxlan,gre,geneve", enable_bum: true, arp_responder: true });
    cloud.config.ovs.use_dpdk_linux_bridge = true;
    named(cloud.networks, "db")["provider:network_type"] = "gre";
    named(cloud.networks, "twin-db")["provider:network_type"] = "geneve";
    named(cloud.ports, "db2").port_security_enabled = false;
    await lab.apply(cloud);
    await packetChecks();
    expect(
      await on("n2").sh(
        "cd /sys/class/net/br_dpdk_linux; ls brif; cat bridge/{forward_delay,stp_state} /proc/sys/net/ipv6/conf/br_dpdk_linux/disable_ipv6",
      ),
    ).toBe("int-br-ex\nphy-br-ex\n0\n0\n1");

    await on("db2").sh(`ip netns add inner; ip link add link eth0 name nested netns inner type macvlan
      ip -n inner address add 10.0.2.77/24 dev nested; ip -n inner link set nested up`);
    expect(await on("db1").cannotPing("10.0.2.77")).toBe(true);
    cloud.config.agent.offline_switch_on = true;
    await lab.apply(cloud);
    expect(await on("db1").ping("10.0.2.77")).toBe(true);
  });
});

test("a node's pipeline changes like anything else", async () => {
  await lab.apply(vpcCloud());
  expect((await on("n2").try("ip link show br_dpdk_linux")).status).toBe(1);
  // One base flow holds a port's number, which the switch chooses anew.
  const state = async () => JSON.parse(JSON.stringify(await on("n2").snapshot()).replace(/\w+->OXM_OF_IN_PORT/, ""));
  const before = await state();

  await lab.apply(vpcCloud({ enable_vpc_v2: false }));
  expect(new Set(await namespacesOn("n2"))).toEqual(new Set(["qrouter", "fip"]));
  await packetChecks();
  await withSnatNodeCutOff(() => expectConnections(WITHOUT_SNAT_NODE));

  await lab.apply(vpcCloud({ enable_vpc_v2: false, pipeline: "standard" }));
  expect(await on("n2").run("ovs-vsctl show")).not.toMatch(/vtp|router/);
  await packetChecks();

  await lab.apply(vpcCloud());
  await packetChecks();
  expect(await state()).toEqual(before);

  const central = vpcCloud();
  central.routers[0].distributed = false;
  await lab.apply(central);
  await packetChecks();
});
