import { afterAll, beforeAll, expect, test } from "vitest";
import { TCP, Wire } from "./support/frames.ts";
import { Lab, waitFor } from "./support/lab.ts";

const limit = (direction: string, max_kbps: number) => ({ type: "bandwidth_limit", direction, max_kbps });
const mark = (dscp_mark: number) => ({ type: "dscp_marking", dscp_mark });

const GUESTS = ["sender", "receiver", "plain", "far"];
const ipOf = (guest: string, prefix = "10.0.0.") => `${prefix}${10 + GUESTS.indexOf(guest)}`;
const anything = ["ingress", "egress"].flatMap((direction) =>
  ["IPv4", "IPv6"].map((ethertype) => ({ direction, ethertype })),
);

const cloudWith = (kbps: number) => ({
  config: { agent: { tunnel_types: "vxlan" } },
  hosts: [
    { name: "n1", local_ip: "198.51.100.11" },
    { name: "n2", local_ip: "198.51.100.12" },
  ],
  qos_policies: [
    { name: "marked", rules: [mark(10)] },
    { name: "sender", rules: [limit("egress", kbps), mark(46)] },
    { name: "receiver", rules: [limit("ingress", kbps)] },
  ],
  security_groups: [{ name: "any", security_group_rules: anything }],
  networks: [{ name: "net", mtu: 1400, qos_policy_id: "marked" }],
  subnets: ["10.0.0.0/24", "fd00::/64"].map((cidr) => ({ network_id: "net", cidr, enable_dhcp: false })),
  ports: GUESTS.map((name) => ({
    name,
    network_id: "net",
    fixed_ips: [ipOf(name), ipOf(name, "fd00::")],
    "binding:host_id": name === "far" ? "n2" : "n1",
    security_groups: ["any"],
    qos_policy_id: name === "sender" || name === "receiver" ? name : null,
  })),
});

let lab: Lab;
let nextPort = 5000;
const meters = async () =>
  (await lab.on("n1").run("ovs-ofctl -O OpenFlow13 dump-meters br-int")).match(/rate=\d+/g) ?? [];

/** What one TCP stream carries in three seconds, in Mbit/s. */
async function throughput(from: string, to: string): Promise<number> {
  const port = nextPort++;
  const count = "read -r -n1 _; timeout 3 cat | wc -c";
  const server = lab.on(to).spawn(["bash", "--norc", "-c", `socat -dd -u TCP-LISTEN:${port} - | (${count})`]);
  await server.waitForOutput("listening on");
  const client = lab.on(from).spawn(["bash", "--norc", "-c", `yes | socat -u - TCP:${ipOf(to)}:${port}`]);
  await waitFor(() => server.stdout.includes("\n"), "the count of bytes");
  await Promise.all([server.exited, client.exited]);
  return (Number(server.stdout) * 8) / 3e6;
}

/** A busy machine can only make a stream slower, so a slow one is measured again; a fast one fails at once. */
async function expectBetween(least: number, most: number, from: string, to: string): Promise<void> {
  const rates: number[] = [];
  while (rates.length < 5 && !rates.some((rate) => rate > least)) rates.push(await throughput(from, to));
  expect(Math.max(...rates)).toBeGreaterThan(least);
  expect(Math.max(...rates)).toBeLessThan(most);
}

const expectNear = (mbps: number, from: string, to: string) => expectBetween(mbps * 0.8, mbps * 1.2, from, to);

beforeAll(async () => {
  lab = await Lab.up(cloudWith(10_000), { apply: true });
});
afterAll(() => lab?.down());

test("limits of 10 Mbit/s measure near that, out of a port and into one", async () => {
  await Promise.all([expectNear(10, "sender", "plain"), expectNear(10, "far", "receiver")]);
});

test("a limit holds in its own direction only", async () => {
  await expectBetween(15, Number.POSITIVE_INFINITY, "receiver", "sender");
});

test("a network's policy marks both families, unless the port has its own", async () => {
  const far = await Wire.of(lab.on("far"));
  const marks: Record<string, number[]> = {};
  for (const guest of ["plain", "sender", "receiver"]) {
    const wire = await Wire.of(lab.on(guest));
    const frames = await wire.sendTo(
      far,
      ["10.0.0.", "fd00::"].map((prefix) => ({
        srcMac: wire.mac,
        dstMac: far.mac,
        src: ipOf(guest, prefix),
        dst: ipOf("far", prefix),
        protocol: TCP,
        sourcePort: 999,
        port: 80,
      })),
    );
    const [v4, v6] = frames.map((frame) => frame?.readUInt16BE(14) ?? -1);
    marks[guest] = [(v4 >> 2) & 63, (v6 >> 6) & 63];
    wire.close();
  }
  far.close();
  expect(marks).toEqual({ plain: [10, 10], sender: [46, 46], receiver: [0, 0] });
});

test("list and show give Neutron's shapes", async () => {
  const n1 = lab.on("n1");
  expect((await n1.nucleon("qos list")).qos_policies).toHaveLength(3);
  expect((await n1.nucleon("qos show sender")).qos_policy.rules).toMatchObject([limit("egress", 10_000), mark(46)]);
});

test("meters follow the file, return after a restart, and go with their policy; another program's stays", async () => {
  const n1 = lab.on("n1");
  expect((await n1.nucleon("apply")).changes).toEqual([]);
  await n1.restartSwitch();
  expect((await n1.tryNucleon("status")).status).toBe(3);
  await n1.nucleon("apply");
  expect(await meters()).toEqual(["rate=10000", "rate=10000"]);

  await n1.run("ovs-ofctl -O OpenFlow13 add-meter br-int meter=1,kbps,band=type=drop,rate=7");
  await lab.apply(cloudWith(2000));
  expect((await meters()).toSorted()).toEqual(["rate=2000", "rate=2000", "rate=7"]);
  await lab.apply(cloudWith(0));
  expect(await meters()).toEqual(["rate=7"]);
  expect(await lab.on("sender").ping(ipOf("receiver"))).toBe(true);
});
