// Packet rate limits, and minimum bandwidth on a congested uplink. gold is a trunk's subport, and so a patch port of br-int.
import { afterAll, beforeAll, expect, test } from "vitest";
import { DATAPATH, Lab, waitFor } from "../support/lab.ts";
import {
  BANDWIDTH,
  bandwidthLimit,
  expectFree,
  expectLimited,
  PACKETS,
  packetRateLimit,
  sendBurst,
  sentByQueues,
} from "./bursts.ts";

const GUESTS = { gold: "10.0.0.10", hog: "10.0.0.11", parent: "10.0.0.12", flat: "10.0.1.10" };
const OUTSIDE = "10.0.0.1";
const minimum = (min_kbps: number) => ({ type: "minimum_bandwidth", min_kbps });

const cloudWith = (rules: Partial<Record<keyof typeof GUESTS, object[]>>) => ({
  config: { ovs: { bridge_mappings: "physnet1:br-ex", uplink_rates: "br-ex:2000" } },
  hosts: [{ name: "n1", uplinks: { "br-ex": "eth-ex" } }],
  qos_policies: Object.keys(GUESTS).map((name) => ({ name, rules: rules[name] ?? [] })),
  networks: [
    { name: "vlan", "provider:network_type": "vlan", "provider:segmentation_id": 100 },
    { name: "flat", "provider:network_type": "flat" },
  ].map((network) => ({ ...network, "provider:physical_network": "physnet1" })),
  subnets: ["vlan", "flat"].map((network_id, at) => ({ network_id, cidr: `10.0.${at}.0/24`, enable_dhcp: false })),
  ports: Object.entries(GUESTS).map(([name, ip]) => ({
    name,
    network_id: name === "flat" ? "flat" : "vlan",
    fixed_ips: [ip],
    "binding:host_id": name === "gold" ? undefined : "n1",
    qos_policy_id: name,
  })),
  trunks: [{ name: "trunk", port_id: "parent", sub_ports: [{ port_id: "gold", segmentation_id: 7 }] }],
});

let lab: Lab;
const path = (from: string, to: string, ip = GUESTS[to] ?? OUTSIDE) => ({ from: lab.on(from), to: lab.on(to), ip });

beforeAll(async () => {
  lab = await Lab.up(cloudWith({}), { apply: true, static: true });
});
afterAll(() => lab?.down());

test("a packet rate limit holds in its direction, beside a bandwidth limit", async () => {
  const rules = (direction: string) => [
    { type: "packet_rate_limit", ...packetRateLimit(direction) },
    { type: "bandwidth_limit", direction, max_kbps: 1_000_000 },
  ];
  const [sent, received] = [path("gold", "hog"), path("hog", "gold")];
  await lab.apply(cloudWith({ gold: rules("egress") }));
  await expectFree(received, PACKETS);
  await expectLimited(sent, PACKETS);
  await lab.apply(cloudWith({ gold: rules("ingress") }));
  await expectFree(sent, PACKETS);
  await expectLimited(received, PACKETS);
});

test("a subport and its parent each have their own limits", async () => {
  const limit = (direction: string) => [{ type: "bandwidth_limit", ...bandwidthLimit(direction) }];
  await lab.apply(cloudWith({ gold: limit("ingress"), parent: limit("egress") }));
  await Promise.all([
    ...[path("hog", "gold"), path("parent", "hog")].map((one) => expectLimited(one, BANDWIDTH)),
    ...[path("gold", "hog"), path("hog", "parent")].map((one) => expectFree(one, BANDWIDTH)),
  ]);
});

/** The share of 1.25 Mbit/s from gold that gets through the uplink's 2, while hog sends 8. */
async function shareOfGold(): Promise<number> {
  const [, { received }] = await Promise.all([
    sendBurst(path("hog", "outside"), { count: 1200, size: 1000, perSecond: 1000 }),
    sendBurst(path("gold", "outside"), { count: 150, size: 1000, perSecond: 150 }),
  ]);
  return received / 150;
}

test("a minimum bandwidth keeps a guest's traffic flowing beside one that floods the uplink", async () => {
  for (const guest of ["gold", "hog"]) expect(await lab.on(guest).ping(OUTSIDE)).toBe(true);
  await lab.apply(cloudWith({ parent: [minimum(100)] }));
  await waitFor(async () => (await shareOfGold()) < 0.6, "gold to lose to the flood", 60);

  await lab.apply(cloudWith({ gold: [minimum(1600)] }));
  // A stalled switch loses packets of any queue, so one round in which next to none is lost shows the guarantee.
  await waitFor(async () => (await shareOfGold()) > 0.97, "gold to get its share", 60);
  expect((await sentByQueues(lab.on("n1"), "eth-ex"))[0]).toBeGreaterThan(145);
});

test("a guest that floods from its own queue leaves the other traffic a share", async () => {
  await lab.apply(cloudWith({ hog: [minimum(400)] }));
  await waitFor(async () => (await shareOfGold()) > 0.97, "gold to get through", 60);
});

test.runIf(DATAPATH === "netdev")("the queue of the other traffic outlasts a change of the switch", async () => {
  const n1 = lab.on("n1");
  await n1.run("ovs-vsctl add-port br-int other -- set Interface other type=internal");
  await n1.run("ovs-vsctl del-port other");
  expect(await n1.run("tc qdisc show dev eth-ex")).toContain("parent 1:1 limit 16p");
});

test("queues follow the file, are put back, and go with the last guarantee", async () => {
  const n1 = lab.on("n1");
  const rows = async () =>
    (await n1.sh("ovs-vsctl --columns=_uuid list QoS -- --columns=_uuid list Queue")).match(/_uuid/g);
  await lab.apply(cloudWith({ flat: [minimum(500)], parent: [minimum(500)] }));
  expect(await rows()).toHaveLength(4);
  await n1.run("ovs-vsctl clear Port eth-ex qos");
  expect((await n1.tryNucleon("status")).status).toBe(3);
  await n1.nucleon("apply");
  expect((await n1.nucleon("apply")).changes).toEqual([]);
  expect(await rows()).toHaveLength(4);
  await sendBurst(path("flat", "outside", "10.0.1.1"), { count: 10, size: 100, perSecond: 100 });
  expect(Math.max(...(await sentByQueues(n1, "eth-ex")))).toBeGreaterThanOrEqual(10);
  // The kernel's datapath goes by the packet's priority instead of the filters, so that must cross the patch ports.
  const { mac_address } = (await n1.nucleon("port show flat")).port;
  const frame = `in_port=${lab.on("flat").info.tap},dl_src=${mac_address},dl_dst=ff:ff:ff:ff:ff:ff`;
  expect(await n1.run(`ovs-appctl ofproto/trace br-int ${frame}`)).toMatch(
    /Datapath actions: set\(skb_priority\(0x[1-9]\w*\)\)(,\d+)+$/,
  );

  await lab.apply(cloudWith({}));
  expect(await rows()).toBeNull();
  expect(await n1.run("tc qdisc show dev eth-ex")).not.toContain("htb");
});

test("a guarantee survives a second tap of its port, and the loss of the NIC's qdisc", async () => {
  const n1 = lab.on("n1");
  await lab.apply(cloudWith({ flat: [minimum(500)] }));
  await n1.run("ip tuntap add twin mode tap");
  await n1.run("ovs-vsctl add-port br-int twin -- set Interface twin external_ids:iface-id=flat");
  await n1.nucleon("apply");
  await n1.run("ovs-vsctl del-port twin");
  // Only the userspace datapath's filters are read back.
  if (DATAPATH === "netdev") await n1.run("tc qdisc del dev eth-ex root");
  await n1.nucleon("apply");
  await sendBurst(path("flat", "outside", "10.0.1.1"), { count: 10, size: 100, perSecond: 100 });
  expect(await sentByQueues(n1, "eth-ex")).toSatisfy(([sent]) => sent >= 10);
  await lab.apply(cloudWith({}));
});

test("another program's QoS on the uplink stays, and the guarantee is named as not kept", async () => {
  const n1 = lab.on("n1");
  await n1.run("ovs-vsctl set Port eth-ex qos=@q -- --id=@q create QoS type=linux-noop");
  const { warnings } = await n1.nucleon(["apply", lab.file("gold.yaml", cloudWith({ gold: [minimum(1)] }))]);
  expect(warnings).toEqual([expect.stringContaining("has another program's QoS")]);
  expect(await n1.run("ovs-vsctl --bare --columns=type list QoS")).toMatch(/^linux-noop\s*$/);
});
