// A guest on a trunk that os-vif has plugged. Each subport is a guest of its own, behind a VLAN switch inside the parent.
import { Wire } from "../../../e2e/support/frames.ts";
import type { Machine } from "../../../e2e/support/lab.ts";
import type { ParityCloud } from "../cloud.ts";
import type { Scenario } from "../scenario.ts";

const [RED, BLUE, GREEN] = [1, 2, 3].map((net) => `10.110.${net}`);
const UNBOUND = { device_owner: "", device_id: "", "binding:host_id": "" };
const MARK = 26;

/** The DSCP mark with which a guest's ping arrives. */
async function markOf(from: Machine, to: Machine, ip: string): Promise<number | undefined> {
  const wire = await Wire.of(to);
  await from.ping(ip);
  const request = wire.drain().findLast((frame) => frame.readUInt16BE(12) === 0x0800 && frame[34] === 8);
  wire.close();
  return request && request[15] >> 2;
}

async function run(cloud: ParityCloud): Promise<void> {
  const { id, lab, neutron } = cloud;
  const vlan = (name: string, segmentation_id: number) => ({
    port_id: id[name],
    segmentation_type: "vlan",
    segmentation_id,
  });
  const change = (action: "add" | "remove", ...sub_ports: object[]) =>
    neutron.api("PUT", `trunks/${id.trunk}/${action}_subports`, { sub_ports });
  const stateOf = async (name: string) => {
    const port = await neutron.show("ports", id[name]);
    return [port.status, port.device_owner, port["binding:host_id"]];
  };
  const isActive = (when: string) =>
    cloud.expect(`the trunk ${when}`, "ACTIVE", () => cloud.statusOf("trunks", "trunk"));
  const tagged = async (name: string, prefix: string, vlan: number) => {
    const { mac_address: mac } = await neutron.show("ports", id[name]);
    return lab.plug(name, "tr-vm", { portId: id[name], mac, ip: `${prefix}.10/24`, vlan });
  };

  const nets = Object.entries({ red: RED, blue: BLUE, green: GREEN });
  for (const [name, prefix] of nets) await cloud.network(`tr-${name}`, `${prefix}.0/24`, {}, { enable_dhcp: false });
  const [red, blue, green] = await Promise.all(
    nets.map(([name, prefix]) =>
      cloud.addGuest(`tr-${name}1`, { node: "n1", network: `tr-${name}`, ip: `${prefix}.20` }),
    ),
  );
  await cloud.make("security-groups", "tr-out", { name: "tr-out" });
  const { policy } = await neutron.api("POST", "qos/policies", { policy: { name: "tr-marked" } });
  await neutron.api("POST", `qos/policies/${policy.id}/dscp_marking_rules`, { dscp_marking_rule: { dscp_mark: MARK } });
  for (const [name, network, prefix, fields] of [
    ["tr-vm", "tr-red", RED, {}],
    ["tr-7", "tr-blue", BLUE, { qos_policy_id: policy.id }],
    ["tr-8", "tr-green", GREEN, { security_groups: [id["tr-out"]] }],
  ] as const)
    await cloud.addPort(name, { node: "", network, ip: `${prefix}.10`, fields: { ...UNBOUND, ...fields } });
  await cloud.make("trunks", "trunk", { port_id: id["tr-vm"], sub_ports: [vlan("tr-7", 7)] });
  await cloud.expect("a new trunk", "DOWN", () => cloud.statusOf("trunks", "trunk"));

  const bindTo = (node: string) =>
    neutron.update("ports", id["tr-vm"], { device_owner: "compute:nova", "binding:host_id": node });
  async function worksOn(node: string): Promise<void> {
    await isActive(`on ${node}`);
    await cloud.expect("the parent", ["ACTIVE", "compute:nova", node], () => stateOf("tr-vm"));
    await cloud.expect("the subport", ["ACTIVE", "trunk:subport", node], () => stateOf("tr-7"));
    await cloud.expect("untagged", true, () => red.ping(`${RED}.10`));
    await cloud.expect("VLAN 7", true, () => blue.ping(`${BLUE}.10`));
  }

  await bindTo("n2");
  const vm = await cloud.plugWithOsVif("tr-vm", "n2", `${RED}.10`);
  const [seven, eight] = [await tagged("tr-7", BLUE, 7), await tagged("tr-8", GREEN, 8)];
  await worksOn("n2");
  await cloud.expect("the subport's mark", MARK, () => markOf(seven, blue, `${BLUE}.20`));
  await cloud.expect("the parent's mark", 0, () => markOf(vm, red, `${RED}.20`));
  await cloud.expect("an unknown VLAN", true, () => eight.cannotPing(`${GREEN}.20`));

  await Promise.all([red.listen(80), blue.listen(80)]);
  const streams = await Promise.all([vm.stream(`${RED}.20`, 80), seven.stream(`${BLUE}.20`, 80)]);
  await change("add", vlan("tr-8", 8));
  await isActive("with a new subport");
  await cloud.expect("the new subport", ["ACTIVE", "trunk:subport", "n2"], () => stateOf("tr-8"));
  await cloud.expect("out by VLAN 8", true, () => eight.ping(`${GREEN}.20`));
  await cloud.expect("in, where its own group has no rule", true, () => green.cannotPing(`${GREEN}.10`));

  await change("remove", vlan("tr-8", 8));
  await isActive("without it");
  await cloud.expect("the removed subport", "DOWN", () => cloud.statusOf("ports", "tr-8"));
  await cloud.expect("its VLAN", true, () => eight.cannotPing(`${GREEN}.20`));
  await cloud.expect("the others' connections", [true, true], () => Promise.all(streams.map((one) => one.echoes())));
  await Promise.all(streams.map((stream) => stream.close()));

  const parent = await neutron.show("ports", id["tr-vm"]);
  const tap = `tap${parent.id.slice(0, 11)}`;
  const patches = async () => (await cloud.on("n2").run("ovs-vsctl list-ports br-int")).split("\n");
  const own = [`tpi-${id["tr-vm"].slice(0, 11)}`, `spi-${id["tr-7"].slice(0, 11)}`];
  const standing = async () => (await patches()).filter((name) => own.includes(name)).length;
  await cloud.expect("its patch ports", 2, standing);
  await lab.unplug("tr-vm");
  await cloud.expect("the patch ports of a guest that has left", 0, standing);
  // Only now: Neutron 21's agent leaves them behind if os-vif deletes the bridge first.
  await cloud.osVif("unplug", "n2", tap, parent);
  await cloud.expect("its subport", "DOWN", () => cloud.statusOf("ports", "tr-7"));
  await neutron.update("ports", parent.id, UNBOUND);
  await cloud.expect("the trunk of an unbound parent", "DOWN", () => cloud.statusOf("trunks", "trunk"));

  const moved = await bindTo("n1");
  await lab.plug("tr-vm", "n1");
  await cloud.on("n1").run(["ovs-vsctl", "del-port", tap]);
  await cloud.osVif("plug", "n1", tap, moved);
  await worksOn("n1");
}

export const scenarios: Scenario[] = [{ name: "a trunk's subports come and go, and follow their parent", run }];
