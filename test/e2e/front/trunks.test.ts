import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Packet, Wire } from "../support/frames.ts";
import { Lab, type Machine, waitFor } from "../support/lab.ts";
import { baseCloud, macOf, OPEN, port, VPC } from "./cloud.ts";

const [VM, VM_BLUE, VM_GREEN] = ["10.0.1.10", "10.0.2.10", "10.0.3.10"];
const [RED, BLUE, GREEN] = ["10.0.1.20", "10.0.2.20", "10.0.3.20"];
const BRIDGE = "tbr-7a000000-0";

let lab: Lab;
let n1: Machine;

/** vm on n1 is on red, with blue as VLAN 7 and green as VLAN 8. Each network has one plain guest on n2. */
function cloud(agent = {}) {
  const base = baseCloud();
  Object.assign(base.config.agent, agent);
  base.routers[0].distributed = "enable_distributed_routing" in agent;
  const sub_ports = [
    { port_id: "vm-blue", segmentation_id: 7 },
    { port_id: "vm-green", segmentation_id: 8 },
  ];
  return {
    ...base,
    ports: [
      port("vm", "red", VM, "n1", OPEN),
      port("vm-blue", "blue", VM_BLUE),
      port("vm-green", "green", VM_GREEN, undefined, OPEN),
      port("red", "red", RED, "n2", OPEN),
      port("blue", "blue", BLUE, "n2"),
      port("green", "green", GREEN, "n2", OPEN),
    ],
    qos_policies: [],
    trunks: [{ id: "7a000000-0000-4000-8000-000000000001", name: "t1", port_id: "vm", sub_ports }],
  };
}

const patches = async () => (await n1.run("ovs-vsctl --bare --columns=name list Port")).match(/^(tp|sp)[it]-/gm) ?? [];
const udp = (src: string, dst: string, more: Partial<Packet> = {}): Packet => ({
  ...{ src, dst, srcMac: macOf(src), dstMac: macOf(dst), sourcePort: 1, port: 9 },
  ...more,
});

async function arrivals(from: string, to: string, packets: Packet[]): Promise<boolean[]> {
  const [near, far] = await Promise.all([from, to].map((name) => Wire.of(lab.on(name))));
  const frames = await near.sendTo(far, packets).finally(() => [near, far].map((wire) => wire.close()));
  return frames.map(Boolean);
}

beforeAll(async () => {
  lab = await Lab.up(cloud(), { static: true });
  n1 = lab.on("n1");
});
afterAll(() => lab?.down());

describe.each([
  ["standard", {}],
  ["standard, distributed", { enable_distributed_routing: true }],
  ["vpc", VPC],
])("in the %s pipeline", (_, agent) => {
  test("one run wires the parent and each subport into its own network, and routes between them", async () => {
    await lab.apply(cloud(agent), "--yes");
    const pairs = { vm: [RED, VM_BLUE], "vm-blue": [BLUE, RED], "vm-green": [GREEN] };
    for (const [guest, ips] of Object.entries(pairs))
      for (const ip of ips) expect(await lab.on(guest).ping(ip)).toBe(true);
    expect(await n1.nucleon("apply")).toMatchObject({ changed: false, warnings: [] });
  });
});

test("the bridge and its ports are as Neutron's agent would leave them", async () => {
  await lab.apply(cloud(), "--yes");
  const ids = await Promise.all(["vm", "vm-blue", "vm-green"].map(async (name) => lab.on(name).info.tap.slice(3)));
  const ports = await n1.run(`ovs-vsctl list-ports ${BRIDGE}`);
  expect(ports.split("\n")).toEqual([`tap${ids[0]}`, `tpt-${ids[0]}`, `spt-${ids[1]}`, `spt-${ids[2]}`].sort());
  const get = (what: string) => n1.run(`ovs-vsctl get ${what}`);
  expect(await get(`Port spt-${ids[1]} tag vlan_mode`)).toBe("7\naccess");
  expect(await get(`Interface tap${ids[0]} external_ids:bridge_name`)).toContain(BRIDGE);
  expect(JSON.parse(JSON.parse(await get(`Interface tap${ids[0]} external_ids:subport_ids`)))).toHaveLength(2);
  expect(await get(`Bridge ${BRIDGE} fail_mode external_ids`)).toBe("[]\n{}");
});

test("trace, capture, topology and the counters tell a subport from its parent", async () => {
  const { tap } = lab.on("vm").info;
  const { verdict, steps } = await n1.nucleon(`trace vm-blue ${VM}`);
  const devices = steps.flatMap(({ device, text }) => (device === tap ? text : []));
  expect([verdict, devices]).toEqual(["delivered", [`in by ${tap}, with VLAN 7`, `out by ${tap}`]]);
  expect(await n1.nucleon(`trace vm ${VM_BLUE}`)).toMatchObject({
    verdict: "delivered",
    summary: expect.stringContaining("vm-blue"),
  });
  expect(steps.filter(({ kind }) => kind === "switching")).toEqual([]);

  const { links } = await n1.nucleon("topology");
  expect(links).toContainEqual(
    expect.objectContaining({
      to: `bridge/${BRIDGE}`,
      details: expect.arrayContaining([VM_BLUE, "VLAN 7 in the guest"]),
    }),
  );
  expect(links).toContainEqual(expect.objectContaining({ from: `bridge/${BRIDGE}`, to: "guest/vm" }));

  const sent = async () => (await n1.nucleon("port show vm-green")).port.counters.tx_packets;
  const [before, capture] = [await sent(), n1.spawn("nucleon capture vm-green icmp --count 2")];
  await capture.waitForOutput("listening on");
  expect([await lab.on("vm").ping(RED), await lab.on("vm-green").ping(GREEN), await capture.exited]).toEqual([
    true,
    true,
    0,
  ]);
  expect(capture.stdout).toMatch(/^\S+ IP 10.0.3.10 > 10.0.3.20: .*\n\S+ IP 10.0.3.20 > 10.0.3.10: .*\n$/);
  await waitFor(async () => (await sent()) > before, "the subport's packets to be counted");
});

test("a subport's limits hold in both directions, and not for its parent", async () => {
  const rules = ["egress", "ingress"].map((direction) => ({
    type: "bandwidth_limit",
    direction,
    max_kbps: 4,
    max_burst_kbps: 24,
  }));
  const limited = { ...cloud(), qos_policies: [{ name: "slow", rules }] };
  Object.assign(limited.ports[2], { qos_policy_id: "slow" });
  await lab.apply(limited);
  const passed = async (from: string, to: string, src: string, dst: string) =>
    (await arrivals(from, to, Array(120).fill(udp(src, dst)))).filter(Boolean).length;
  expect(await passed("vm", "red", VM, RED)).toBe(120);
  expect(await passed("green", "vm-green", GREEN, VM_GREEN)).toBeLessThan(120);
  expect(await passed("vm-green", "green", VM_GREEN, GREEN)).toBeLessThan(120);
});

test("a subport gets its lease, cannot spoof, and has groups of its own", async () => {
  expect(await lab.lease("vm-blue")).toMatchObject([{ address: VM_BLUE }]);
  const spoofed = [udp(VM_BLUE, BLUE, { src: "10.0.2.99" }), udp(VM_BLUE, BLUE, { srcMac: macOf(VM) })];
  expect(await arrivals("vm-blue", "blue", [udp(VM_BLUE, BLUE), ...spoofed])).toEqual([true, false, false]);
  expect(await arrivals("blue", "vm-blue", [udp(BLUE, VM_BLUE, { port: 10 })])).toEqual([true]);
  const closed = cloud();
  closed.ports[1].security_groups = ["out"];
  await lab.apply(closed);
  expect(await arrivals("blue", "vm-blue", [udp(BLUE, VM_BLUE, { port: 11 })])).toEqual([false]);
  expect(await lab.on("red").ping(VM)).toBe(true);
});

test("an unknown VLAN passes nothing, and a second tag leads into no other network", async () => {
  const tagged = (src: string, dst: string, ...vlans: number[]) => udp(src, dst, { vlan: vlans });
  const fromVm = [[], [0], [9], [4095], [0, 8], [9, 8]].map((vlans) => tagged(VM, RED, ...vlans));
  expect(await arrivals("vm", "red", fromVm)).toEqual([true, true, false, false, false, false]);

  // Here the parent's raw frames are heard on green, while its subport's probes tell when all are through.
  const [parent, sub, green] = await Promise.all(["vm", "vm-green", "green"].map((name) => Wire.of(lab.on(name))));
  const stacks = [[8], [8, 7], [8, 0], [8, 0, 7], [0, 8], [7, 8], []];
  const heard = await parent.sendTo(
    green,
    stacks.map((vlans) => tagged(VM_GREEN, GREEN, ...vlans)),
    sub,
  );
  for (const wire of [parent, sub, green]) wire.close();
  expect(heard.map(Boolean)).toEqual([true, false, false, false, false, false, false]);

  // A neighbour of the parent must not choose a subport's VLAN.
  const toVm = [[], [8], [0, 8], [8, 8]].map((vlans) => tagged(RED, VM, ...vlans));
  expect(await arrivals("red", "vm", toVm)).toEqual([true, false, false, false]);
});

test("subports come, go and change their VLAN while the others lose nothing", async () => {
  await lab.apply(cloud());
  const pings = await Promise.all([lab.on("vm").startPing(RED), lab.on("vm-blue").startPing(BLUE)]);
  const edited = cloud();
  edited.trunks[0].sub_ports[1].segmentation_id = 9;
  await lab.apply(edited, "--yes");
  expect(await lab.on("vm-green").cannotPing(GREEN)).toBe(true);
  edited.trunks[0].sub_ports.pop();
  await lab.apply(edited, "--yes");
  expect(await patches()).toHaveLength(4);
  await lab.apply(cloud(), "--yes");
  expect(await lab.on("vm-green").ping(GREEN)).toBe(true);
  for (const ping of pings) expect(await ping.stop()).toMatchObject({ lost: 0 });
});

test("a daemon cleans up after a guest that leaves, and wires one that comes", async () => {
  const daemon = n1.spawn(["nucleon", "apply", lab.file("cloud.yaml", cloud()), "--watch"]);
  await lab.unplug("vm");
  await waitFor(async () => (await patches()).length === 0, "the patch ports to go");
  await lab.plug("vm", "n1");
  expect(await lab.on("vm-blue").ping(BLUE)).toBe(true);
  await daemon.stop();
});

test("a parent that is plugged straight into br-int works untagged, and its subports pass nothing", async () => {
  const { tap } = lab.on("vm").info;
  await n1.sh(`ovs-vsctl del-port ${tap} -- add-port br-int ${tap} -- set Interface ${tap} external_ids:iface-id=vm`);
  expect((await n1.nucleon("apply")).warnings).toEqual([
    expect.stringContaining(`plugged into br-int and not ${BRIDGE}`),
  ]);
  expect([await lab.on("vm").ping(RED), await lab.on("vm-green").cannotPing(GREEN)]).toEqual([true, true]);
  expect(await patches()).toEqual([]);
});

test("an attached parent moves to its trunk's bridge and back, and the bridge goes with the trunk", async () => {
  await lab.unplug("vm");
  await lab.apply({ ...cloud(), trunks: [] }, "--yes");
  await n1.sh("ip netns add app; nucleon port attach vm --netns app");
  const bridge = () => n1.run(`ovs-vsctl port-to-br ${lab.on("vm").info.tap}`);
  await lab.apply(cloud(), "--yes");
  expect([await bridge(), (await patches()).length, await n1.ping(RED, { netns: "app" })]).toEqual([BRIDGE, 6, true]);
  expect((await n1.tryNucleon("port attach vm-blue --netns app")).error.code).toBe("in-use");
  await lab.apply({ ...cloud(), trunks: [] }, "--yes");
  expect([await bridge(), await patches(), await n1.ping(RED, { netns: "app" })]).toEqual(["br-int", [], true]);
  expect(await n1.run("ovs-vsctl list-br")).not.toContain(BRIDGE);
});
