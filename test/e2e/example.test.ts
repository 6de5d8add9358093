import { readFileSync, statSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { EXAMPLE, exampleCloud, Lab, type Machine } from "./support/lab.ts";

let lab: Lab;
let n1: Machine;
let untouched: unknown[];
let applied: unknown;

const on = (name: string) => lab.on(name);
const routerNamespace = async () => `qrouter-${(await n1.nucleon("l3 router show edge")).router.id}`;

async function expectPackets() {
  expect(await on("web1").tcp("10.0.1.11", 80)).toBe("10.0.1.10");
  expect(await on("web1").tcp("10.0.2.10", 80)).toBe("10.0.1.10");
  expect(await on("db1").tcp("203.0.113.1", 80)).toBe("203.0.113.10");
  expect(await on("web2").tcp("203.0.113.1", 80)).toBe("203.0.113.20");
  expect(await on("outside").tcp("203.0.113.20", 80)).toBe("203.0.113.1");
}

beforeAll(async () => {
  lab = await Lab.up(EXAMPLE);
  n1 = on("n1");
  untouched = await Promise.all(lab.nodes.map((node) => node.snapshot()));
  await Promise.all(["web2", "db1", "outside"].map((name) => on(name).listen(80)));
});
afterAll(() => lab?.down());

test("--check reports what apply then does, and changes neither the host nor the state", async () => {
  const planned = await n1.nucleon(["apply", EXAMPLE, "--check"]);
  expect(await n1.snapshot()).toEqual(untouched[0]);
  expect(await n1.run("ls -A /var/lib/nucleon")).toBe("");

  const [made] = await lab.apply(EXAMPLE);
  expect(made).toEqual(planned);
  expect(made.changes).toContainEqual({ action: "create", kind: "bridge", id: "br-tun" });
  expect(statSync(n1.path("/var/lib/nucleon")).mode & 0o777).toBe(0o700);
  applied = await n1.snapshot();
});

test("guests get their leases", async () => {
  await lab.lease();
  const { leases } = await n1.nucleon("dhcp leases");
  expect(leases.map((lease) => `${lease.port} ${lease.ip_address}`).sort()).toEqual([
    "db1 10.0.2.10",
    "web1 10.0.1.10",
    "web2 10.0.1.11",
  ]);
  expect(await on("db1").run("ip route show default")).toContain("via 10.0.2.1");
});

test("packets cross the tunnel, the router, SNAT and the floating IP", async () => {
  await expectPackets();
  expect(await on("web1").ping("10.0.2.10", { size: 1372 })).toBe(true);
});

test("a guest reaches its own floating IP, and a neighbour's", async () => {
  expect(await on("web2").tcp("203.0.113.20", 80)).toBe("203.0.113.20");
  expect(await on("web1").tcp("203.0.113.20", 80)).toBe("203.0.113.10");
});

test("a second run changes nothing, however the file is spelled", async () => {
  const respelled = `\ufeff${readFileSync(EXAMPLE, "utf8").replaceAll("fa:16:3e", "FA:16:3E").replaceAll("\n", "\r\n")}`;
  const runs = [
    ["apply", EXAMPLE],
    ["apply"],
    ["apply", lab.file("windows.yaml", respelled)],
    ["dhcp", "sync", EXAMPLE],
    ["l3", "sync", EXAMPLE],
    ["dhcp", "sync"],
    ["l3", "sync"],
    ["br", "setup"],
  ];
  for (const run of runs)
    expect(await n1.nucleon(run), run.join(" ")).toEqual({ changed: false, changes: [], warnings: [] });
  expect((await n1.nucleon("apply -", { input: JSON.stringify(exampleCloud()) })).changed).toBe(false);
  expect(await n1.tryNucleon("status")).toMatchObject({ status: 0, drift: [], other_bridges: ["br-ul"] });
});

test("status sees damage done by hand, and apply repairs it", async () => {
  const router = await routerNamespace();
  const [web, db] = (await n1.nucleon("dhcp list")).networks;
  const damages = [
    ["flow", "ovs-ofctl del-flows br-tun table=22"],
    ["switch-port", "ovs-vsctl del-port vxlan-c633640c"],
    ["switch-port", `ovs-vsctl set Port ${on("web1").info.tap} tag=77`],
    ["bridge", "ovs-vsctl del-br br-ex"],
    ["bridge", "ovs-vsctl set-fail-mode br-int standalone"],
    ["route", `ip -n ${router} route del default`],
    ["address", `ip -n ${router} address add 192.168.9.9/24 dev lo`],
    ["sysctl", `ip netns exec ${router} sysctl -w net.ipv4.ip_forward=0`],
    ["chain", `ip netns exec ${router} iptables -t nat -F neutron-l3-agent-snat`],
    ["daemon", `kill -9 ${web.pid}`],
    ["file", `truncate -s0 /var/lib/neutron/dhcp/${db.id}/host`],
    ["namespace", `ip netns del ${db.namespace}`],
  ];
  for (const [kind, command] of damages) {
    await n1.run(command);
    const { status, drift } = await n1.tryNucleon("status");
    expect([status, drift.some((change) => change.kind === kind)], command).toEqual([3, true]);
    expect((await n1.nucleon("apply")).changed, command).toBe(true);
  }
  expect((await n1.tryNucleon("status")).status).toBe(0);
  expect(await n1.snapshot()).toEqual(applied);
  await expectPackets();
});

test("apply with no file restores the node after a restart of the switch, and after a reboot", async () => {
  await n1.restartSwitch();
  await n1.nucleon("apply");
  await expectPackets();
  await n1.reboot();
  await n1.nucleon("apply");
  await lab.lease("web1", "db1");
  await expectPackets();
});

test("teardown needs --yes, and leaves each node as it was found", async () => {
  expect(await n1.tryNucleon("teardown")).toMatchObject({ status: 2, error: { code: "needs-confirmation" } });
  for (const [index, node] of lab.nodes.entries()) {
    expect((await node.nucleon("teardown --yes")).changed).toBe(true);
    expect(await node.snapshot()).toEqual(untouched[index]);
    expect((await node.nucleon("teardown --yes --host anything")).changed).toBe(false);
  }
});
