import { closeSync, openSync, writeSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { stringify } from "yaml";
import { type Background, exampleCloud, Lab, type Machine, waitFor } from "./support/lab.ts";

let lab: Lab;
let n1: Machine;
let daemon: Background;
let systemd: Background;

const on = (name: string) => lab.on(name);
const write = (content: string | object) => lab.file("watched.yaml", content);
const get = (path: string) =>
  n1.run(["curl", "-s", "--noproxy", "*", "-w", "%{http_code}", `http://127.0.0.1:9180${path}`]);
const withThirdGuest = () => {
  const cloud = exampleCloud();
  cloud.ports.push({
    name: "web3",
    network_id: "web",
    mac_address: "fa:16:3e:00:01:12",
    fixed_ips: ["10.0.1.12"],
    "binding:host_id": "n1",
  });
  return cloud;
};

async function leaseFileOf(network: string): Promise<string> {
  const { id } = (await n1.nucleon(["net", "show", network])).network;
  return (await n1.sh(`ps -eo args | grep -o '/[^= ]*${id}/lease[s]'`)).split("\n")[0];
}

beforeAll(async () => {
  lab = await Lab.up(exampleCloud(), { static: true });
  n1 = on("n1");
  await on("n2").nucleon(["apply", write(withThirdGuest())]);
  systemd = n1.spawn("socat -dd -u UNIX-RECV:/run/notify -");
  await systemd.waitForOutput("starting data transfer");
  daemon = n1.spawn(["nucleon", "apply", write(exampleCloud()), "--watch", "--json", "--metrics", "9180"], {
    env: { NOTIFY_SOCKET: "/run/notify" },
  });
});
afterAll(() => lab?.down());

test("it converges, tells systemd, and serves its health", async () => {
  await systemd.waitForOutput("READY=1");
  expect(daemon.events[0]).toMatchObject({ event: "ready", changed: true });
  expect(await on("web1").ping("10.0.2.10")).toBe(true);
  // Until BFD has come up, a further line says that n2 is unheard.
  expect(await get("/healthz")).toMatch(/^ok\n(.*\n)?200$/);
  await expect.poll(() => get("/healthz"), { timeout: 15_000 }).toBe("ok\n200");
  expect(await get("/metrics")).toContain("nucleon_namespaces 3");
});

test("a second daemon is refused", async () => {
  expect(await n1.tryNucleon("apply --watch")).toMatchObject({ status: 1, error: { code: "busy" } });
});

test("a guest that is plugged in passes nothing until an edit binds its port", async () => {
  const guest = await lab.plug("web3", "n1", { mac: "fa:16:3e:00:01:12", portId: "web3", ip: "10.0.1.12/24" });
  await waitFor(async () => (await n1.run(`ovs-vsctl get Port ${guest.info.tap} tag`)) === "4095");
  expect(await guest.cannotPing("10.0.1.10")).toBe(true);
  write(withThirdGuest());
  expect(await guest.ping("10.0.1.11")).toBe(true);
  await lab.unplug("web3");
  expect(await (await lab.plug("web3", "n1")).ping("10.0.1.10")).toBe(true);
});

test("edits reload a dnsmasq and release its stale leases, and start and stop another network's", async () => {
  const servers = async () =>
    Object.fromEntries((await n1.nucleon("dhcp list")).networks.map((one) => [one.name, one]));
  const leaseFile = await leaseFileOf("db");
  expect(await n1.run(["cat", leaseFile])).toContain("10.0.2.10");
  const before = await servers();

  const cloud = withThirdGuest();
  cloud.ports[2].fixed_ips = ["10.0.2.20"];
  cloud.networks.push({ name: "extra" });
  cloud.subnets.push({ network_id: "extra", cidr: "10.0.7.0/24" });
  write(cloud);
  await waitFor(async () => (await servers()).extra?.pid);
  await waitFor(async () => !(await n1.run(["cat", leaseFile])).includes("10.0.2.10"));
  const { extra, db } = await servers();
  expect(db.pid).toBe(before.db.pid);
  expect(await n1.tryNucleon("status")).toMatchObject({ drift: [] });

  write(withThirdGuest());
  await waitFor(async () => (await n1.try(`test -e /proc/${extra.pid}/ns/net`)).status !== 0);
  expect(await n1.tryNucleon("status")).toMatchObject({ drift: [] });
});

test("any pass tells every dnsmasq of the host's new name server", async () => {
  await n1.useNameServers("192.0.2.53");
  const cloud = withThirdGuest();
  cloud.networks.push({ name: "spare" });
  write(cloud);
  await waitFor(async () => (await n1.tryNucleon("net show spare")).status === 0);
  expect(await n1.tryNucleon("status")).toMatchObject({ drift: [] });
  const folder = dirname(await leaseFileOf("db"));
  expect(await n1.run(["cat", `${folder}/upstream`])).toBe("192.0.2.53");
});

test("a broken edit, a large deletion and a half-written file leave the last good state", async () => {
  const ping = await on("web1").startPing("10.0.2.10");
  const { config, hosts } = exampleCloud();
  write("networks: [");
  await daemon.waitForOutput("watched.yaml:1");
  expect(await get("/healthz")).toMatch(/^input: .*503$/s);
  write({ config, hosts });
  await daemon.waitForOutput("needs-confirmation");

  const text = stringify(withThirdGuest());
  const fd = openSync(write(text), "w");
  writeSync(fd, text.slice(0, text.indexOf("routers:")));
  await sleep(1500);
  writeSync(fd, text.slice(text.indexOf("routers:")));
  closeSync(fd);
  await waitFor(async () => (await get("/healthz")) === "ok\n200");
  expect((await ping.stop()).lost).toBe(0);
});

test("once a held deletion is let through by hand, it is healthy again", async () => {
  const cloud = withThirdGuest();
  cloud.networks.push(...Array.from({ length: 10 }, (_, n) => ({ name: `spare${n}` })));
  write(cloud);
  await waitFor(async () => (await n1.tryNucleon("net show spare0")).status === 0);
  const path = write(withThirdGuest());
  await waitFor(async () => (await get("/healthz")).includes("would delete 10"));
  await n1.nucleon(["apply", path, "--yes"]);
  await waitFor(async () => (await get("/healthz")) === "ok\n200", "health", 20);
});

test("one-shot commands work beside it, and it keeps what they made", async () => {
  await n1.nucleon("net add mine --cidr 10.0.5.0/24");
  write(exampleCloud());
  await waitFor(async () => (await n1.tryNucleon("port show web3")).status === 2);
  expect((await n1.nucleon("dhcp list")).networks.map(({ name }) => name)).toContain("mine");
});

test("it restarts a dead dnsmasq, and refills a restarted switch", async () => {
  const pid = async () => (await n1.nucleon("dhcp list")).networks[0].pid;
  const before = await pid();
  await n1.run(`kill -9 ${before}`);
  await waitFor(async () => ![before, null].includes(await pid()));
  await n1.restartSwitch();
  expect(await on("web1").ping("10.0.2.10")).toBe(true);
});

test("SIGHUP compares everything, and SIGTERM leaves the data plane running", async () => {
  const netns = `qrouter-${(await n1.nucleon("l3 router show edge")).router.id}`;
  await n1.run("ip route del default", { netns });
  await daemon.signal("SIGHUP");
  await waitFor(() => n1.run("ip route show default", { netns }));
  const ping = await on("web1").startPing("203.0.113.1");
  expect(await daemon.stop()).toBe(0);
  expect((await ping.stop()).lost).toBe(0);
  expect((await n1.tryNucleon("status")).status).toBe(0);
});
