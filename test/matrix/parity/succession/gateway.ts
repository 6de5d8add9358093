// n1 is the master of the HA router `pair`, and has the router `single`, which forwards a port to a subport.
// Its guest `vm` is on a trunk: untagged behind `pair`, with a floating IP, and with VLAN 7 behind `single`.
import { BANDWIDTH, bandwidthLimit, verdictOn } from "../../../e2e/qos/bursts.ts";
import { OUTSIDE, type ParityCloud } from "../cloud.ts";
import type { Part } from "./witness.ts";

const [VM, RED_NEIGHBOUR] = ["10.0.1.10", "10.0.1.20"];
const BLUE = "10.0.2.0/24";
const [SUBPORT, LIMITED, BLUE_NEIGHBOUR] = ["10.0.2.10", "10.0.2.11", "10.0.2.20"];
const [FLOATING, FORWARDED] = ["203.0.113.21", "203.0.113.31"];
const OPEN = { port_security_enabled: false, security_groups: [] };
const ACTIVE = { trunks: ["trunk"], ports: ["vm", "vm-7"], floatingips: ["vm-fip", "forwarded"] };

async function addTrunk(cloud: ParityCloud): Promise<void> {
  const { id } = cloud;
  const fields = { device_owner: "", device_id: "", "binding:host_id": "" };
  await cloud.addPort("vm", { node: "", network: "red", ip: VM, fields });
  const { mac_address: mac } = await cloud.addPort("vm-7", { node: "", network: "blue", ip: SUBPORT, fields });
  const sub_ports = [{ port_id: id["vm-7"], segmentation_type: "vlan", segmentation_id: 7 }];
  await cloud.make("trunks", "trunk", { port_id: id.vm, sub_ports });
  await cloud.neutron.update("ports", id.vm, { device_owner: "compute:nova", "binding:host_id": "n1" });
  await cloud.plugWithOsVif("vm", "n1", VM);
  await cloud.lab.plug("vm-7", "vm", { portId: id["vm-7"], mac, vlan: 7, ip: `${SUBPORT}/24`, gateway: "10.0.2.1" });
}

async function addResources(cloud: ParityCloud): Promise<void> {
  const { id, neutron } = cloud;
  await cloud.network("red", "10.0.1.0/24", {}, { enable_dhcp: false });
  // Neutron's agent forwards ports only within the external network's address scope.
  await cloud.make("subnetpools", "blue-pool", { name: "blue", prefixes: [BLUE], address_scope_id: id.scope4 });
  await cloud.network("blue", BLUE, {}, { enable_dhcp: false, subnetpool_id: id["blue-pool"] });
  await cloud.addRouter("pair", ["red-v4"], { ha: true });
  await cloud.on("outside").run(`ip route add ${BLUE} via ${await cloud.addRouter("single", ["blue-v4"])}`);
  await addTrunk(cloud);
  await cloud.make("qos/policies", "slow", { name: "slow" });
  await neutron.create(`qos/policies/${id.slow}/bandwidth_limit_rules`, bandwidthLimit("ingress"));
  await Promise.all([
    cloud.addGuest("slow-vm", {
      node: "n1",
      network: "blue",
      ip: LIMITED,
      fields: { ...OPEN, qos_policy_id: id.slow },
    }),
    cloud.addGuest("red1", { node: "n2", network: "red", ip: RED_NEIGHBOUR }),
    cloud.addGuest("blue1", { node: "n2", network: "blue", ip: BLUE_NEIGHBOUR, fields: OPEN }),
  ]);
  await cloud.addFloatingIp("vm", { floating_ip_address: FLOATING });
  await cloud.make("floatingips", "forwarded", { floating_network_id: id.public, floating_ip_address: FORWARDED });
  const target = { internal_port_id: id["vm-7"], internal_ip_address: SUBPORT, internal_port: 80 };
  await neutron.create(`floatingips/${id.forwarded}/port_forwardings`, {
    protocol: "tcp",
    external_port: 8080,
    ...target,
  });
  await Promise.all(["vm", "vm-7", "blue1"].map((name) => cloud.on(name).listen(80)));
}

async function expectAllToWork(cloud: ParityCloud): Promise<void> {
  const { id, neutron } = cloud;
  const on = (name: string) => cloud.on(name);
  const states = async () => (await neutron.list(`routers/${id.pair}/l3-agents`)).map(({ ha_state }) => ha_state);
  await cloud.expect("the HA router", ["active"], states);
  for (const [collection, names] of Object.entries(ACTIVE))
    for (const name of names) await cloud.expect(name, "ACTIVE", () => cloud.statusOf(collection, name));
  await cloud.expect("untagged", true, () => on("vm").ping(RED_NEIGHBOUR));
  await cloud.expect("VLAN 7", SUBPORT, () => on("vm-7").tcp(BLUE_NEIGHBOUR, 80));
  await cloud.expect("the floating IP", OUTSIDE, () => on("outside").tcp(FLOATING, 80));
  await cloud.expect("the forwarding", OUTSIDE, () => on("outside").tcp(FORWARDED, 8080));
  // Off and on again, so that nothing of the agents before holds or lifts the limit.
  const limit = () => verdictOn({ from: on("blue1"), to: on("slow-vm"), ip: LIMITED }, BANDWIDTH);
  await cloud.expect("the limit", "limited", limit);
  await neutron.update("ports", id["slow-vm"], { qos_policy_id: null });
  await cloud.expect("no limit", "free", limit);
  await neutron.update("ports", id["slow-vm"], { qos_policy_id: id.slow });
  await cloud.expect("the limit again", "limited", limit);
}

export const gateway: Part = {
  name: "a node with an HA router, a trunk, a port forwarding and QoS",
  async build(cloud) {
    await addResources(cloud);
    await expectAllToWork(cloud);
    const [n1, outside, vm, subport] = ["n1", "outside", "vm", "vm-7"].map((name) => cloud.on(name));
    const identity = async () => ({
      keepalived: await n1.run(["pgrep", "-of", `^keepalived .*${cloud.id.pair}`]),
      patches: await n1.sh("ovs-vsctl -f csv --columns=_uuid,name list Port | grep -E ',[st]p[it]-' | sort"),
    });
    const before = await identity();
    const check = async () => {
      await cloud.expect("the same keepalived and patch ports", before, identity);
      await expectAllToWork(cloud);
    };
    return {
      streams: [
        [outside, FLOATING, 80],
        [outside, FORWARDED, 8080],
        [subport, BLUE_NEIGHBOUR, 80],
        [subport, OUTSIDE, 80],
      ],
      pings: [
        [vm, RED_NEIGHBOUR],
        [subport, BLUE_NEIGHBOUR],
        [outside, FLOATING],
      ],
      takenOver: check,
      givenBack: check,
    };
  },
};
