import { afterAll, beforeAll, expect, test } from "vitest";
import { DATAPATH, Lab, type Machine } from "./support/lab.ts";

const PROVIDERS = {
  vxlan: { "provider:segmentation_id": 100 },
  gre: { "provider:segmentation_id": 100 },
  geneve: { "provider:segmentation_id": 100 },
  vlan: { "provider:segmentation_id": 100, "provider:physical_network": "physnet1" },
  flat: { "provider:physical_network": "physnet1" },
  local: {},
};
const TYPES = Object.keys(PROVIDERS);

/** A network of each type, all with one CIDR, and on each a guest on n1 and one on n2. n3 has none. */
const cloud = (config: { agent?: object; ovs?: object } = {}) => ({
  config: {
    ovs: { datapath_type: DATAPATH, bridge_mappings: "physnet1:br-ex", ...config.ovs },
    agent: { tunnel_types: "vxlan,gre,geneve", ...config.agent },
  },
  hosts: [1, 2, 3].map((n) => ({ name: `n${n}`, local_ip: `198.51.100.1${n}`, uplinks: { "br-ex": "eth-ex" } })),
  networks: TYPES.map((type) => ({ name: type, "provider:network_type": type, ...PROVIDERS[type], mtu: 1400 })),
  subnets: TYPES.map((type) => ({ network_id: type, cidr: "10.0.0.0/24", gateway_ip: null, enable_dhcp: false })),
  ports: TYPES.flatMap((type, index) =>
    [1, 2].map((n) => ({
      name: `${type}-${n}`,
      network_id: type,
      fixed_ips: [`10.0.0.${index + 1}${n}`],
      "binding:host_id": type === "local" ? "n1" : `n${n}`,
    })),
  ),
});

let lab: Lab;
let n1: Machine;
const on = (name: string) => lab.on(name);
const reaches = (type: string) => on(`${type}-1`).ping(on(`${type}-2`).ip, { size: 1372 });
const flowsLike = async (bridge: string, pattern: RegExp) =>
  (await n1.flows(bridge)).filter((flow) => pattern.test(flow));

beforeAll(async () => {
  lab = await Lab.up(cloud(), { apply: true });
  n1 = on("n1");
});
afterAll(() => lab?.down());

test("every type of network carries its own guests' packets, and no other's", async () => {
  expect(await Promise.all(TYPES.map(reaches))).toEqual(TYPES.map(() => true));
  const apart = await Promise.all(
    TYPES.map((type, index) => on(`${type}-1`).cannotPing(on(`${TYPES.at(index - 1)}-2`).ip)),
  );
  expect(apart).toEqual(TYPES.map(() => true));
});

test("bridges are secure, speak OpenFlow 1.0 and 1.3, and have datapath ids of their own", async () => {
  const rows = await Promise.all(
    ["br-int", "br-tun", "br-ex"].map((name) => n1.run(`ovs-vsctl get Bridge ${name} fail_mode protocols datapath_id`)),
  );
  for (const row of rows) expect(row).toMatch(/^secure\n\[OpenFlow10, OpenFlow13\]/);
  expect(new Set(rows).size).toBe(3);
});

test("broadcasts go only to hosts that have the network, and remote MACs are learned", async () => {
  const floods = await flowsLike("br-tun", /table=22.*dl_vlan/);
  expect(floods.map((flow) => flow.match(/\w+-c63364\w+/g)?.join()).sort()).toEqual([
    "geneve-c633640c",
    "gre-c633640c",
    "vxlan-c633640c",
  ]);
  expect((await flowsLike("br-tun", /table=20, hard_timeout/)).join()).toContain(on("vxlan-2").info.mac_address);
  expect((await n1.nucleon("apply")).changed).toBe(false);
});

test("with l2_population, unicast entries are programmed and ARP is answered locally", async () => {
  await lab.apply(cloud({ agent: { l2_population: true, arp_responder: true } }));
  expect(await flowsLike("br-tun", /table=20, priority=2/)).toHaveLength(3);
  const [asker, silent] = [on("vxlan-1"), on("vxlan-2")];
  await silent.run("ip link set eth0 arp off");
  expect((await asker.run(`arping -c1 -w10 -I eth0 ${silent.ip}`)).toLowerCase()).toContain(silent.info.mac_address);
  await silent.run("ip link set eth0 arp on");
  expect(await reaches("vxlan")).toBe(true);
});

test("a changed segment converges, and local VLANs stay as other networks go", async () => {
  const tag = () => n1.run(`ovs-vsctl get Port ${on("flat-1").info.tap} tag`);
  const before = await tag();
  const changed = cloud();
  for (const index of [0, 3]) changed.networks[index]["provider:segmentation_id"] = 200;
  for (const key of ["networks", "subnets", "ports"])
    changed[key] = changed[key].filter((one) => (one.network_id ?? one.name) !== "gre");
  await lab.apply(changed);
  expect([await reaches("vxlan"), await reaches("vlan"), await tag()]).toEqual([true, true, before]);
  expect(await flowsLike("br-tun", /table=4.*tun_id=0x64/)).toEqual([]);
  expect(await flowsLike("br-int", /dl_vlan=200/)).toHaveLength(1);
  // Its guests are still plugged in, and stand for no port now.
  expect(await n1.run(`ovs-vsctl get Port ${on("gre-1").info.tap} tag`)).toBe("4095");
});

test("a port or a network that is down passes nothing, not even to another that is down", async () => {
  const down = cloud();
  Object.assign(down.networks[5], { admin_state_up: false });
  Object.assign(down.ports[0], { admin_state_up: false });
  await lab.apply(down);
  expect(await Promise.all(["local", "vxlan"].map((type) => on(`${type}-1`).cannotPing(on(`${type}-2`).ip)))).toEqual([
    true,
    true,
  ]);
  await lab.apply(cloud());
  expect([await reaches("local"), await reaches("vxlan")]).toEqual([true, true]);
});

test("other programs' flows and keys stay, through a new controller too, until drop_flows_on_start", async () => {
  await n1.sh(`ovs-ofctl add-flow br-int cookie=0x77,table=200,actions=drop
    ovs-vsctl set Bridge br-int external_ids:theirs=1 other_config:mac-aging-time=77 -- set Port ${on("vlan-1").info.tap} other_config:theirs=1`);
  await lab.apply(cloud({ ovs: { controller: "tcp:127.0.0.1:6633", use_veth_interconnection: true } }));
  expect(await n1.run("ovs-vsctl get Controller br-tun inactivity_probe connection_mode")).toBe("120000\nout-of-band");
  expect(await n1.run("ip -d link show int-br-ex")).toMatch(/mtu 1600.*veth/s);
  expect([await reaches("vlan"), await reaches("flat"), await reaches("vxlan")]).toEqual([true, true, true]);

  await lab.apply(cloud());
  expect(await n1.run("ovs-vsctl get-controller br-tun")).toBe("");
  expect(
    await n1.run(
      `ovs-vsctl get Bridge br-int external_ids:theirs other_config:mac-aging-time -- get Port ${on("vlan-1").info.tap} other_config:theirs`,
    ),
  ).toBe('"1"\n"77"\n"1"');
  expect(await flowsLike("br-int", /cookie=0x77/)).toHaveLength(1);
  expect(await reaches("vlan")).toBe(true);

  await n1.nucleon("br setup --drop-flows-on-start");
  expect(await flowsLike("br-int", /cookie=0x77/)).toEqual([]);
});

test("a bridge that was there before comes back as it was", async () => {
  const n3 = on("n3");
  await n3.nucleon("teardown --yes");
  await n3.sh(`ovs-vsctl add-br br-ex -- set Bridge br-ex datapath_type=${DATAPATH} -- add-port br-ex eth-ex
    ovs-ofctl -O OpenFlow13 add-flow br-ex priority=7,ip,nw_dst=192.0.2.99,actions=drop`);
  const before = await n3.snapshot();
  await n3.nucleon(["apply", lab.file("cloud.yaml", cloud())]);
  expect(await n3.run("ovs-vsctl get-fail-mode br-ex")).toBe("secure");
  await n3.nucleon("teardown --yes");
  expect(await n3.snapshot()).toEqual(before);
});
