import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Machine, waitFor } from "../support/lab.ts";
import { DB1, firstEcho, guestLinks, linkIn, MAC, OUTSIDE, WEB1, WEB2, WEB2_V6, workloadCloud } from "./cloud.ts";

let lab: Lab;
let n1: Machine;
let n2: Machine;
let web2: Machine;
let web1Id: string;
const APP = { netns: "app" };

const routesOf = async (netns: string) =>
  (await n1.run(`ip -n ${netns} route`)).split("\n").map((line) => line.replace(/ (proto|scope) .*/, "").trim());
const expectNoDrift = async (node = n1) =>
  expect(await node.tryNucleon("status")).toMatchObject({ status: 0, drift: [] });
const applyHere = (cloud: object) => n1.nucleon(["apply", lab.file("cloud.yaml", cloud)]);

async function watch(cloud = workloadCloud()) {
  const daemon = n1.spawn(["nucleon", "apply", lab.file("cloud.yaml", cloud), "--watch", "--json"]);
  await daemon.waitForOutput('"event":"ready"');
  return daemon;
}

/** A process in a network namespace that has no name. */
async function container() {
  const process = n1.spawn(["unshare", "--net", "sh", "-c", "echo $$; exec sleep 600"]);
  await process.waitForOutput("\n");
  const pid = process.stdout.trim();
  return { process, pid, enter: ["nsenter", "--target", pid, "--net"] };
}

beforeAll(async () => {
  lab = await Lab.up(workloadCloud(), { apply: true, static: true, unplugged: true });
  [n1, n2] = [lab.on("n1"), lab.on("n2")];
  web2 = await lab.plug("web2", "n2");
  await Promise.all([n2.nucleon("apply"), web2.listen(80), n1.sh("ip netns add app; ip -n app link set lo up")]);
  // So that a first echo that is lost can only be our fault.
  await lab.suspendFlowCache();
  web1Id = lab.on("web1").info.port_id as string;
});
afterAll(() => lab?.down());

test("--check changes nothing, and detach leaves the node as it was", async () => {
  const before = await n1.snapshot();
  const planned = await n1.nucleon("port attach web1 --netns app --check --diff");
  expect(planned.changes).toContainEqual(expect.objectContaining({ kind: "address", after: `${WEB1}/24` }));
  expect(await n1.snapshot()).toEqual(before);
  await n1.nucleon("port attach web1 --netns app");
  expect(await firstEcho(n1, "app", WEB2)).toBe(true);
  expect((await n1.nucleon("port detach web1")).changed).toBe(true);
  expect(await n1.snapshot()).toEqual(before);
  expect((await n1.nucleon("port detach web1")).changed).toBe(false);
});

test("a namespace gets the port's MAC, MTU, addresses and routes, behind its security groups", async () => {
  const { attachment } = await n1.nucleon("port attach web1 --netns app");
  expect(await Promise.all([WEB2, WEB2_V6, OUTSIDE].map((ip) => firstEcho(n1, "app", ip)))).toEqual([true, true, true]);
  expect(attachment).toMatchObject({ ifname: "eth0", status: "ACTIVE", nameservers: ["10.0.1.2"] });
  expect(await linkIn(n1, "app")).toMatchObject({ address: MAC.web1, mtu: 1400 });
  expect(await routesOf("app")).toEqual([
    "default via 10.0.1.1 dev eth0",
    "10.0.1.0/24 dev eth0",
    "172.20.0.0/16 via 10.0.1.254 dev eth0",
  ]);
  const servers = await Promise.all([80, 81].map((port) => n1.listen(port, "tcp", APP)));
  expect(await n1.tcp(WEB1, 81, APP)).toBe(WEB1);
  expect(await Promise.all([web2.tcp(WEB1, 80), web2.tcp(WEB1, 81, { seconds: 1 })])).toEqual([WEB2, undefined]);
  await Promise.all(servers.map((server) => server.stop()));
  expect((await n1.nucleon("port attach web1 --netns app")).changed).toBe(false);
  await expectNoDrift();
});

test("what cannot be attached is refused with its cause, and changes nothing", async () => {
  const router = (await n1.run("ls /run/netns")).match(/qrouter-\S+/)?.[0];
  await n1.run("ip netns attach host 1");
  const before = await n1.snapshot();
  const cases = {
    "web2 --netns app": 'bound to host "n2"',
    "nobody --netns app": 'there is no port "nobody"',
    "db1 --netns ap": 'there is no namespace "ap"',
    "db1 --netns 'app up'": "is not a namespace's name",
    "db1 --netns host": "the node's own",
    "db1 --pid 1": "the node's own",
    "db1 --pid 4194000": "there is no process",
    [`db1 --netns ${router}`]: "is nucleon's",
    "db1 --netns app --ifname eth0": "already has an interface eth0",
    "db1 --tap --user no-such-user": "there is no user",
    "db1 --tap --netns app": "--tap",
    "web1 --tap": "would lose that interface",
  };
  for (const [words, cause] of Object.entries(cases))
    expect(await n1.tryNucleon(`port attach ${words}`), words).toMatchObject({
      status: 2,
      error: { message: expect.stringContaining(cause) },
    });
  expect(await n1.snapshot()).toEqual(before);
  expect((await n2.tryNucleon("port attach web2 --tap")).error.message).toContain("another program has plugged");
  expect((await n2.tryNucleon("port detach web2")).error.code).toBe("in-use");
  await n1.run("ip netns del host");
});

test("a second port takes the next name, and the default route only once the first has gone", async () => {
  expect((await n1.nucleon("port attach db1 --netns app")).attachment.ifname).toBe("eth1");
  expect(await routesOf("app")).toContain("default via 10.0.1.1 dev eth0");
  await expectNoDrift();
  await n1.nucleon("port detach web1");
  expect(await routesOf("app")).toEqual(["default via 10.0.2.1 dev eth1", "10.0.2.0/24 dev eth1"]);
  await n1.nucleon("port detach db1");
  await n1.nucleon("port attach web1 --netns app");
});

test("the interface follows its port, and what the workload has added stays", async () => {
  await n1.sh("ip -n app address add 10.0.1.99/32 dev eth0; ip -n app route add 172.21.0.0/16 via 10.0.1.1");
  const cloud = workloadCloud();
  cloud.networks[1].mtu = 1300;
  cloud.subnets[1].host_routes = [];
  Object.assign(cloud.ports[0], { fixed_ips: ["10.0.1.20"] });
  const { warnings } = await n1.nucleon(["apply", lab.file("cloud.yaml", cloud), "--yes"]);
  expect(warnings.join()).not.toContain("web1");
  const { mtu, addr_info } = await linkIn(n1, "app");
  expect([mtu, addr_info.flatMap(({ local, scope }) => (scope === "global" ? local : [])).sort()]).toEqual([
    1300,
    ["10.0.1.20", "10.0.1.99"],
  ]);
  expect(await routesOf("app")).toEqual([
    "default via 10.0.1.1 dev eth0",
    "10.0.1.0/24 dev eth0",
    "172.21.0.0/16 via 10.0.1.1 dev eth0",
  ]);
  await n1.run("ip -n app address del 10.0.1.99/32 dev eth0");
  // An attachment is no edit: the rollback undoes the file, and leaves db1.
  await n1.nucleon("port attach db1 --tap");
  await n1.nucleon("rollback");
  expect((await linkIn(n1, "app")).mtu).toBe(1400);
  expect(await n1.ping(WEB2, APP)).toBe(true);
  expect((await n1.nucleon("port detach db1")).changed).toBe(true);
});

test("a port that is down has no carrier; one that is removed takes its interface along, and a rollback returns it", async () => {
  const cloud = workloadCloud();
  cloud.ports[0].admin_state_up = false;
  await applyHere(cloud);
  expect((await linkIn(n1, "app")).flags).toContain("NO-CARRIER");
  expect(await n1.nucleon("port attach web1 --netns app")).toMatchObject({
    attachment: { status: "DOWN" },
    warnings: [expect.stringContaining("is down")],
  });
  await applyHere(workloadCloud());
  cloud.ports.shift();
  await applyHere(cloud);
  expect(await guestLinks(n1, web1Id)).toEqual([]);
  await n1.nucleon("rollback");
  expect(await firstEcho(n1, "app", WEB2)).toBe(true);
});

test("killed before its flows stand, it is shut, and the next run finishes", async () => {
  await n1.nucleon("port detach web1");
  const killer = lab.standIn(
    "ovs-ofctl",
    'case "$*" in *--bundle*) kill -9 $PPID; exit 1;; esac\nexec /usr/bin/ovs-ofctl "$@"',
  );
  expect((await n1.try("nucleon port attach web1 --netns app", killer)).status).not.toBe(0);
  const [tap] = await guestLinks(n1, web1Id);
  expect(await n1.run(`ovs-vsctl get Port ${tap} tag`)).toBe("4095");
  await n1.run("ip -n app link set eth0 up");
  expect((await linkIn(n1, "app")).flags).toContain("NO-CARRIER");
  await n1.nucleon("apply");
  expect(await firstEcho(n1, "app", WEB2)).toBe(true);
  expect(await n1.tcp(WEB2, 80, APP)).toBe(WEB1);
});

test("a failure undoes it", async () => {
  const failing = lab.standIn(
    "ip",
    'input=$(cat); case "$input" in *"address replace"*) echo refused >&2; exit 1;; esac\necho "$input" | exec /usr/bin/ip "$@"',
  );
  const before = await n1.snapshot();
  expect((await n1.tryNucleon("port attach db1 --netns app", failing)).error.message).toContain(
    "The changes were undone",
  );
  expect(await n1.snapshot()).toEqual(before);
});

test("a wrong MAC and an unknown id show in status and trace", async () => {
  await n1.run("ip -n app link set eth0 address 02:00:00:00:00:01");
  await n1.sh(
    "ip link add stray type veth; ovs-vsctl add-port br-int stray -- set Interface stray external_ids:iface-id=bd1",
  );
  const { misplugged, alerts, ports } = await n1.tryNucleon("status");
  expect(misplugged).toMatchObject([
    { problem: "unknown-id", device: "stray", iface_id: "bd1" },
    { problem: "wrong-mac", port_id: web1Id, mac_address: "02:00:00:00:00:01", blocked: true },
  ]);
  expect(alerts).toEqual(misplugged.map(({ message }) => message));
  expect(ports[0]).toMatchObject({ name: "web1", status: "DOWN" });
  expect(await n1.run("nucleon trace web1 web2")).toContain("has the MAC 02:00:00:00:00:01");
  expect(await n1.run("nucleon trace db1 web2")).toContain('its iface-id "bd1" is no port');
  await n1.sh("ovs-vsctl del-port stray; ip link del stray");
  await n1.nucleon("apply");
  expect(await Promise.all([n1.ping(WEB2, APP), n1.ping(WEB2_V6, APP)])).toEqual([true, true]);
  expect((await n1.nucleon("status")).misplugged).toEqual([]);
});

test("beside --watch, a container is attached by its pid, outlasts the switch, and is cleaned up when it ends", async () => {
  const daemon = await watch();
  const { process, pid, enter } = await container();
  const { attachment } = await n1.nucleon(`port attach db1 --pid ${pid} --ifname net1`);
  await n1.run([...enter, "ping", "-nc1", "-W20", "-Inet1", WEB2]);
  await n1.restartSwitch();
  expect(await n1.ping(DB1, APP)).toBe(true);
  await process.stop("SIGKILL");
  await waitFor(async () => !(await n1.run("ovs-vsctl list-ports br-int")).includes(attachment.device));
  await daemon.stop();
  expect(await n1.tryNucleon("status")).toMatchObject({
    status: 0,
    warnings: [expect.stringContaining("which has gone")],
  });
  expect((await n1.nucleon("port attach db1 --tap --user 65534")).attachment.qemu_args.join(" ")).toContain(
    `mac=${MAC.db1}`,
  );
  expect(await n1.run("ip tuntap list")).toMatch(new RegExp(`${attachment.device}: tap .*user 65534`));
  expect((await n1.nucleon("port attach db1 --tap")).changed).toBe(false);
  expect((await n1.nucleon("port xml db1")).xml).toContain(`<target dev='${attachment.device}' managed='no'/>`);
});

test("the hybrid firewall driver gets its qbr bridge, and the workload keeps its connections", async () => {
  const stream = await n1.stream(WEB2, 80, APP);
  const cloud = workloadCloud();
  cloud.config.securitygroup = { firewall_driver: "iptables_hybrid" };
  expect((await applyHere(cloud)).warnings).toEqual([]);
  expect((await guestLinks(n1, web1Id)).map((name) => name.slice(0, 3))).toEqual(["qbr", "qvb", "qvo", "tap"]);
  expect(await stream.echoes()).toBe(true);
  const servers = await Promise.all([80, 81].map((port) => n1.listen(port, "tcp", APP)));
  expect(await Promise.all([web2.tcp(WEB1, 80), web2.tcp(WEB1, 81, { seconds: 1 })])).toEqual([WEB2, undefined]);
  expect(await n1.run("iptables-save -c -t filter")).toMatch(
    new RegExp(`\\[[1-9]\\d*:\\d+\\] -A \\S+-i${web1Id.slice(0, 10)} -j DROP`),
  );
  await Promise.all([stream.close(), ...servers.map((server) => server.stop())]);
  expect((await n1.nucleon("apply")).changed).toBe(false);
  await applyHere(workloadCloud());
  expect(await guestLinks(n1, web1Id)).toHaveLength(1);
});

test("under --watch, the hybrid driver's sets come, change and go with the rules and the ports", async () => {
  const cloud = workloadCloud();
  cloud.config.securitygroup = { firewall_driver: "iptables_hybrid" };
  const daemon = await watch(cloud);
  const editUntil = async (isDone: (sets: string) => boolean) => {
    lab.file("cloud.yaml", cloud);
    await waitFor(async () => isDone(await n1.run("ipset save")));
    await expectNoDrift();
  };
  const rules = cloud.security_groups[0].security_group_rules;
  rules.push({ direction: "ingress", protocol: "udp", remote_group_id: "web" });
  await editUntil((sets) => sets.includes(WEB2));
  cloud.ports.push({ ...cloud.ports[1], name: "web9", mac_address: undefined, fixed_ips: ["10.0.1.99"] });
  await editUntil((sets) => sets.includes("10.0.1.99"));
  rules.pop();
  await editUntil((sets) => sets === "");
  await daemon.stop();
  expect(daemon.events.filter((event) => event.error)).toEqual([]);
  await applyHere(workloadCloud());
});

test("after a reboot a tap returns, and so does a namespace's interface once the namespace is back", async () => {
  await n1.reboot();
  expect((await n1.nucleon("apply")).warnings).toEqual([expect.stringContaining("namespace app, which has gone")]);
  expect(await n1.run("ip tuntap list")).toContain("user 65534");
  await expectNoDrift();
  const daemon = await watch();
  await n1.run("ip netns add app");
  expect(await n1.ping(WEB2, APP)).toBe(true);
  await daemon.stop();
});

test("a guest moves to another node, where its peers find it; teardown leaves no interface", async () => {
  const cloud = workloadCloud();
  cloud.ports[0]["binding:host_id"] = "n2";
  await n1.nucleon("port attach db1 --netns app --yes");
  await n1.nucleon("port detach web1");
  await lab.apply(cloud);
  await n2.run("ip netns add app");
  await n2.nucleon("port attach web1 --netns app");
  expect(await firstEcho(n1, "app", WEB1)).toBe(true);
  await n2.nucleon("teardown --yes");
  expect(await guestLinks(n2, web1Id)).toEqual([]);
});
