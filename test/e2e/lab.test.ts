import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import {
  BINARY,
  DATAPATH,
  EXAMPLE,
  exampleCloud,
  hasKernelDatapath,
  Lab,
  type Machine,
  waitFor,
} from "./support/lab.ts";

const nucleon = (...args: string[]) => execa(BINARY, args, { reject: false, stdin: "ignore" });
/** Sends one echo and no second, so that a path that is slow to come back fails. */
const answers = async (from: Machine, to: string, seconds = 5) =>
  (await from.try(`ping -n -c1 -W${seconds} ${to}`)).status === 0;
const isSilent = async (from: Machine, to: string) => !(await answers(from, to, 0.3));
const flagsOf = async (machine: Machine, nic: string) =>
  JSON.parse(await machine.run(`ip -json link show ${nic}`))[0].flags;
const ownNetwork = async () => (await execa("ip", ["-brief", "address"])).stdout;

describe("a lab", () => {
  let lab: Lab;
  let networkBefore: string;

  beforeAll(async () => {
    networkBefore = await ownNetwork();
    const cloud = exampleCloud();
    cloud.hosts[0].local_ip = "2001:db8:1::11";
    cloud.hosts[1].local_ip = "2001:db8:2::12";
    cloud.networks.push({
      name: "tagged",
      "provider:network_type": "vlan",
      "provider:physical_network": "physnet1",
      "provider:segmentation_id": 300,
    });
    cloud.subnets.push({ name: "tagged-v4", network_id: "tagged", cidr: "10.0.3.0/24" });
    lab = await Lab.up(cloud, { static: true, hosts: ["broker"] });
    // These tests are about the lab alone, so a plain learning switch stands in for nucleon.
    for (const node of lab.nodes) await node.run("ovs-ofctl add-flow br-int actions=normal");
  });
  afterAll(() => lab?.down());

  test("has sealed hosts that reach each other, and leaves the machine's network alone", async () => {
    expect(await lab.on("n1").run("hostname")).toBe("n1");
    expect(await lab.on("n1").ping("broker")).toBe(true);
    expect(await lab.on("n1").ping("2001:db8:2::12")).toBe(true);
    expect(await lab.on("n1").run("ip route show default")).toBe("");
    await lab.on("n1").sh("ip netns add mine; touch /var/lib/nucleon/mine");
    expect(await lab.on("n2").sh("ip netns; ls /var/lib/nucleon")).toBe("");
    expect(existsSync("/var/lib/nucleon/mine")).toBe(false);
    expect(await ownNetwork()).toBe(networkBefore);
  });

  test("each machine has a resolv.conf of its own", async () => {
    const real = readFileSync("/etc/resolv.conf", "utf8");
    expect(await lab.on("n1").run("cat /etc/resolv.conf")).toBe("");
    await lab.on("n1").useNameServers("192.0.2.101");
    expect(await lab.on("n1").run("cat /etc/resolv.conf")).toBe("nameserver 192.0.2.101");
    expect(await lab.on("web1").run("cat /etc/resolv.conf")).toBe("");
    expect(readFileSync("/etc/resolv.conf", "utf8")).toBe(real);
  });

  test("has the kernel's datapath where its module is there, and otherwise refuses to", async () => {
    expect((await lab.command(["status"])).datapath).toBe(DATAPATH);
    expect(await lab.on("n1").run("ovs-vsctl get Bridge br-int datapath_type")).toBe(DATAPATH);
    const other = new Lab();
    onTestFinished(() => other.down());
    const { stdout } = await nucleon("lab", "up", "--datapath", "system", "--lab", other.name, "--json");
    expect(JSON.parse(stdout)).toMatchObject(
      hasKernelDatapath()
        ? { datapath: "system" }
        : { error: { message: expect.stringContaining("no openvswitch module") } },
    );
  });

  test("exec hands over the command's flags, folder and exit status", async () => {
    const exec = (...words: string[]) => nucleon("lab", "exec", "--lab", lab.name, ...words);
    expect((await exec("web1", "echo", "--help", "--json", "-h", "$x")).stdout).toBe("--help --json -h $x");
    expect((await exec("n1", "echo", "a", "b", "a", "n1", "b")).stdout).toBe("a b a n1 b");
    expect((await exec("n1", "--", "pwd")).stdout).toBe(process.cwd());
    expect((await exec("n1", "sh", "-c", "nucleon --version; exit 7")).exitCode).toBe(7);
    expect(await exec("n3", "true")).toMatchObject({ exitCode: 2, stderr: expect.stringContaining('no machine "n3"') });
  });

  test("a guest that moves keeps its address, and carries TCP and UDP", async () => {
    const [web1, web2] = [lab.on("web1"), lab.on("web2")];
    expect(await web1.cannotPing(web2.ip)).toBe(true);
    await lab.plug("web2", "n1");
    await web2.listen(80);
    await web2.listen(53, "udp");
    expect(await web1.tcp(web2.ip, 80)).toBe("10.0.1.10");
    expect(await web1.udp(web2.ip, 53)).toBe("10.0.1.10");

    const [stream, ping] = [await web1.stream(web2.ip, 80), await web1.startPing(web2.ip)];
    await lab.unplug("web2");
    expect(await stream.echoes(0.5)).toBe(false);
    await lab.plug("web2", "n1");
    expect(await stream.echoes()).toBe(true);
    expect((await ping.stop()).lost).toBeGreaterThan(0);
  });

  test("a new guest takes a lease, with its routes and MTU", async () => {
    const server = lab
      .on("web1")
      .spawn([
        ...["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--leasefile-ro", "--no-ping"],
        ...["--dhcp-range=10.0.1.77,10.0.1.77", "--dhcp-option=26,1300", "--dhcp-option=121,10.9.0.0/16,10.0.1.9"],
      ]);
    const guest = await lab.plug("extra", "n1", { mac: "FA:16:3E:00:01:77" });
    expect(await guest.lease()).toMatchObject({ address: "10.0.1.77", prefix: 24, mtu: 1300 });
    expect(await guest.run("ip route")).toContain("10.9.0.0/16 via 10.0.1.9");
    await server.stop();
  });

  test("the outside host is the gateway of a VLAN network", async () => {
    const guest = await lab.plug("vlan", "n2", { mac: "fa:16:3e:00:03:10", ip: "10.0.3.10/24" });
    await lab.on("n2").run(`ovs-vsctl add-port br-int eth-ex -- set Port ${guest.info.tap} tag=300`);
    await lab.on("outside").listen(80);
    expect(await guest.tcp("10.0.3.1", 80)).toBe("10.0.3.10");
  });

  test("a restart of the switch loses flows; a reboot also loses namespaces, and keeps disks and guests", async () => {
    const n1 = lab.on("n1");
    await n1.sh("ip netns add passing; touch /var/lib/nucleon/lasting");
    await n1.restartSwitch();
    expect(await n1.flows("br-int")).toEqual([]);
    const before = await n1.snapshot();
    await n1.reboot();
    expect(await n1.snapshot()).toEqual({ ...before, namespaces: {} });
    expect(await n1.run("ls /var/lib/nucleon")).toContain("lasting");
    await n1.run("ovs-ofctl add-flow br-int actions=normal");
    await lab.plug("web2", "n1");
    expect(await lab.on("web1").ping("10.0.1.11")).toBe(true);
  });

  const refusal = async (...args: string[]) => (await nucleon("lab", ...args, "--lab", lab.name)).stderr;

  /** Makes the neighbour permanent, so that no retry of ARP hides a frame that was lost. */
  const pin = async (from: Machine, to: Machine) => {
    const mac = await to.run("cat /sys/class/net/mgmt0/address");
    await from.run(`ip neighbour replace ${to.ip} lladdr ${mac} dev mgmt0`);
  };

  test("a pulled cable has no carrier, a silent one keeps it, and both pass frames as soon as they are mended", async () => {
    const [n1, n2] = [lab.on("n1"), lab.on("n2")];
    await pin(n2, n1);
    expect(await answers(n2, n1.ip)).toBe(true);
    await n1.cut(["mgmt0"]);
    expect(await flagsOf(n1, "mgmt0")).toEqual(expect.arrayContaining(["UP", "NO-CARRIER"]));
    expect(await isSilent(n2, n1.ip)).toBe(true);
    expect(await n2.ping("2001:db8:1::11")).toBe(true);
    expect(await lab.command(["cut", "n1", "mgmt0"])).toMatchObject({ changed: false });
    await n1.mend(["mgmt0"]);
    expect(await answers(n2, n1.ip)).toBe(true);

    await n1.cut([], { silent: true });
    expect(await flagsOf(n1, "mgmt0")).toContain("LOWER_UP");
    expect(await Promise.all([isSilent(n2, n1.ip), isSilent(n2, "2001:db8:1::11")])).toEqual([true, true]);
    await n1.mend();
    expect(await answers(n2, n1.ip)).toBe(true);
    expect(await lab.command(["mend", "n1"])).toMatchObject({ changed: false });
    expect(await refusal("cut", "n1", "eth9")).toContain("mgmt0, eth-ul, eth-ex");
  });

  test("a partition parts one pair only, and like any cut lasts through a reboot", async () => {
    const [n1, n2, broker] = [lab.on("n1"), lab.on("n2"), lab.on("broker")];
    await pin(n2, broker);
    expect(await answers(n2, broker.ip)).toBe(true);
    await n2.cut([], { from: "broker" });
    await broker.reboot();
    expect(await isSilent(n2, broker.ip)).toBe(true);
    expect(await Promise.all([answers(n1, n2.ip), answers(n1, broker.ip)])).toEqual([true, true]);
    expect(broker.info.cuts).toEqual([{ device: "mgmt0", link: null, from: "n2" }]);
    expect(await refusal("cut", "n1", "--from", "n2")).toContain("only one pair");
    expect(await refusal("cut", "n2", "eth-ul", "--from", "broker")).toContain("shares no switch");

    await broker.powerOff();
    await broker.cut();
    await broker.powerOn();
    expect(await flagsOf(broker, "mgmt0")).toContain("NO-CARRIER");
    expect((await nucleon("lab", "status", "--lab", lab.name)).stdout).toContain("mgmt0 (pulled, from n2)");
    await broker.mend();
    expect(n2.info.cuts).toEqual([]);
    expect(await answers(n2, broker.ip)).toBe(true);
  });

  test("a host that loses power says no goodbye, and boots with the guests that it still has", async () => {
    const [n1, n2, web1, web2] = [lab.on("n1"), lab.on("n2"), lab.on("web1"), lab.on("web2")];
    await pin(n2, n1);
    await n1.listen(81);
    const client = n2.spawn(`socat - TCP:${n1.ip}:81`);
    await client.waitForOutput("\n");
    expect(await web1.ping(web2.ip)).toBe(true);

    await n1.powerOff();
    expect(n1.info).toMatchObject({ off: true, running: false, pid: null });
    expect(await lab.on("fabric").sh("ip -brief link show master management | grep ^n1-")).toContain("NO-CARRIER");
    expect(await Promise.all([isSilent(n2, n1.ip), isSilent(web1, web2.ip)])).toEqual([true, true]);
    expect(await n2.run("ss -Htn dport 81")).toContain("ESTAB");
    expect(await lab.command(["off", "n1"])).toMatchObject({ changed: false });
    expect((await nucleon("lab", "exec", "--lab", lab.name, "n1", "true")).stderr).toContain("n1 is off");
    expect(await refusal("plug", "db1", "--node", "n1")).toContain("n1 is off");
    expect(await refusal("lease", "web1")).toContain("n1 is off");
    const extra = await lab.plug("extra", "n2");

    await n1.powerOn();
    expect(await answers(n2, n1.ip)).toBe(true);
    expect(await lab.command(["on", "n1"])).toMatchObject({ changed: false });
    expect(await n1.run("ovs-vsctl list-ports br-int")).not.toContain(extra.info.tap);
    await n1.run("ovs-ofctl add-flow br-int actions=normal");
    expect(await web1.ping(web2.ip)).toBe(true);
    await client.stop();
  });

  test("a second `up` is refused, as are bad names and paths that lead out", async () => {
    expect((await nucleon("lab", "up", "--lab", lab.name)).stderr).toContain("already up");
    expect((await nucleon("lab", "down", "--lab", "a/b")).exitCode).toBe(2);
    const file = lab.file("out.yaml", { config: { DEFAULT: { state_path: lab.dir } } });
    const refused = await nucleon("lab", "up", file, "--lab", lab.name);
    expect(refused).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("out of the lab") });
  });

  test("down ends every process and removes the folder, also with a host that is off", async () => {
    await lab.on("n2").powerOff();
    const { labs } = JSON.parse((await nucleon("lab", "list", "--json")).stdout);
    expect(labs).toContainEqual(expect.objectContaining({ name: lab.name, nodes: 1, off: 1 }));
    const sleeper = lab.on("broker").spawn("sleep 1000");
    await waitFor(() => lab.on("broker").run("pgrep -f 'sleep 1000'"));
    await lab.down();
    await sleeper.exited;
    expect(existsSync(lab.dir)).toBe(false);
    expect(await lab.command(["down"])).toMatchObject({ changed: false });
  });
});

test("`up --apply` that is interrupted while it applies leaves no lab", async () => {
  const { name } = new Lab();
  const folder = mkdtempSync(join(tmpdir(), "nucleon-path-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const script = '#!/bin/sh\ncase "$*" in *" apply "*) kill -TERM $PPID;; esac\nexec /usr/bin/nsenter "$@"\n';
  writeFileSync(join(folder, "nsenter"), script, { mode: 0o755 });
  const { exitCode, stderr } = await execa(BINARY, ["lab", "up", EXAMPLE, "--apply", "--lab", name], {
    env: { PATH: `${folder}:${process.env.PATH}` },
    reject: false,
    stdin: "ignore",
  });
  const { changed } = JSON.parse((await nucleon("lab", "down", "--lab", name, "--json")).stdout);
  expect({ exitCode, stderr, changed }).toEqual({
    exitCode: 1,
    stderr: expect.stringContaining("interrupted by SIGTERM"),
    changed: false,
  });
});
