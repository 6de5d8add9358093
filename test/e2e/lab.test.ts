import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { BINARY, DATAPATH, EXAMPLE, exampleCloud, hasKernelDatapath, Lab, waitFor } from "./support/lab.ts";

const nucleon = (...args: string[]) => execa(BINARY, args, { reject: false, stdin: "ignore" });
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

  test("a second `up` is refused, as are bad names and paths that lead out", async () => {
    expect((await nucleon("lab", "up", "--lab", lab.name)).stderr).toContain("already up");
    expect((await nucleon("lab", "down", "--lab", "a/b")).exitCode).toBe(2);
    const file = lab.file("out.yaml", { config: { DEFAULT: { state_path: lab.dir } } });
    const refused = await nucleon("lab", "up", file, "--lab", lab.name);
    expect(refused).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("out of the lab") });
  });

  test("down ends every process and removes the folder", async () => {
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
