import { readFileSync } from "node:fs";
import { flowText } from "nucleon/internal";
import { expect, test } from "vitest";
import { layoutOf } from "../../../../plugins/br/index.ts";
import { tunnelName } from "../../../../plugins/net/index.ts";
import { describeNode } from "../../support/cloud.ts";

const EXAMPLE = readFileSync("examples/cloud.yaml", "utf8");

const flowsOf = (owner: string, cloud = EXAMPLE, host = "n1") =>
  describeNode(cloud, { host })
    .desired.all("flows")
    .filter((object) => object.owner === owner)
    .flatMap(({ bridge, flows }) =>
      flows.map((one) => `${bridge} ${flowText(one).replace(/learn\(.*\)/, "learn(…)")}`),
    );

test("a tunnel network's flows", () => {
  expect(flowsOf("network web")).toEqual([
    "br-tun table=4,priority=1,tun_id=0x64,actions=push_vlan:0x8100,set_field:4098->vlan_vid,resubmit(,10)",
    "br-tun table=10,priority=2,dl_vlan=2,actions=learn(…),output:{patch-int}",
    "br-tun table=22,priority=1,dl_vlan=2,actions=pop_vlan,set_field:0x64->tun_id,output:{vxlan-c633640c}",
    "br-int table=0,priority=3,in_port={patch-tun},dl_vlan=2,actions=set_field:0x2->reg6,resubmit(,55)",
    "br-int table=0,priority=2,dl_vlan=2,actions=drop",
    "br-int table=68,priority=1,reg6=0x2,actions=output:{tapd89f7789-60},output:{qr-e46acd44-b9},push_vlan:0x8100,set_field:4098->vlan_vid,output:{patch-tun},pop_vlan",
    "br-int table=67,priority=1,reg6=0x2,actions=push_vlan:0x8100,set_field:4098->vlan_vid,output:{patch-tun},pop_vlan",
  ]);
});

test("a flat network's flows, which a node without a port on it does not have", () => {
  expect(flowsOf("network public")).toEqual([
    "br-int table=0,priority=3,in_port={int-br-ex},vlan_tci=0x0000/0x1fff,actions=push_vlan:0x8100,set_field:4097->vlan_vid,set_field:0x1->reg6,resubmit(,55)",
    "br-ex table=0,priority=4,in_port={phy-br-ex},dl_vlan=1,actions=pop_vlan,NORMAL",
    "br-int table=0,priority=2,dl_vlan=1,actions=drop",
    "br-int table=68,priority=1,reg6=0x1,actions=output:{qg-d4a3764f-d9},push_vlan:0x8100,set_field:4097->vlan_vid,output:{int-br-ex},pop_vlan",
    "br-int table=67,priority=1,reg6=0x1,actions=push_vlan:0x8100,set_field:4097->vlan_vid,output:{int-br-ex},pop_vlan",
  ]);
  expect(flowsOf("network public", EXAMPLE, "n2")).toEqual([]);
});

test("names that would not fit a device are Neutron's", () => {
  expect([tunnelName("vxlan", "4.13.30.2"), tunnelName("vxlan", "2001:db8:100::1")]).toEqual([
    "vxlan-040d1e02",
    "vxlan-e5jcpimhn",
  ]);
  const { node } = describeNode({ config: { ovs: { bridge_mappings: "p:br-provider-12" } } });
  expect(layoutOf(node).physical).toMatchObject([{ intPort: "int-br-prd50b18", phyPort: "phy-br-prd50b18" }]);
});

test("the veths to a physical bridge carry its largest network", () => {
  const mtus = (mtu: number) =>
    describeNode({
      config: {
        DEFAULT: { global_physnet_mtu: 9000 },
        ovs: { bridge_mappings: "p:br-ex", use_veth_interconnection: true },
      },
      networks: [{ name: "lan", "provider:physical_network": "p", mtu }],
      ports: [{ name: "one", network_id: "lan" }],
    })
      .desired.all("link")
      .map((link) => link.mtu);
  expect([mtus(1500), mtus(9000)]).toEqual([
    [1600, 1600],
    [9000, 9000],
  ]);
});
