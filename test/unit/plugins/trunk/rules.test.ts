import { expect, test } from "vitest";
import { omit } from "../../../../src/model/omit.ts";
import { afterCommand, describeNode } from "../../support/cloud.ts";

const LAN = {
  "provider:network_type": "vlan",
  "provider:physical_network": "physnet1",
  "provider:segmentation_id": 30,
};
const sub = (port_id: string, segmentation_id?: number) => ({ port_id, segmentation_id });

/** The port vm on n1, the free ports a, b, on-lan and on-wide, and a DHCP server's port. */
const cloudWith = (trunks: object[], vm: object = {}) => ({
  config: { ovs: { bridge_mappings: "physnet1:br-ex" }, agent: { tunnel_types: "vxlan" }, DEFAULT: { host: "n1" } },
  hosts: [1, 2].map((at) => ({ name: `n${at}`, local_ip: `192.0.2.${at}` })),
  networks: [
    { name: "net", mtu: 1400 },
    { name: "lan", mtu: 1400, ...LAN },
    { name: "wide", mtu: 1450 },
  ],
  ports: [
    { name: "vm", network_id: "net", "binding:host_id": "n1", ...vm },
    { name: "a", network_id: "net", "binding:host_id": "n2" },
    { name: "b", network_id: "net" },
    { name: "on-lan", network_id: "lan" },
    { name: "on-wide", network_id: "wide" },
    { name: "dhcp", network_id: "net", device_owner: "network:dhcp" },
  ],
  trunks,
});
const trunk = (...sub_ports: object[]) => ({ name: "t1", port_id: "vm", sub_ports });

test("a subport is bound wherever its parent is, and may inherit its network's VLAN", () => {
  const profile = { "binding:profile": { migrating_to: "n2" } };
  const { node, errors } = describeNode(
    cloudWith([trunk(sub("a", 7), { port_id: "on-lan", segmentation_type: "inherit" })], profile),
  );
  expect(errors).toEqual([]);
  expect(node.named("ports", "a")).toMatchObject({
    device_owner: "trunk:subport",
    "binding:host_id": "n1",
    ...profile,
  });
  expect(node.cloud.sub_ports).toMatchObject([
    { segmentation_type: "vlan", segmentation_id: 7 },
    { segmentation_type: "vlan", segmentation_id: 30 },
  ]);
});

test.each<[string, object[]]>([
  ["VLAN 7 is taken by port", [trunk(sub("a", 7), sub("b", 7))]],
  ["is declared twice", [trunk(sub("a", 7), sub("a", 8))]],
  ["from 1 to 4094", [trunk(sub("a", 4095))]],
  ["segmentation_id: is required", [trunk(sub("a"))]],
  ["inherit needs a port on a VLAN network", [trunk({ port_id: "a", segmentation_type: "inherit" })]],
  ["1450, is above the parent port's, 1400", [trunk(sub("on-wide", 7))]],
  ["port vm is the parent of trunk t1", [trunk(sub("vm", 7))]],
  ["port vm is the parent of trunk t", [trunk(), { name: "t2", port_id: "vm" }]],
  ["port a is a subport of trunk t1", [trunk(sub("a", 7)), { name: "t2", port_id: "a" }]],
  ["port a is a subport of trunk t", [trunk(sub("a", 7)), { name: "t2", port_id: "b", sub_ports: [sub("a", 7)] }]],
  ["is a network:dhcp port", [trunk(sub("dhcp", 7))]],
  ["is a network:dhcp port", [{ name: "t1", port_id: "dhcp" }]],
  ['there is no port "c"', [trunk(sub("c", 7))]],
])("a file is refused: %s", (message, trunks) => {
  expect(describeNode(cloudWith(trunks)).errors).toContainEqual(expect.stringContaining(message));
});

test("a saved port's trunk_details needs its trunk, and is not stored", () => {
  const trunk_details = { trunk_id: "t", sub_ports: [{ ...sub("a", 7), mac_address: "fa:16:3e:00:00:01" }] };
  expect(describeNode(cloudWith([], { trunk_details })).errors).toEqual([
    expect.stringContaining("no trunk has this port as its parent"),
  ]);
  const { errors, model } = describeNode(cloudWith([{ ...trunk(sub("a", 7)), status: "ACTIVE" }], { trunk_details }));
  expect(errors).toEqual([]);
  expect(JSON.stringify(model)).not.toContain("trunk_details");
});

test("by commands, a trunk keeps its ports from deletion, and a port that leaves it is unbound", () => {
  const stored = afterCommand(describeNode(cloudWith([])).model, (edit) => {
    edit.put("ports", undefined, { name: "c", network_id: "net" }, String);
    edit.put("trunks", undefined, { name: "t1", port_id: "vm" }, String);
    edit.put("sub_ports", undefined, { trunk_id: "t1", ...sub("c", 7) }, String);
  });
  const portIn = ({ cloud }) => cloud.ports.find(({ name }) => name === "c");
  expect(portIn(stored)["binding:host_id"]).toBe("n1");
  expect(() => afterCommand(stored, (edit) => edit.remove("ports", portIn(stored)))).toThrow("in use by sub_port");
  expect(omit(stored.cloud, [{ collection: "ports", id: portIn(stored).id }])).toMatchObject({
    trunks: [{ name: "t1" }],
    sub_ports: [],
  });
  const after = afterCommand(stored, (edit) => edit.remove("trunks", stored.cloud.trunks[0]));
  expect([after.cloud.sub_ports, portIn(after)]).toMatchObject([[], { device_owner: "", "binding:host_id": "" }]);
});
