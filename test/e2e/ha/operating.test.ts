// Living with HA routers: spreading, editing, watching, and what must be refused.
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { exampleCloud, Lab, type Machine, ROOT, waitFor } from "../support/lab.ts";
import { activeOn, FLOATING, haCloud, holders, OUTSIDE, SNAT, standsBy, staysOn } from "./cloud.ts";

let lab: Lab;
const on = (name: string) => lab.on(name);

const activeRouters = async (node: Machine): Promise<string[]> =>
  (await node.nucleon("l3 router list")).routers.flatMap(({ name, ha_state }) => (ha_state === "active" ? name : []));

const keepalivedPids = (node: Machine) => node.run("pgrep -x keepalived");

describe("with services, beside a router without HA", () => {
  function cloud() {
    const base = haCloud("central");
    base.config.DEFAULT = { nova_metadata_host: "nova", metadata_proxy_shared_secret: "secret" };
    base.ports[1].device_id = "vm-db";
    base.networks.push({ name: "lone" });
    base.subnets.push({ name: "lone-v4", network_id: "lone", cidr: "10.0.9.0/24" });
    base.routers.push({ name: "single", host: "n1", interfaces: ["lone"] });
    base.metering_labels = [{ name: "all" }];
    base.metering_label_rules = [{ metering_label_id: "all", direction: "egress" }];
    return base;
  }
  const get = (node: string, path: string) =>
    on(node).run(`curl -s --noproxy * -w %{http_code} http://127.0.0.1:9180${path}`);

  beforeAll(async () => {
    lab = await Lab.up(cloud(), { apply: true, static: true, hosts: ["nova"] });
    await on("nova")
      .spawn([process.execPath, join(ROOT, "test/e2e/services/nova.ts"), "secret"])
      .waitForOutput("listening");
    await Promise.all(["outside", "web", "db"].map((name) => on(name).listen(80)));
    await activeOn(lab, "n1");
    await standsBy(on("n2"));
  });
  afterAll(() => lab?.down());

  test("edits reach both hosts without a failover, and a standby holds no address", async () => {
    const [pids, stream] = [await keepalivedPids(on("n1")), await on("db").stream(OUTSIDE, 80)];
    const edited = cloud();
    edited.floatingips[0].floating_ip_address = "203.0.113.22";
    edited.routers[0].routes = [{ destination: "192.168.0.0/16", nexthop: "10.0.1.10" }];
    edited.routers[0].interfaces.push("extra");
    edited.networks.push({ name: "extra" });
    edited.subnets.push({ name: "extra-v4", network_id: "extra", cidr: "10.0.3.0/24" });
    const transitions = () => on("n1").sh("stat -c %y /var/lib/neutron/ha_confs/*/state");
    const before = await transitions();

    await lab.apply(edited, "--yes");
    expect([await holders(lab, "203.0.113.22"), await holders(lab, FLOATING)]).toEqual([["n1"], []]);
    expect(await on("outside").tcp("203.0.113.22", 80)).toBe(OUTSIDE);
    expect(await on("db").ping("10.0.3.1")).toBe(true);
    await lab.apply(cloud(), "--yes");
    expect(await holders(lab, "10.0.3.1")).toEqual([]);
    await staysOn(lab, "n1");
    expect([await keepalivedPids(on("n1")), await transitions(), await stream.echoes()]).toEqual([pids, before, true]);
  });

  test("an address missing on the active host, or left on a standby, is drift that apply repairs", async () => {
    const inRouter = (node: string, script: string) =>
      on(node).sh(
        `for ns in $(ls /run/netns); do dev=$(ip netns exec $ns ls /sys/class/net | grep ^qg-) && ip -n $ns ${script}; done; true`,
      );
    await inRouter("n1", `address del ${FLOATING}/32 dev $dev`);
    await inRouter("n2", `address add ${FLOATING}/32 dev $dev`);
    expect(await holders(lab, FLOATING)).toEqual(["n2"]);
    for (const name of ["n1", "n2"]) expect((await on(name).tryNucleon("status")).status).toBe(3);
    await lab.apply(cloud());
    expect(await holders(lab, FLOATING)).toEqual(["n1"]);
    expect(await on("outside").tcp(FLOATING, 80)).toBe(OUTSIDE);
  });

  test("a guest reaches neither conntrackd nor the VRRP link", async () => {
    const netns = `qrouter-${(await on("n1").nucleon("l3 router show edge")).router.id}`;
    const server = await on("n1").listen(3781, "udp", { netns });
    expect(await on("db").udp("10.0.2.1", 3781)).toBe("10.0.2.10");
    await server.stop();
    const dropped = async () =>
      /\[(\d+):\d+\].*--dport 3780/.exec(await on("n1").run("iptables-save -c", { netns }))?.[1];
    expect(await dropped()).toBe("0");
    await on("db").run("socat -u - UDP:10.0.2.1:3780", { input: "x" });
    await expect.poll(dropped).toBe("1");

    await on("n1").run("iptables -F neutron-l3-agent-INPUT", { netns });
    expect(await on("db").ping("169.254.0.1")).toBe(true);
    await on("n1").nucleon("apply");
    expect(await on("db").cannotPing("169.254.0.1")).toBe(true);
  });

  test("HA is turned off by a command only with the host that keeps the router", async () => {
    await on("n3").nucleon("l3 router add spare --ha");
    const { error } = await on("n3").tryNucleon("l3 router add spare --no-ha");
    expect(error.message).toMatch(/the router is on n. and n., and only one may keep it/);
    await on("n3").nucleon("l3 router add spare --no-ha --bind-host n2");
    expect((await on("n3").nucleon("l3 router show spare")).router.host).toBe("n2");
    await on("n3").nucleon("l3 router remove spare");
  });

  test("a drain is refused for the router without HA, which status points out", async () => {
    const { error, status } = await on("n1").tryNucleon("host drain");
    expect([status, error.message]).toEqual([2, "no other host would take router single (it has no HA)"]);
    expect(await on("n1").nucleon("status")).toMatchObject({ drained: false, routers_without_ha: ["single"] });
    expect(await on("n3").run("nucleon status")).toContain("these routers have no HA: single");
    expect(await holders(lab)).toEqual(["n1"]);
  });

  test("a drain is undone when the standby has no uplink, or on Ctrl-C, and one that is killed can be ended", async () => {
    const stream = await on("db").stream(OUTSIDE, 80);
    const drained = async () => (await on("n1").nucleon("status")).routers.find(({ name }) => name === "edge");
    const transitions = () => on("n1").sh("stat -c %y /var/lib/neutron/ha_confs/*/state");
    const before = await transitions();
    await lab.apply({ ...cloud(), routers: cloud().routers.slice(0, 1) }, "--yes");
    await on("n2").cut(["eth-ex"]);
    await waitFor(async () => (await on("n2").tryNucleon("status")).routers[0].gives_way.length > 0, "n2 to notice");
    expect((await on("n1").tryNucleon("host drain")).error.message).toContain("router edge (no standby took over)");

    const drain = on("n1").spawn("nucleon host drain");
    await waitFor(async () => (await on("n1").sh("cat /var/lib/neutron/ha_confs/*/leaving")) === "1", "it to begin");
    await drain.stop("SIGINT");
    expect(await on("n1").sh("cat /var/lib/neutron/ha_confs/*/leaving")).toBe("0");
    expect(await drained()).toMatchObject({ ha_state: "active", gives_way: [] });

    const killed = on("n1").spawn("nucleon host drain");
    await waitFor(async () => (await on("n1").sh("cat /var/lib/neutron/ha_confs/*/leaving")) === "1", "it to begin");
    await killed.stop("SIGKILL");
    expect(JSON.stringify((await on("n1").tryNucleon("doctor")).findings)).toContain("`nucleon host drain` again");
    await on("n1").nucleon("host undrain");
    expect([await transitions(), await stream.echoes()]).toEqual([before, true]);
    await on("n2").mend();
    await standsBy(on("n2"));
    await lab.apply(cloud());
  });

  test("--yes names every router that stays or stops, and a drained host goes on refusing for them", async () => {
    await on("n2").cut(["eth-ex"]);
    await waitFor(async () => (await on("n2").tryNucleon("status")).routers[0].gives_way.length > 0, "n2 to notice");
    expect((await on("n1").nucleon("host drain --yes")).warnings).toEqual([
      "no other host takes router single (it has no HA)",
      "no other host takes router edge (no standby took over)",
    ]);
    const { error, status } = await on("n1").tryNucleon("host drain");
    expect([status, error.hint]).toEqual([2, expect.stringContaining("This host stays drained")]);
    expect((await on("n1").nucleon("status")).drained).toBe(true);
    await on("n2").mend();
    await on("n1").nucleon("host undrain");
    await standsBy(on("n1"));
    await on("n1").nucleon("host reclaim");
    await activeOn(lab, "n1");
    await standsBy(on("n2"));
  });

  test.each(["drain", "undrain", "reclaim"])("host %s takes no confirm timeout", async (verb) => {
    const { error, status } = await on("n2").tryNucleon(`host ${verb} --confirm-timeout 60`);
    expect([status, error.message]).toEqual([2, expect.stringContaining("a timer cannot undo this")]);
    await standsBy(on("n2"));
  });

  test("a rollback goes back past a drain, and leaves it", async () => {
    const edited = cloud();
    edited.floatingips[0].floating_ip_address = "203.0.113.22";
    await on("n2").nucleon(["apply", lab.file("edited.yaml", edited)]);
    await on("n2").nucleon("host drain");
    await on("n2").nucleon("rollback");
    const { drained, routers } = await on("n2").nucleon("status");
    expect([drained, routers[0].floating_ips.includes(FLOATING)]).toEqual([true, true]);
    await on("n2").nucleon("host undrain");
    await lab.apply(cloud());
    await standsBy(on("n2"));
  });

  test("a host whose keepalived is killed gives up the addresses, and says so", async () => {
    const pids = (await keepalivedPids(on("n1"))).split("\n");
    // The monitor's periodic sync comes first, which must not hide the death from it.
    const monitor = (await on("n1").run("pgrep -o -f ha-monitor/monitor.sh")).trim();
    await on("n1").run(["kill", "-STOP", monitor]);
    await on("n1").run(["kill", "-9", ...pids.reverse()]);
    await activeOn(lab, "n1", "n2");
    await on("n1").sh(`sh /var/lib/neutron/ha_confs/*/follow.sh sync; kill -CONT ${monitor}`);
    await activeOn(lab, "n2");
    expect(await on("outside").tcp(FLOATING, 80)).toBe(OUTSIDE);
    expect((await on("n1").tryNucleon("status")).alerts.join()).toContain("its keepalived has died");
    await on("n1").nucleon("apply");
    await on("n1").nucleon("host reclaim");
    await activeOn(lab, "n1");
    await standsBy(on("n2"));
  });

  test("a dead host is named everywhere, with the router that it took; metadata and metering go on", async () => {
    for (const name of ["n2", "n3"])
      await on(name).spawn("nucleon apply --watch --metrics 9180 --json").waitForOutput('"event":"ready"');
    expect([await get("n2", "/healthz"), await get("n3", "/healthz")]).toEqual([
      "ok\nrouter edge is standby\n200",
      "ok\n200",
    ]);

    await on("n1").powerOff();
    await activeOn(lab, "n2");
    const down = "peer n1 is down, and has taken these routers with it: single";
    await expect.poll(() => get("n3", "/healthz"), { timeout: 30_000 }).toBe(`${down}\n503`);
    await expect.poll(() => get("n2", "/healthz"), { timeout: 30_000 }).toBe(`${down}\nrouter edge is active\n503`);
    const metrics = await get("n2", "/metrics");
    for (const line of ['peer_up{peer="n1"} 0', 'peer_up{peer="n3"} 1', 'router_lost{router="single",peer="n1"} 1'])
      expect(metrics).toContain(`nucleon_${line}\n`);
    expect(metrics).toMatch(/^nucleon_router_active\{router="edge",id=".*"\} 1$/m);
    expect((await on("n3").nucleon("status")).alerts).toContain(down);
    const doctor = await on("n3").tryNucleon("doctor");
    expect([doctor.status, doctor.findings.filter(({ status }) => status === "failed")]).toMatchObject([
      1,
      [{ check: "peer", subject: "n1" }],
    ]);
    expect((await on("n2").tryNucleon("host drain")).error.message).toContain("router edge (n1 is down)");

    const ask = () => on("db").run("curl -sSfm5 --noproxy * http://169.254.169.254/");
    expect(JSON.parse(await waitFor(ask)).headers["x-instance-id"]).toBe("vm-db");
    expect(await on("db").tcp(OUTSIDE, 80)).toBe(SNAT);
    expect((await on("n2").nucleon("meter show all")).metering_label.packets).toBeGreaterThan(0);
  });

  test("a daemon starts a keepalived that was killed", async () => {
    const pids = await keepalivedPids(on("n2"));
    await on("n2").run(["kill", "-9", ...pids.split("\n").reverse()]);
    await waitFor(async () => (await keepalivedPids(on("n2"))) !== pids, "another keepalived");
    await waitFor(async () => (await activeRouters(on("n2"))).includes("edge"), "the router to be active again");
    expect(await on("db").tcp(OUTSIDE, 80)).toBe(SNAT);
  });
});

describe("a cloud that grows", () => {
  /** `l3_ha` makes all six routers HA. */
  function cloud(gateways: number) {
    const base = exampleCloud();
    base.config.DEFAULT = { l3_ha: true };
    base.hosts = ["n1", "n2", "n3"].slice(0, gateways).map((name, at) => ({
      name,
      local_ip: `198.51.100.1${at + 1}`,
      uplinks: { "br-ex": "eth-ex" },
      roles: at === 0 ? ["dhcp", "l3"] : ["l3"],
    }));
    for (const port of base.ports) port["binding:host_id"] = "n1";
    for (const name of "abcde") base.routers.push({ name, external_gateway_info: { network_id: "public" } });
    return base;
  }
  const counts = async () => (await Promise.all(lab.nodes.map(activeRouters))).map(({ length }) => length);
  const apply = (node: string, gateways: number, options = {}) =>
    on(node).tryNucleon(["apply", lab.file("cloud.yaml", cloud(gateways))], options);

  beforeAll(async () => {
    lab = await Lab.up(cloud(3), { static: true });
    await on("outside").listen(80);
  });
  afterAll(() => lab?.down());

  test("a missing keepalived is named before anything is touched", async () => {
    const before = await on("n1").snapshot();
    const script = `mount --bind /dev/null "$(command -v keepalived)"; exec nucleon apply "$1" --json`;
    const { stdout } = await on("n1").try([
      "unshare",
      "--mount",
      "sh",
      "-c",
      script,
      "sh",
      lab.file("cloud.yaml", cloud(1)),
    ]);
    expect(JSON.parse(stdout).error).toMatchObject({
      code: "missing-program",
      hint: expect.stringContaining("keepalived"),
    });
    expect(await on("n1").snapshot()).toEqual(before);
  });

  test("one gateway works, with a warning", async () => {
    expect((await apply("n1", 1)).warnings).toContain(
      "router edge has ha, but only one l3 host, so nothing can take over from n1",
    );
    expect(await on("db1").tcp(OUTSIDE, 80)).toBe(SNAT);
    expect((await on("n1").tryNucleon("host drain")).error.message).toContain("router edge (this is its only host)");
  });

  test("new gateways wait for the old one, and then take their even share with its connections", async () => {
    const stream = await on("db1").stream(OUTSIDE, 80);
    for (const name of ["n3", "n2"]) await apply(name, 3);
    await staysOn(lab, "n1");
    expect((await on("n2").tryNucleon("status")).routers[0].gives_way).toEqual([
      "it is a new gateway, and n1 has yet to answer",
    ]);
    await apply("n1", 3);
    await expect.poll(counts, { timeout: 30_000 }).toEqual([2, 2, 2]);
    expect(await stream.echoes()).toBe(true);

    // Each in turn, so that the connection passes through all three.
    for (const node of lab.nodes) {
      await node.nucleon("host drain");
      expect(await activeRouters(node)).toEqual([]);
      expect(await stream.echoes()).toBe(true);
      await node.nucleon("host undrain");
    }
    expect((await counts())[2]).toBe(0);
    for (const node of lab.nodes) await node.nucleon("host reclaim");
    await expect.poll(counts, { timeout: 30_000 }).toEqual([2, 2, 2]);
    expect(await stream.echoes()).toBe(true);
  });

  test("when every uplink is lost, the routers still route between their own subnets", async () => {
    for (const node of lab.nodes) await node.cut(["eth-ex"]);
    const givesWay = async (node: Machine) => (await node.tryNucleon("status")).routers[0].gives_way.length > 0;
    await waitFor(async () => (await Promise.all(lab.nodes.map(givesWay))).every(Boolean), "all to notice");
    expect(await on("db1").ping("10.0.1.10")).toBe(true);
    await on("n3").mend();
    await expect.poll(counts, { timeout: 30_000 }).toEqual([0, 0, 6]);
    expect(await on("db1").tcp(OUTSIDE, 80)).toBe(SNAT);
  });

  test("a gateway goes on when its drained peers all stop at once", async () => {
    const others = ["n1", "n2"].map(on);
    for (const node of others) await node.mend().then(() => node.nucleon("host drain"));
    const notes = () => on("n3").run("find /var/lib/neutron/ha-monitor -name drained-*");
    await waitFor(async () => (await notes()).match(/.+/g)?.length === 2, "n3 to hear of both");
    await Promise.all(others.map((node) => node.powerOff()));
    // Longer than BFD and the monitor take to give a host up.
    for (let watch = 0; watch < 3; watch++) await staysOn(lab, "n3");
    expect(await on("outside").ping(SNAT)).toBe(true);

    for (const node of others) await node.powerOn().then(() => node.nucleon("host undrain"));
    await waitFor(async () => (await notes()) === "", "n3 to hear of that");
    for (const node of others) await standsBy(node);
    await expect.poll(counts, { timeout: 30_000 }).toEqual([0, 0, 6]);
  });

  test("the last gateway alive takes itself to be cut off, until it is told otherwise", async () => {
    await Promise.all(["n1", "n2"].map((name) => on(name).powerOff()));
    const alerts = async () => (await on("n3").tryNucleon("status")).alerts.join();
    await expect.poll(alerts, { timeout: 30_000 }).toContain("it has lost all of its peers at once");
    expect(await alerts()).toContain("has taken these routers with it");
    await activeOn(lab);
    await on("n3").nucleon("host reclaim --force");
    await activeOn(lab, "n3");
    expect(await on("outside").ping(SNAT)).toBe(true);
  });

  test("teardown leaves no daemon", async () => {
    await on("n3").nucleon("teardown --yes");
    expect((await on("n3").try(["pgrep", "-f", "keepalived|conntrackd|monitor.sh"])).stdout).toBe("");
    expect(await on("n3").run("find /var/lib/neutron -type f")).toBe("");
  });
});
