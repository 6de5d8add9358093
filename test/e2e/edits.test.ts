// Edits of a cloud file that would open or cut off a running guest.
import { afterAll, beforeAll, expect, test } from "vitest";
import { stringify } from "yaml";
import { type Background, Lab, type Machine, waitFor } from "./support/lab.ts";

const ANY = [{ direction: "ingress" }, { direction: "egress" }];
const site = ({ open = false } = {}) => ({
  config: { agent: { tunnel_types: "vxlan" } },
  hosts: [{ name: "n1", local_ip: "198.51.100.11", roles: ["dhcp", "l3"] }],
  security_groups: [{ name: "g", security_group_rules: open ? ANY : [] }],
  networks: [{ name: "web" }],
  subnets: [{ network_id: "web", cidr: "10.0.1.0/24" }],
  ports: [
    { name: "caller", network_id: "web", fixed_ips: ["10.0.1.10"], "binding:host_id": "n1" },
    { name: "vault", network_id: "web", fixed_ips: ["10.0.1.11"], "binding:host_id": "n1", security_groups: ["g"] },
  ],
  routers: [{ name: "edge", interfaces: ["web"] }],
});

let lab: Lab;
let n1: Machine;
let caller: Machine;

const write = (content: string | object) => lab.file("site.yaml", content);
const edited = (edit: (cloud) => unknown, options = {}) => {
  const cloud = site(options);
  edit(cloud);
  return write(cloud);
};
const cutOff = () => stringify(site()).replace(/routers:.*/s, "");
const vaultIsOpen = () => caller.ping("10.0.1.11");
const vaultIsShut = () => caller.cannotPing("10.0.1.11");

beforeAll(async () => {
  lab = await Lab.up(site(), { static: true, apply: true });
  [n1, caller] = [lab.on("n1"), lab.on("caller")];
});
afterAll(() => lab?.down());

test("dropping a port's groups needs --yes, and `port list` shows what is unfiltered", async () => {
  const path = edited((cloud) => delete cloud.ports[1].security_groups);
  expect(await n1.tryNucleon(["apply", path])).toMatchObject({ status: 2, error: { code: "needs-confirmation" } });
  expect(await vaultIsShut()).toBe(true);
  expect(await n1.run("nucleon port list")).toMatch(/^caller .* unfiltered\nvault .* g$/m);
  expect(await n1.run("nucleon port list --set securitygroup.firewall_driver=noop")).toMatch(/^vault .* unfiltered$/m);
  await n1.nucleon(["apply", path, "--yes"]);
  expect(await vaultIsOpen()).toBe(true);

  const withDefault = edited((cloud) => {
    delete cloud.ports[1].security_groups;
    cloud.security_groups.push({ name: "default", security_group_rules: [{ direction: "egress" }] });
  });
  expect((await n1.nucleon(["apply", withDefault])).warnings.join()).toContain("caller, vault");
  expect(await vaultIsShut()).toBe(true);
  await n1.nucleon(["apply", write(site()), "--yes"]);
});

test("a rename under a guest is refused, and with the id that the hint gives it changes nothing for the guest", async () => {
  const rename = (port: object, network: object) =>
    edited((cloud) => {
      Object.assign(cloud.ports[0], { name: "renamed", ...port });
      Object.assign(cloud.networks[0], { name: "www", ...network });
      for (const one of [...cloud.subnets, ...cloud.ports]) one.network_id = "www";
      cloud.routers[0].interfaces = ["www"];
    });
  const { status, error } = await n1.tryNucleon(["apply", rename({}, {})]);
  expect(status).toBe(2);
  const [port, network] = error.problems.map(({ hint }) => ({ id: /"id: (.*?)"/.exec(hint)?.[1] }));
  await n1.nucleon(["apply", rename(port, network)]);
  expect(await caller.ping("10.0.1.1")).toBe(true);
  await n1.nucleon(["apply", write(site())]);
});

test("an MTU that the underlay cannot carry is refused, and a lowered one names its guests", async () => {
  const jumbo = "net add big --type vxlan --mtu 8950";
  expect((await n1.tryNucleon(jumbo)).error.message).toMatch(/--mtu: .*more than the 1450/);
  const claimed = ["apply", edited((cloud) => (cloud.networks[0].mtu = 8950)), "--set", "global_physnet_mtu=9000"];
  expect((await n1.tryNucleon(claimed)).error.message).toContain("needs 9000 on eth-ul");
  const { warnings } = await n1.nucleon(["apply", edited((cloud) => (cloud.networks[0].mtu = 1300)), "--check"]);
  expect(warnings).toEqual([expect.stringMatching(/renew.*caller, vault/)]);
});

async function watch(path: string): Promise<Background> {
  const daemon = n1.spawn(["nucleon", "apply", path, "--watch", "--json"]);
  await daemon.waitForOutput('"ready"');
  return daemon;
}

test("--watch leaves a file that was cut off, and holds one that was rolled back until it is edited", async () => {
  const path = write(site());
  let daemon = await watch(path);
  write(cutOff());
  await daemon.waitForOutput("would delete router edge");
  expect(await caller.ping("10.0.1.1")).toBe(true);

  write(site({ open: true }));
  expect(await vaultIsOpen()).toBe(true);
  await n1.nucleon("rollback");
  await daemon.signal("SIGHUP");
  await daemon.waitForOutput("is held");
  await daemon.stop();
  daemon = await watch(path);
  expect(await vaultIsShut()).toBe(true);
  expect((await n1.nucleon("status")).held_files).toEqual([path]);

  write(`${stringify(site({ open: true }))}# It is meant.\n`);
  expect(await vaultIsOpen()).toBe(true);
  expect((await n1.nucleon("status")).held_files).toBeUndefined();
  await daemon.stop();
});

test("a file whose change was not confirmed is held too, until it is applied by hand", async () => {
  await n1.nucleon(["apply", write(site())]);
  const path = write(site({ open: true }));
  await n1.nucleon(["apply", path, "--confirm-timeout", "1"]);
  await waitFor(async () => (await n1.try("nucleon status")).stdout.includes(`${path} was rolled back`));
  const daemon = await watch(path);
  expect(await vaultIsShut()).toBe(true);
  await n1.nucleon(["apply", path]);
  expect(await vaultIsOpen()).toBe(true);
  expect((await n1.nucleon("status")).held_files).toBeUndefined();
  await daemon.stop();
});

test("a node's very first file is held too, though nothing is stored after its rollback", async () => {
  await n1.nucleon("teardown --yes");
  const daemon = await watch(write(site()));
  await n1.nucleon("rollback");
  await daemon.signal("SIGHUP");
  await daemon.waitForOutput("is held");
  expect((await n1.nucleon("net list")).networks).toEqual([]);
  expect(await daemon.stop()).toBe(0);
});
