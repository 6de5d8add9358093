import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Machine, waitFor } from "./support/lab.ts";

let lab: Lab;
let n1: Machine;

const networks = async () => (await n1.nucleon("net list")).networks.map(({ name }) => name);
const UPLINK = "br setup --bridge-mappings physnet1:br-ex --uplink br-ex:mgmt0";
const holderOfAddress = async () => (await n1.run(`ip -o address show to ${n1.ip}`)).split(/\s+/)[1];

beforeAll(async () => {
  lab = await Lab.up(undefined, { nodes: ["n1"], hosts: ["admin"] });
  n1 = lab.on("n1");
});
afterAll(() => lab?.down());

test("rollback returns to the previous state, and a second one undoes it", async () => {
  expect(await n1.tryNucleon("rollback")).toMatchObject({ status: 2, error: { code: "not-found" } });
  await n1.nucleon("net add a --cidr 10.0.1.0/24");
  const before = await n1.snapshot();
  await n1.nucleon("net add b --cidr 10.0.2.0/24");
  await n1.nucleon("rollback");
  expect(await n1.snapshot()).toEqual(before);
  await n1.nucleon("rollback");
  expect(await networks()).toEqual(["a", "b"]);
});

test("a change that is confirmed stays, and its timer ends", async () => {
  expect((await n1.nucleon("net remove b --confirm-timeout 600")).confirm_by).toMatch(/^\d{4}-/);
  expect((await n1.nucleon("status")).confirm_by).toBeDefined();
  expect((await n1.nucleon("confirm")).changed).toBe(true);
  await waitFor(async () => (await n1.try("pgrep -f when-due")).status === 1);
  expect([await networks(), (await n1.nucleon("confirm")).changed]).toEqual([["a"], false]);
});

test("one that is not confirmed is undone, and a late confirmation is told so", async () => {
  const before = await n1.snapshot();
  await n1.nucleon("net add c --cidr 10.0.3.0/24 --confirm-timeout 1");
  await waitFor(async () => !(await networks()).includes("c"));
  expect(await n1.snapshot()).toEqual(before);
  expect(await n1.tryNucleon("confirm")).toMatchObject({
    status: 1,
    error: { message: expect.stringContaining("too late") },
  });
});

test("it is undone after a reboot too", async () => {
  await n1.nucleon("net add d --cidr 10.0.4.0/24 --confirm-timeout 4");
  await n1.reboot();
  await n1.nucleon("apply");
  await waitFor(async () => !(await networks()).includes("d"));
  expect(await n1.tryNucleon("status")).toMatchObject({ status: 0, networks: [{ name: "a", dhcp: true }] });
});

test("an uplink with the node's address is refused, unless that moves under a confirm timeout", async () => {
  const admin = lab.on("admin");
  await n1.run(`ip route add default via ${admin.ip}`);
  await admin.run("ip address add 192.168.77.1/32 dev lo");
  expect(await n1.tryNucleon(UPLINK)).toMatchObject({
    status: 2,
    error: { hint: expect.stringContaining("--confirm-timeout") },
  });

  await n1.nucleon(`${UPLINK} --confirm-timeout 600`);
  expect([await holderOfAddress(), await n1.ping("192.168.77.1")]).toEqual(["br-ex", true]);
  await n1.nucleon("rollback");
  expect([await holderOfAddress(), await n1.ping("192.168.77.1")]).toEqual(["mgmt0", true]);

  await n1.nucleon(`${UPLINK} --confirm-timeout 600`);
  await n1.nucleon("confirm");
  expect((await n1.nucleon("apply")).changed).toBe(false);
  await n1.reboot();
  await n1.nucleon("apply");
  expect([await holderOfAddress(), await admin.ping(n1.ip)]).toEqual(["br-ex", true]);
  await n1.nucleon("teardown --yes");
  expect([await holderOfAddress(), await admin.ping(n1.ip)]).toEqual(["mgmt0", true]);
});

test("its routes move whole, and come back whole; what cannot move is refused", async () => {
  const via = lab.on("admin").ip;
  await n1.sh(`ip route replace default via 10.77.0.1 dev mgmt0 onlink proto static
    ip route add 10.5.0.0/16 via ${via} src ${n1.ip} mtu 1300 table 7 metric 5
    ip route add 10.6.0.0/16 nexthop via ${via} weight 2 nexthop via 198.51.100.99
    ip route add 10.7.0.0/16 via inet6 fe80::1 dev mgmt0
    ip route add 10.8.0.1 dev mgmt0; ip route add 10.0.0.0/16 via 10.8.0.1
    ip address add 2001:db8::11/64 dev mgmt0; ip -6 route add default via fe80::1 dev mgmt0 pref high`);
  const routes = async () =>
    (await n1.run("ip -oneline route show table all")).split("\n").filter((line) => !line.includes("proto kernel"));
  const before = await routes();

  await n1.run("ip address add 10.9.0.1 peer 10.9.0.2 dev mgmt0");
  expect(await n1.tryNucleon(`${UPLINK} --confirm-timeout 600`)).toMatchObject({
    status: 2,
    error: { message: expect.stringContaining("point-to-point") },
  });
  await n1.run("ip address del 10.9.0.1 peer 10.9.0.2 dev mgmt0");

  await n1.nucleon(`${UPLINK} --confirm-timeout 600`);
  expect(await routes()).toEqual(before.map((line) => line.replace("mgmt0", "br-ex")));
  expect((await n1.tryNucleon("status")).drift).toEqual([]);
  await n1.nucleon("rollback");
  expect(await routes()).toEqual(before);
});

test("an edit that would move a derived address is refused until the file is pinned", async () => {
  const text = (ports: string[]) =>
    `# The shop.\nnetworks: [{ name: shop }]\nsubnets: [{ network_id: shop, cidr: 10.0.9.0/24 }]\nports:\n${ports.map((port) => `  - { name: ${port}, network_id: shop } # keep me\n`).join("")}`;
  const addresses = async () =>
    Object.fromEntries(
      (await n1.nucleon("port list")).ports.map((port) => [port.name || "dhcp", port.fixed_ips[0].ip_address]),
    );
  await lab.apply(lab.file("shop.yaml", text(["till"])));
  const path = lab.file("shop.yaml", text(["scale", "till"]));
  expect(await n1.tryNucleon(["apply", path])).toMatchObject({
    status: 2,
    error: { hint: expect.stringContaining("nucleon pin") },
  });

  expect((await n1.nucleon(["pin", path])).changed).toBe(true);
  expect(readFileSync(path, "utf8")).toMatch(/^# The shop\.(.*# keep me){2}/s);
  expect((await n1.nucleon(["pin", path])).changed).toBe(false);
  await lab.apply(path);
  expect(await addresses()).toEqual({ dhcp: "10.0.9.2", till: "10.0.9.3", scale: "10.0.9.4" });
});
