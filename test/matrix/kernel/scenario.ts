// One lab, whose cloud changes from test to test. Processes are slow in the VM, so guests are probed in parallel.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { linkLocalOf } from "../../../src/addresses/mac.ts";
import { changePortsByHand, changePortsByNucleon, countLoss } from "../../e2e/faults/loss.ts";
import { ROUTINGS, SHARED } from "../../e2e/port-forwarding/cloud.ts";
import { BANDWIDTH, bandwidthLimit, expectFree, expectLimited, sentByQueues } from "../../e2e/qos/bursts.ts";
import { FTP } from "../../e2e/router-extensions/cloud.ts";
import { byActiveFtp, serveFiles } from "../../e2e/router-extensions/transfers.ts";
import { ICMP, ICMP6, TCP, Wire } from "../../e2e/support/frames.ts";
import { type Background, EXAMPLE, Lab, waitFor } from "../../e2e/support/lab.ts";
import { filteredCloud, haCloud, openCloud } from "./cloud.ts";

const [WEB1, WEB2, DB1, DB2] = ["10.0.1.10", "10.0.1.11", "10.0.2.10", "10.0.2.11"];
const [WEB1_V6, DB1_V6, DB2_V6] = ["2001:db8:1::10", "2001:db8:2::10", "2001:db8:2::11"];
const [OUTSIDE, SNAT, FLOATING] = ["203.0.113.1", "203.0.113.10", "203.0.113.20"];
/** Only a failure waits this long. */
const LONG_WAIT = { seconds: 120 };
const NO_LOSS = { tunnelled: { lost: 0 }, direct: { lost: 0 } };

/** Who connects, to what, and the source address that the server sees. */
const ALLOWED = [
  ["web1", WEB2, 80, WEB1],
  ["web1", DB1, 5432, WEB1],
  ["web1", DB2, 5432, WEB1],
  ["web1", DB1_V6, 5432, WEB1_V6],
  ["web1", OUTSIDE, 80, SNAT],
  ["web2", OUTSIDE, 80, FLOATING],
  ["web2", FLOATING, 80, FLOATING],
  ["outside", FLOATING, 80, OUTSIDE],
  ["outside", SHARED, 8080, OUTSIDE],
  ["web1", SHARED, 8080, SNAT],
] as const;
const FILTERED = [
  ["web1", DB1, 80],
  ["web1", DB2_V6, 80],
  ["db1", DB2, 5432],
  ["db1", OUTSIDE, 80],
  ["outside", FLOATING, 5432],
] as const;

let lab: Lab;
const on = (name: string) => lab.on(name);

type Connection = readonly [from: string, ip: string, port: number, ...unknown[]];
const sourcesSeen = (list: readonly Connection[], options = LONG_WAIT) =>
  Promise.all(list.map(([from, ip, port]) => on(from).tcp(ip, port, options)));

const expectAllowed = async () => expect(await sourcesSeen(ALLOWED)).toEqual(ALLOWED.map(([, , , source]) => source));

/** With offloads on, a megabyte travels as segments far larger than the MTU, and without checksums. */
async function expectBulk(from: string, ip: string, port: number, options = {}) {
  const echoed = await on(from).sh(
    `head -c 1M /dev/zero | socat -t120 -T120 - TCP:${ip}:${port} | tail -n +2 | wc -c`,
    options,
  );
  expect(Number(echoed)).toBe(2 ** 20);
}

/** Unlike `Machine.ping`, it needs every echo of a series answered: the later ones meet a tracked connection. */
async function expectEveryEcho(from: string, ip: string) {
  expect(await on(from).ping(ip, LONG_WAIT), `${from} pings ${ip}`).toBe(true);
  expect(await on(from).run(["ping", "-n", "-c3", "-i0.5", "-W60", ip])).toContain(" 3 received");
}

export function scenario(): void {
  beforeAll(async () => {
    lab = await Lab.up(openCloud(), { static: true, datapath: "system" });
    const servers = { web2: [80, 5432], db1: [80, 5432], db2: [80, 5432], outside: [80] };
    for (const [name, ports] of Object.entries(servers)) for (const port of ports) await on(name).listen(port);
    await on("web2").echoUdp(5000);
  });
  afterAll(() => lab?.down());

  test("the example cloud leases, switches, routes and translates", async () => {
    await lab.apply(EXAMPLE);
    expect(await on("n1").run("ovs-appctl dpif/show")).toMatch(/^system@ovs-system:(?!.*netdev@)/s);
    expect(await on("web1").run("ethtool --show-offload eth0")).toContain("tx-checksumming: on");
    const [lease] = (await lab.command(["lease", "web2", "--timeout", "120"])).leases;
    expect(lease).toMatchObject({ address: WEB2, gateway: "10.0.1.1", mtu: 1400 });
    await expectBulk("web1", DB1, 80);
    expect(await on("db1").tcp(OUTSIDE, 80, LONG_WAIT)).toBe(SNAT);
    expect(await on("outside").tcp(FLOATING, 80, LONG_WAIT)).toBe(OUTSIDE);
    expect((await on("n1").nucleon(["apply", EXAMPLE])).changes).toEqual([]);
  });

  test("with the flow cache on, no packet is lost while ports come and go, by ovs-vsctl or by nucleon", async () => {
    const control = await countLoss(lab, () => changePortsByHand(lab));
    const ours = await countLoss(lab, () => changePortsByNucleon(lab));
    console.log("Pings across a change of ports:", JSON.stringify({ control, ours }));
    expect({ control, ours }).toMatchObject({ control: NO_LOSS, ours: NO_LOSS });
  });

  test("nor while ovsdb-server is down, and new connections are made meanwhile", async () => {
    const n1 = on("n1");
    const loss = await countLoss(lab, async () => {
      await n1.sh("pid=$(cat /run/openvswitch/ovsdb-server.pid); cp /proc/$pid/cmdline /run/ovsdb; kill -9 $pid");
      await waitFor(async () => (await n1.try("ovs-vsctl show")).status !== 0, "the database to be gone");
      // With the cache emptied, the packets have to go through ovs-vswitchd.
      await n1.run("ovs-appctl revalidator/purge");
      expect(await on("web1").tcp(DB1, 80, LONG_WAIT)).toBe(WEB1);
      await n1.sh("xargs -0 env </run/ovsdb");
      // This waits for the switch to have reconnected.
      await n1.run("ovs-vsctl --timeout=120 set Open_vSwitch . external_ids:outage=over");
    });
    expect(loss).toMatchObject(NO_LOSS);
  });

  test("without groups, all that they will filter passes", async () => {
    await lab.apply(openCloud(), "--yes");
    expect(await sourcesSeen(FILTERED)).not.toContain(undefined);
  });

  test("a conntrack helper brings its two modules, and active FTP then passes SNAT", async () => {
    const cloud = openCloud();
    cloud.routers[0].conntrack_helpers = [FTP];
    await Promise.all([lab.apply(cloud, "--yes"), serveFiles(on("outside"))]);
    expect(await byActiveFtp(on("web1"), OUTSIDE, LONG_WAIT.seconds)).toBe(SNAT);
  });

  test("a MAC behind a guest without port security is learned, and reached across the tunnel", async () => {
    await on("db2").sh(`ip netns add inner; ip link add link eth0 name nested netns inner type macvlan
      ip -n inner address add 10.0.2.77/24 dev nested; ip -n inner link set nested up`);
    await expectEveryEcho("db1", "10.0.2.77");
    await on("db2").run("ip netns delete inner");
  });

  test("a trunk carries a VLAN device's bulk TCP, and no frame with a second tag", async () => {
    const [cloud, { tap }, mac, ip] = [openCloud(), on("web1").info, "fa:16:3e:00:02:70", "10.0.2.70"];
    cloud.ports.push({
      name: "sub",
      network_id: "db",
      mac_address: mac,
      fixed_ips: [ip],
      port_security_enabled: false,
    });
    cloud.trunks = [{ id: "t1", port_id: "web1", sub_ports: [{ port_id: "sub", segmentation_id: 7 }] }];
    const plugInto = (bridge: string) =>
      on("n1").run(
        `ovs-vsctl del-port ${tap} -- add-port ${bridge} ${tap} -- set Interface ${tap} external_ids:iface-id=web1`,
      );
    await lab.apply(cloud, "--yes");
    await plugInto("tbr-t1");
    await on("n1").nucleon("apply");
    await on("web1").sh(
      `ip link add link eth0 name sub address ${mac} up type vlan id 7; ip address add ${ip}/24 dev sub`,
    );
    expect(
      await sourcesSeen([
        ["web1", DB1, 80],
        ["web1", WEB2, 80],
      ]),
    ).toEqual([ip, WEB1]);
    await expectBulk("web1", DB1, 80);
    const [from, to, prober] = await Promise.all(["web1", "db2", "db1"].map((name) => Wire.of(on(name))));
    const frames = [[7], [7, 8], [8], [0, 7]].map((vlan) => ({ srcMac: mac, dstMac: to.mac, src: ip, dst: DB2, vlan }));
    expect((await from.sendTo(to, frames, prober)).map(Boolean)).toEqual([true, false, false, false]);
    for (const wire of [from, to, prober]) wire.close();
    await on("web1").run("ip link del sub");
    await plugInto("br-int");
  });

  test("QoS meters a floating IP, and set_queue takes a gateway's packets to its queue on the uplink", async () => {
    const cloud = openCloud();
    cloud.qos_policies = [
      { name: "slow", rules: [{ type: "bandwidth_limit", ...bandwidthLimit("egress") }] },
      { name: "assured", rules: [{ type: "minimum_bandwidth", min_kbps: 1000 }] },
    ];
    cloud.floatingips[0].qos_policy_id = "slow";
    cloud.networks[0].qos_policy_id = "assured";
    await lab.apply(cloud, "--yes");
    const [floating, translated] = ["web2", "web1"].map((name) => ({ from: on(name), to: on("outside"), ip: OUTSIDE }));
    await expectFree(translated, BANDWIDTH);
    await expectLimited(floating, BANDWIDTH);
    expect((await sentByQueues(on("n1"), "eth-ex"))[0]).toBeGreaterThanOrEqual(BANDWIDTH.count);
  });

  describe.each(ROUTINGS)("with a %s router and security groups", (routing) => {
    beforeAll(async () => {
      await lab.apply(filteredCloud(routing), "--yes");
    });

    test("what the rules allow passes, and nothing else", async () => {
      await expectAllowed();
      expect(await sourcesSeen(FILTERED, { seconds: 10 })).toEqual(FILTERED.map(() => undefined));
    });

    test("bulk TCP crosses the router, SNAT and a floating IP", async () => {
      await expectBulk("web1", DB1, 5432);
      await expectBulk("web1", OUTSIDE, 80);
      await expectBulk("outside", FLOATING, 80);
    });

    test("UDP fragments get there and back, by a floating IP and by a port forwarding to the same guest", async () => {
      const datagram = `${"0123456789".repeat(400)}\n`;
      await on("outside").sh(`for ip in ${FLOATING} ${SHARED}; do ip route replace $ip dev eth0 mtu 1500; done`);
      for (const address of [`${FLOATING}:5000`, `${SHARED}:7`]) {
        const client = on("outside").spawn(["socat", "-b65000", "-", `UDP:${address}`]);
        client.write(datagram);
        await client.waitForOutput(datagram, LONG_WAIT.seconds).finally(() => client.crash());
        expect(client.stdout).toBe(datagram);
      }
    });

    test("the gateway answers pings, in both IP versions", async () => {
      await Promise.all(["10.0.1.1", "10.0.2.1", "2001:db8:1::1"].map((ip) => expectEveryEcho("web1", ip)));
      const [{ lladdr }] = JSON.parse(await on("web1").run("ip -json neighbour show 2001:db8:1::1"));
      await expectEveryEcho("web1", `${linkLocalOf(lladdr)}%eth0`);
    });
  });

  test("an attached namespace keeps its offloads, and carries bulk TCP through a vpc router", async () => {
    const n1 = on("n1");
    await n1.nucleon(["apply", lab.file("cloud.yaml", filteredCloud("vpc")), "--yes"]);
    await n1.nucleon("port add app1 --network web --port-security --security-group web");
    await n1.run("ip netns add app");
    await n1.nucleon("port attach app1 --netns app");
    expect(await n1.run("ethtool --show-offload eth0", { netns: "app" })).toContain("tx-checksumming: on");
    await expectBulk("n1", OUTSIDE, 80, { netns: "app" });
    await n1.nucleon("port remove app1");
    expect(await n1.run("ip -n app -brief link")).not.toContain("eth0");
  });

  test("a vpc router reports a packet that is out of TTL, or too big", async () => {
    const errorFor = (from: string, flags: string, error: string) =>
      waitFor(async () => (await on(from).try(`ping -n -c1 -W10 ${flags}`)).stdout.includes(error), error, 120);
    await errorFor("web1", `-t1 ${DB1}`, "Time to live exceeded");
    await errorFor("outside", `-Mdo -s1472 ${FLOATING}`, "mtu = 1400");
  });

  test("an echo reply that answers nothing stays out", async () => {
    const [from, to] = [await Wire.of(on("web2")), await Wire.of(on("web1"))];
    const frame = { srcMac: from.mac, dstMac: to.mac };
    const [v4, v6] = [
      { ...frame, src: WEB2, dst: WEB1 },
      { ...frame, src: linkLocalOf(from.mac), dst: WEB1_V6 },
    ];
    const arrivals = await from.sendTo(to, [
      ...[v4, v6].map((packet) => ({ ...packet, protocol: TCP, sourcePort: 4000, port: 80 })),
      { ...v4, protocol: ICMP, icmpType: 0 },
      { ...v6, protocol: ICMP6, icmpType: 129 },
    ]);
    for (const wire of [from, to]) wire.close();
    expect(arrivals.map(Boolean)).toEqual([true, true, false, false]);
  });

  describe("under --watch", () => {
    let daemon: Background;
    const write = (cloud: object) => lab.file("watched.yaml", cloud);

    beforeAll(async () => {
      daemon = on("n1").spawn(["nucleon", "apply", write(filteredCloud("vpc")), "--watch", "--json"]);
      await daemon.waitForOutput('"ready"', 300);
    });
    afterAll(() => daemon?.stop());

    test("an edit that removes a rule ends its connection, and the next edit lets new ones in", async () => {
      const stream = await on("web1").stream(DB2, 5432);
      expect(await stream.echoes(LONG_WAIT.seconds)).toBe(true);
      write(filteredCloud("vpc", { database: false }));
      await waitFor(async () => !(await stream.echoes(10)), "the connection to end", 300);
      await stream.close();
      expect(await on("web1").tcp(DB1, 5432, LONG_WAIT)).toBe(WEB1);
      write(filteredCloud("vpc"));
      expect(await on("web1").tcp(DB2, 5432, LONG_WAIT)).toBe(WEB1);
    });

    test("a restarted switch is refilled, by the daemon or by apply, and connections go on", async () => {
      const stream = await on("web1").stream(DB1, 5432);
      await Promise.all(lab.nodes.map((node) => node.restartSwitch()));
      expect(await on("n2").flows("br-int")).toEqual([]);
      await on("n2").nucleon("apply");
      await expectAllowed();
      expect(await stream.echoes(LONG_WAIT.seconds)).toBe(true);
      await stream.close();
      expect(await on("n2").nucleon("status")).toMatchObject({ drift: [] });
    });
  });

  test.each([
    ["vpc", "n1", "n2"],
    ["central", "n2", "n1"],
  ] as const)("a %s HA router is drained from %s to %s, with its connections", async (routing, from, to) => {
    const isActive = async (name: string) =>
      (await on(name).nucleon("l3 router show edge")).router.ha_state === "active";
    await lab.apply(haCloud(routing, from), "--yes");
    await waitFor(async () => (await isActive(from)) && !(await isActive(to)), `${from} to be active`, 120);
    await waitFor(async () => (await on(from).nucleon("status")).peers[0].state === "up", "BFD", 120);
    expect(await on("web1").tcp(OUTSIDE, 80, LONG_WAIT)).toBe(SNAT);
    const stream = await on("web1").stream(OUTSIDE, 80);
    await on(from).nucleon("host drain");
    expect([await stream.echoes(LONG_WAIT.seconds), await isActive(from)]).toEqual([true, false]);
    await stream.close();
    await on(from).nucleon("host undrain");
  });
}
