import { expect, test } from "vitest";
import { arrivalText, parseArrival } from "../../../../plugins/inspect/trace/arrival.ts";
import { exitsOf, parseDatapathPorts } from "../../../../plugins/inspect/trace/datapath.ts";
import { parseSwitchReport } from "../../../../plugins/inspect/trace/switch-report.ts";
import { PACKET } from "./packet.ts";

const REPORT = `Flow: tcp,in_port=2,nw_src=10.0.1.10,nw_dst=10.0.2.10

bridge("br-tun")
----------------
 0. in_port=2, priority 1, cookie 0xa
    output:1

bridge("br-int")
----------------
 0. priority 1, cookie 0xb
    resubmit(,20)
    20. reg0=0x2, priority 0
            drop
    NORMAL
     -> no learned MAC for destination, flooding

    bridge("br-ex")
    ---------------
         0. No match.
            drop
    resubmit(,104)
104. ip, priority 20, cookie 0xc
    ct(table=105,zone=1)
    drop
     -> A clone of the packet is forked to recirculate. The forked pipeline will be resumed at table 105.

Final flow: unchanged
Megaflow: recirc_id=0
Datapath actions: push_vlan(vid=1,pcp=0),ct(zone=1),recirc(0x2)

===============================================================================
recirc(0x2) - resume conntrack with default ct_state=trk|new (use --ct-next to customize)
===============================================================================

Flow: recirc_id=0x2,ct_state=new|trk,ct_zone=1,eth,tcp

bridge("br-tun")
----------------
    thaw
        Resuming from table 105
105. priority 10, cookie 0xc
    ct(commit,exec(set_field:0->ct_mark))
    set_field:0->ct_mark
    output:3

Final flow: unchanged
Datapath actions: 3
`;

const PORTS = parseDatapathPorts(
  `netdev@ovs-netdev: hit:0 missed:0
  other:
    dpdk0 1/3: (dpdk)
system@ovs-system: hit:9 missed:2
  br-int:
    patch-tun 1/none: (patch: peer=patch-int)
    tap1 2/3: (system)
  br-tun:
    vxlan-c633640c 2/5: (vxlan: df_default=true, remote_ip=198.51.100.12)
`,
  "br-int",
);

test("a report's lookups belong to their own bridges, after a patch port and after conntrack", () => {
  const lookups = parseSwitchReport(REPORT).flatMap((pass) => pass.lookups);
  expect(lookups.map(({ bridge, table, flow, actions }) => [bridge, table, flow?.cookie, actions.join(" ")])).toEqual([
    ["br-tun", 0, "0xa", "output:1"],
    ["br-int", 0, "0xb", "resubmit(,20) NORMAL resubmit(,104)"],
    ["br-int", 20, undefined, "drop"],
    ["br-ex", 0, undefined, "drop"],
    ["br-int", 104, "0xc", "ct(table=105,zone=1) drop"],
    ["br-int", 105, "0xc", "ct(commit,exec(set_field:0->ct_mark)) output:3"],
  ]);
});

test("a packet keeps its changes through conntrack", () => {
  expect(exitsOf(parseSwitchReport(REPORT), PORTS, PACKET)).toEqual([
    { device: "tap1", packet: { ...PACKET, vlan: 1 } },
  ]);
});

const exits = (actions: string) => exitsOf(parseSwitchReport(`Datapath actions: ${actions}`), PORTS, PACKET);

test("the kernel's datapath names a tunnel's end before each copy", () => {
  const to = (end: string) => `set(tunnel(tun_id=0x64,${end},ttl=64,tp_dst=4789,flags(df|key))),5`;
  expect(
    exits(`${to("src=198.51.100.11,dst=198.51.100.12")},${to("ipv6_dst=fd00::2")},3`).map(({ tunnel }) => tunnel),
  ).toEqual([
    { type: "vxlan", remote: "198.51.100.12", key: 100 },
    { type: "vxlan", remote: "fd00::2", key: 100 },
    undefined,
  ]);
});

test("what a clone changes stays inside it", () => {
  const header =
    "header(size=70,eth(dst=02:00:00:00:00:09),ipv6(src=fd00::1,dst=fd00::2),udp(src=0,dst=4789),vxlan(vni=0xc8))";
  expect(exits(`clone(set(ipv4(src=192.0.2.1,ttl=63)),tnl_push(tnl_port(5),${header},out_port(1)),3),3`)).toEqual([
    {
      device: "vxlan-c633640c",
      tunnel: { type: "vxlan", remote: "fd00::2", key: 200 },
      packet: { ...PACKET, src: "192.0.2.1", ttl: 63 },
    },
    { device: "tap1", packet: PACKET },
  ]);
});

test.each([
  ["drop", []],
  ["hash(l4(0)),recirc(0x9)", [{ packet: PACKET }]],
  ["lb_output(2)", [{ packet: PACKET }]],
])("%s leaves by no named port", (actions, expected) => {
  expect(exits(actions)).toEqual(expected);
});

test.each([{ physnet: "physnet1" }, { tunnel: { type: "gre", remote: "fd00::1", key: 0 } }])(
  "the next node reads a packet as it was printed: %j",
  (crossing) => {
    const { protocol, ...fields } = { ...PACKET, vlan: 300 };
    expect(parseArrival(arrivalText(crossing, { protocol, ...fields }))).toEqual({ crossing, ...fields });
  },
);

test.each([
  ["ttl=64", "ttl=0", "ttl is missing or not valid"],
  ["ttl=64", "ttl=64,actions=drop", '"actions" is not a field'],
  ["src=10.0.1.10", "src=fd00::1", "different IP versions"],
  ["physnet=physnet1", "tunnel=gre", "needs physnet, or tunnel with from and key"],
])("an arriving packet with %s turned into %s is refused", (good, bad, message) => {
  expect(() => parseArrival(arrivalText({ physnet: "physnet1" }, PACKET).replace(good, bad))).toThrow(message);
});
