import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Machine } from "./support/lab.ts";

const HOSTILE = 'a,b "c" $HOME #d \\e';

const cloud = () => ({
  config: { DEFAULT: { dns_domain: "lab.test" } },
  networks: [{ name: "web", mtu: 1300 }],
  subnets: [
    {
      name: "first",
      network_id: "web",
      cidr: "10.0.1.0/24",
      host_routes: [{ destination: "192.168.0.0/16", nexthop: "10.0.1.9" }],
    },
    {
      name: "second",
      network_id: "web",
      cidr: "10.0.2.0/24",
      gateway_ip: null,
      dns_nameservers: ["192.0.2.53", "192.0.2.54"],
    },
  ],
  ports: [
    {
      name: "a",
      network_id: "web",
      fixed_ips: ["10.0.1.10"],
      dns_name: "ignore",
      extra_dhcp_opts: [
        { opt_name: "root-path", opt_value: HOSTILE },
        { opt_name: "ntp-server", opt_value: "192.0.2.1, 192.0.2.2" },
        { opt_name: "dns-server", opt_value: "192.0.2.99" },
      ],
    },
    { name: "b", network_id: "web", fixed_ips: ["10.0.2.10"] },
    { name: "c", network_id: "web", fixed_ips: ["10.0.1.12"] },
  ],
});

let lab: Lab;
let n1: Machine;

/** All that the server offers a guest, as its client hands it to a script. */
async function offerTo(guest: string) {
  const script = lab.file("print-lease", '#!/bin/sh\n[ "$1" = bound ] && env\nexit 0\n');
  await n1.run(["chmod", "+x", script]);
  const output = await lab
    .on(guest)
    .run(`busybox udhcpc -i eth0 -fnq -t 20 -T 1 -s ${script} -O 17 -O 26 -O 42 -O 121`);
  return Object.fromEntries(output.split("\n").map((line) => line.split(/=(.*)/)));
}
const server = async () => (await n1.nucleon("dhcp list")).networks[0];

beforeAll(async () => {
  lab = await Lab.up(cloud(), { apply: true });
  n1 = lab.nodes[0];
});
afterAll(() => lab?.down());

test("each subnet gives its own gateway, DNS servers and routes, and the network's MTU", async () => {
  expect(await offerTo("c")).toMatchObject({
    ip: "10.0.1.12",
    router: "10.0.1.1",
    dns: "10.0.1.2",
    mtu: "1300",
    hostname: "host-10-0-1-12",
    domain: "lab.test",
    staticroutes: "10.0.2.0/24 0.0.0.0 192.168.0.0/16 10.0.1.9 0.0.0.0/0 10.0.1.1",
  });
  const second = await offerTo("b");
  expect(second).toMatchObject({ ip: "10.0.2.10", dns: "192.0.2.53 192.0.2.54" });
  expect(second.router).toBeUndefined();
});

test("a port's own options win, and its text stays text", async () => {
  expect(await offerTo("a")).toMatchObject({
    hostname: "ignore",
    rootpath: HOSTILE,
    ntpsrv: "192.0.2.1 192.0.2.2",
    dns: "192.0.2.99",
  });
});

test("guests' names resolve", async () => {
  await lab.lease("c");
  expect(await lab.on("c").run("busybox nslookup -type=a ignore.lab.test 10.0.1.2")).toContain("Address: 10.0.1.10");
});

test("a line break in an option, and an option that does not exist, are refused", async () => {
  for (const [opt_name, opt_value, complaint] of [
    ["root-path", "x\ndhcp-script=/bin/sh", "one line"],
    ["ntp-servre", "192.0.2.1", "not a DHCP option"],
  ]) {
    const bad = cloud();
    bad.ports[0].extra_dhcp_opts = [{ opt_name, opt_value }];
    expect(await n1.tryNucleon(["apply", lab.file("bad.yaml", bad)])).toMatchObject({
      status: 2,
      error: { message: expect.stringContaining(complaint) },
    });
  }
});

test("when only hosts change dnsmasq is reloaded, and a removed port's lease is free for the next", async () => {
  const { pid } = await server();
  const changed = cloud();
  changed.ports = [changed.ports[0], { ...changed.ports[1], fixed_ips: ["10.0.1.12"] }];
  await lab.apply(changed);
  expect((await n1.nucleon("dhcp leases web")).leases.map(({ port }) => port)).toEqual(["a"]);
  expect((await offerTo("b")).ip).toBe("10.0.1.12");
  expect((await server()).pid).toBe(pid);
});

test("a restart waits for a dnsmasq that holds a TCP connection, and keeps the leases", async () => {
  const { pid, namespace } = await server();
  const holder = n1.spawn("socat -dd -u TCP:10.0.1.2:53 -", { netns: namespace });
  await holder.waitForOutput("starting data transfer");
  const changed = cloud();
  changed.networks[0].mtu = 1280;
  await lab.apply(changed);
  expect(await server()).toMatchObject({ leases: 1, pid: expect.toSatisfy((now) => now !== pid) });
  expect((await offerTo("a")).mtu).toBe("1280");
});

test("when hundreds of ports go at once, their addresses are free at once", async () => {
  const crowded = cloud();
  crowded.networks[0].mtu = 1290;
  for (let n = 20; n < 250; n++) crowded.ports.push({ name: `p${n}`, network_id: "web", fixed_ips: [`10.0.1.${n}`] });
  await lab.apply(crowded);
  crowded.ports = [crowded.ports[0], { ...crowded.ports[1], fixed_ips: ["10.0.1.249"] }];
  await lab.apply(crowded, "--yes");
  expect((await offerTo("b")).ip).toBe("10.0.1.249");
  expect((await lab.apply(crowded))[0].changed).toBe(false);
});

test("a foreign process whose pid is in the pid file is never signalled", async () => {
  const { id, pid } = await server();
  const stranger = await n1.sh(
    `sleep 600 >/dev/null 2>&1 & echo $! | tee /var/lib/neutron/dhcp/${id}/pid; kill -9 ${pid}`,
  );
  await lab.apply(cloud());
  expect((await offerTo("a")).mtu).toBe("1300");
  expect((await n1.try(`kill -0 ${stranger}`)).status).toBe(0);
});

test("a network without a DHCP subnet loses its namespace, its dnsmasq and its files", async () => {
  await lab.apply({ ...cloud(), subnets: cloud().subnets.map((subnet) => ({ ...subnet, enable_dhcp: false })) });
  expect(await n1.sh("ip netns; ls /var/lib/neutron; pgrep dnsmasq || true")).toBe("");
});
