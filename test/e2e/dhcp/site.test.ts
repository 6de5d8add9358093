// DHCP and DNS across two nodes: ports that must not disturb each other, outside names, and a server that moves.
import { afterAll, beforeAll, expect, test } from "vitest";
import { ipToHex } from "../../../src/addresses/ip.ts";
import { exampleCloud, Lab, waitFor } from "../support/lab.ts";
import { exchange, hex, offer } from "./client.ts";

const UPSTREAM = "203.0.113.1";
const LONG = "x".repeat(220);
const URL = `http://10.0.1.9/${"y".repeat(239)}`;
const ACK = "05";

function cloud(web1: object = {}) {
  const cloud = exampleCloud();
  const on = (name: string, network_id: string, ...fixed_ips: string[]) => ({
    name,
    network_id,
    fixed_ips,
    "binding:host_id": "n2",
  });
  cloud.networks = [cloud.networks[0], { name: "web", mtu: 1400 }, { name: "island", mtu: 1400 }];
  cloud.subnets = [
    cloud.subnets[0],
    // The DHCP server's first subnet has no external access.
    { name: "dead-end", network_id: "web", cidr: "10.0.0.0/24" },
    { name: "web-v4", network_id: "web", cidr: "10.0.1.0/24" },
    { name: "web-v6", network_id: "web", cidr: "fd00:1::/64", ipv6_address_mode: "dhcpv6-stateful" },
    { name: "island-v4", network_id: "island", cidr: "10.0.9.0/24" },
  ];
  cloud.ports = [
    { ...on("web1", "web", "10.0.1.10"), ...web1 },
    { ...on("web2", "web", "10.0.1.11", "fd00:1::11"), mac_address: "fa:16:3e:00:01:11" },
    on("alone", "island", "10.0.9.10"),
  ];
  cloud.routers[0].interfaces = ["web-v4"];
  cloud.floatingips = [];
  return cloud;
}

const withOptions = (options: Record<string, string>, more: object = {}) =>
  cloud({
    extra_dhcp_opts: Object.entries(options).map(([opt_name, opt_value]) => ({ opt_name, opt_value })),
    ...more,
  });

let lab: Lab;
const lookUp = async (guest: string, name: string, server: string) =>
  (await lab.on(guest).try(`busybox nslookup -type=a ${name} ${server}`)).stdout;

beforeAll(async () => {
  lab = await Lab.up(cloud());
  await lab.apply(cloud());
  // dnsmasq runs already, and does not see this change of a mounted file.
  for (const node of lab.nodes) await node.useNameServers(UPSTREAM);
  await lab.apply(cloud());
  await lab.lease();
});
afterAll(() => lab?.down());

test("an outside name resolves through the host's servers, also behind a stub, but not on an isolated network", async () => {
  const upstream = lab
    .on("outside")
    .spawn(
      `dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --log-queries --bind-interfaces --listen-address=${UPSTREAM} --address=/example.org/192.0.2.80`,
    );
  await upstream.waitForOutput("started");
  const resolves = (name: string) =>
    waitFor(async () => (await lookUp("web2", name, "10.0.1.2")).includes("192.0.2.80"), `${name} to resolve`, 30);
  expect(await lookUp("alone", "secret.example.org", "10.0.9.2")).toContain("REFUSED");
  expect(await lookUp("web2", "nobody.openstacklocal", "10.0.1.2")).toContain("NXDOMAIN");
  await resolves("www.example.org");

  const n1 = lab.on("n1");
  // On this network the address is web1's, which must not answer for its neighbours.
  await n1.useNameServers("10.0.1.10");
  expect((await lab.apply(cloud()))[0].warnings.join()).toContain("10.0.1.10 lies in one of its subnets");
  expect(await lookUp("web2", "shadowed.example.org", "10.0.1.2")).toContain("REFUSED");
  await n1.useNameServers("10.0.1.10", UPSTREAM);
  expect((await lab.apply(cloud()))[0].warnings).toEqual([]);
  await resolves("other.example.org");

  await n1.useNameServers("127.0.0.53");
  expect((await lab.apply(cloud()))[0].warnings.join()).toContain("names only this host's loopback");
  await n1.sh(`mkdir -p /run/systemd/resolve; echo nameserver ${UPSTREAM} > /run/systemd/resolve/resolv.conf`);
  expect((await lab.apply(cloud()))[0].warnings).toEqual([]);
  await resolves("stub.example.org");
  await upstream.waitForOutput("stub.example.org");
  expect(upstream.stderr).not.toMatch(/secret|openstacklocal/);
  await upstream.stop();
});

test("no option or name of one port changes its neighbour's lease", async () => {
  const clientId = "01fa163e000111";
  const told = () => offer(lab.on("web2"), [66, 67, 121], { 61: clientId });
  const before = await told();
  expect(before.address).toBe("10.0.1.11");
  // dnsmasq would crash on each of the empty ones.
  const options = { "client-id": "01:fa:16:3e:00:01:11", t1: "", "server-ip-address": "", 67: "", router: "10.0.1.10" };
  await lab.apply(withOptions(options, { dns_name: "host-10-0-1-11" }));
  expect(await offer(lab.on("web1"), [])).toMatchObject({ address: "10.0.1.10", options: { 3: "0a00010a" } });
  expect(await told()).toEqual(before);
  const answer = await lookUp("web2", "host-10-0-1-11.openstacklocal", "10.0.1.2");
  expect(answer.match(/10\.0\.1\.1\d/g)).toEqual(["10.0.1.11"]);

  // Two clones of one image send one client id.
  const guests = { web1: "10.0.1.10", web2: "10.0.1.11" };
  for (const _round of [1, 2])
    for (const [name, from] of Object.entries(guests))
      expect(await exchange(lab.on(name), { from, to: "10.0.1.2", options: { 53: "03", 61: "ff0102" } })).toMatchObject(
        {
          address: from,
          options: { 53: ACK },
        },
      );
});

test("a tag chain-loads iPXE, and the longest options that are accepted arrive", async () => {
  const web1 = lab.on("web1");
  await lab.apply(withOptions({ "tag:ipxe,67": URL, "bootfile-name": "loader.kpxe" }));
  expect((await offer(web1, [67])).options[67]).toBe(hex("loader.kpxe\0"));
  expect((await offer(web1, [67], { 175: "010101", 57: "05c0" })).options[67]).toBe(hex(URL));

  await lab.apply(withOptions({ "root-path": LONG, 224: "1,2,255", "domain-search": "a.example.org, b.example.org" }));
  expect((await offer(web1, [17, 26, 119, 121, 224])).options).toMatchObject({
    3: "0a000101",
    17: hex(LONG),
    26: "0578",
    119: `01${hex("a")}07${hex("example")}03${hex("org")}0001${hex("b")}c002`,
    121: expect.stringMatching(/0a000101$/),
    224: "0102ff",
  });
  const tooLong = lab.file("long.yaml", withOptions({ "root-path": "x".repeat(255) }));
  expect(await lab.on("n1").tryNucleon(["apply", tooLong])).toMatchObject({
    status: 2,
    error: { message: expect.stringContaining("do not fit") },
  });
});

test("a server that starts on another node renews the leases of both IP versions", async () => {
  const web2 = lab.on("web2");
  const association = (address = "") => `00000001${"0".repeat(16)}${address && `00050018${address}${"0".repeat(16)}`}`;
  const duid = "00030001fa163e000111";
  const address = ipToHex("fd00:1::11");
  const leased = expect.stringContaining(`${address}0001518000015180`);
  const first = await exchange(web2, { type6: 1, options: { 1: duid, 3: association(), 14: "" } });
  expect(first.options[3]).toEqual(leased);

  const moved = cloud();
  [moved.hosts[0].roles, moved.hosts[1].roles] = [["l3"], ["dhcp"]];
  await lab.apply(moved);
  const n2 = lab.on("n2");
  expect((await n2.nucleon("dhcp leases")).leases).toEqual([]);
  await web2.run("ip neigh flush all");
  const renewal = await exchange(web2, { from: "10.0.1.11", to: "10.0.1.2", options: { 53: "03" } });
  expect(renewal).toMatchObject({ address: "10.0.1.11", options: { 53: ACK } });
  expect((await exchange(web2, { type6: 6, options: { 1: duid, 3: association(address) } })).options[3]).toEqual(
    leased,
  );
  expect((await n2.nucleon("dhcp leases")).leases.map(({ port }) => port)).toEqual(["web2", "web2"]);

  // A lease that was only seeded does not keep its address from the next port.
  [moved.ports[0].fixed_ips, moved.ports[1].fixed_ips] = [["10.0.1.12"], ["10.0.1.10"]];
  await lab.apply(moved, "--yes");
  expect((await web2.lease()).address).toBe("10.0.1.10");
});
