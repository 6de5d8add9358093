import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { DATAPATH, Lab, ROOT } from "./support/lab.ts";

let lab: Lab;

beforeAll(async () => {
  lab = await Lab.up(undefined, { nodes: ["n1"] });
});
afterAll(() => lab?.down());

const CHANGES = [
  `ovs-vsctl add-br a -- set Bridge a datapath_type=${DATAPATH} -- add-br b -- set Bridge b datapath_type=${DATAPATH}`,
  "ovs-ofctl add-flow a cookie=0x6e75000000000001,table=7,actions=drop; ovs-ofctl add-flow a cookie=0x6e76000000000001,table=8,actions=drop",
  "ovs-ofctl add-flow a cookie=0x6e75ffffffffffff,table=9,actions=drop",
  "ovs-ofctl -O OpenFlow13 add-meter a meter=1,kbps,burst,stats,band=type=drop,rate=7,burst_size=9",
  "ovs-ofctl -O OpenFlow13 add-meter a meter=2,pktps,band=type=drop,rate=3",
  `ovs-vsctl del-br a; ovs-vsctl add-br a -- set Bridge a datapath_type=${DATAPATH}`,
  "ip link add v0 type veth peer name v1",
  "ovs-vsctl add-port a v0 tag=5 trunks=1,2 -- set Interface v0 external_ids:iface-id=x external_ids:other=y",
  "ovs-vsctl set Port v0 tag=6 trunks=2,10 -- set Interface v0 external_ids:iface-id=z ingress_policing_rate=5",
  "ovs-vsctl clear Port v0 tag trunks -- remove Interface v0 external_ids other -- set Interface v0 ingress_policing_rate=0",
  "ovs-vsctl -- --id=@p get Port v0 -- remove Bridge a ports @p -- add Bridge b ports @p",
  "ovs-vsctl set Bridge b protocols=OpenFlow10,OpenFlow13 fail_mode=secure -- set-controller b punix:/run/openvswitch/b.c",
  "ovs-vsctl set Bridge b protocols=OpenFlow13,OpenFlow14 -- set Controller b inactivity_probe=0",
  "ovs-vsctl add-bond a bond m0 m1",
  "ovs-vsctl add-bond-iface bond m2 -- del-bond-iface m0",
  "ovs-vsctl del-br b",
  "ip link set v0 mtu 1400 address 02:00:00:00:00:01 arp off",
  "ip address add 192.0.2.1/24 dev v0; ip address add 2001:db8::1/64 dev v0",
  "ip link set v0 name w0",
  "ip link add lb type bridge; ip link set w0 master lb",
  "ip netns add one",
  "ip link set v1 netns one",
  "ip -n one link set v1 netns 1",
  "ip link del lb",
  "ip link del w0",
  "touch /run/netns/half",
  "umount /run/netns/one",
  "rm /run/netns/one /run/netns/half",
  // More notifications than the socket holds.
  "ip link add v2 type veth peer name v3; seq 2000 9000 | sed 's/^/link set v2 mtu /' | ip -batch -; ip link set v3 mtu 1300",
  "mkdir /run/followed; : >/run/followed/log; tail -f /run/followed/log >/dev/null 2>&1 & echo $! >/run/followed/pid; until grep -q ^tail /proc/$!/cmdline; do :; done",
  "pid=$(cat /run/followed/pid); kill $pid; while grep -qs tail /proc/$pid/cmdline; do :; done",
];

test("after each change of the host, a daemon's cache gives what a fresh read does, and keeps the other objects", async () => {
  const output = await lab.on("n1").run([process.execPath, join(ROOT, "test/e2e/support/cache-check.ts"), ...CHANGES]);
  expect(
    output
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toEqual(CHANGES.map((command) => ({ command, hasChanged: true, stale: [], copied: [] })));
});
