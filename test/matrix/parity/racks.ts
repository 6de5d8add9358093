// A routed network over two racks: n1 is on rack1, with VLAN 101, and n2 on the flat rack2. `outside` routes between them.
import { DATAPATH, type Lab } from "../../e2e/support/lab.ts";
import type { ParityCloud } from "./cloud.ts";
import type { Scenario } from "./scenario.ts";

const RACKS = [1, 2];
export const gatewayOf = (rack: number) => `10.140.${rack}.1`;

async function cable(lab: Lab): Promise<void> {
  const outside = lab.on("outside");
  for (const rack of RACKS) {
    const node = lab.on(`n${rack}`);
    const ends = `name eth-rack netns ${node.info.pid} type veth peer name rack${rack} netns ${outside.info.pid}`;
    await lab.on("fabric").run(`ip link add ${ends}`);
    await outside.sh(`ip address add ${gatewayOf(rack)}/24 dev rack${rack} && ip link set rack${rack} up`);
    await outside.run(`ethtool -K rack${rack} tx off`);
    // The access port stands for the rack's switch, which takes the tag off.
    const port = `add-port br-rack eth-rack ${rack === 1 ? "tag=101" : ""}`;
    await node.run(`ovs-vsctl add-br br-rack -- set Bridge br-rack datapath_type=${DATAPATH} -- ${port}`);
    await node.run("ip link set eth-rack up");
  }
}

export const racks: Pick<Scenario, "server" | "agents" | "prepare"> = {
  server: {
    ml2_type_vlan: { network_vlan_ranges: "physnet1:100:199,rack1" },
    ml2_type_flat: { flat_networks: "physnet1,rack2" },
  },
  agents: (node) => ({
    openvswitch: { ovs: { bridge_mappings: `physnet1:br-ex,rack${node.at(-1)}:br-rack` } },
    dhcp: { DEFAULT: { enable_isolated_metadata: true } },
  }),
  prepare: cable,
};

export const addRackSubnet = (cloud: ParityCloud, rack: number) =>
  cloud.make("subnets", `rack${rack}-v4`, {
    network_id: cloud.id.racks,
    segment_id: cloud.id[`rack${rack}`],
    ip_version: 4,
    cidr: `10.140.${rack}.0/24`,
  });

/** Makes a port without a host, binds it, and gives it a guest with a lease. */
export async function addRackGuest(cloud: ParityCloud, name: string, node: string) {
  const fields = { fixed_ips: undefined, "binding:host_id": undefined };
  const made = await cloud.addPort(name, { node, network: "racks", ip: "", fields });
  await cloud.expect("an unbound port", ["deferred", []], () => [made.ip_allocation, made.fixed_ips]);
  const port = await cloud.neutron.update("ports", made.id, { "binding:host_id": node });
  const guest = await cloud.lab.plug(name, node, { portId: port.id, mac: port.mac_address });
  const ip: string = port.fixed_ips[0].ip_address;
  await cloud.expect(`the status of ${name}`, "ACTIVE", () => cloud.statusOf("ports", name));
  await cloud.expect(`a lease for ${name}`, ip, async () => (await guest.lease()).address);
  return { guest, ip };
}

export const rackServers = async (cloud: ParityCloud) =>
  (await cloud.neutron.list(`ports?network_id=${cloud.id.racks}&device_owner=network:dhcp&status=ACTIVE`))
    .map((port) => ({ host: port["binding:host_id"], ip: port.fixed_ips[0].ip_address, device: port.device_id }))
    .sort((a, b) => (a.host < b.host ? -1 : 1));

/** The network, with a DHCP server and a guest in each rack. */
export async function addRacks(cloud: ParityCloud) {
  const { id, neutron } = cloud;
  const first = { "provider:network_type": "vlan", "provider:physical_network": "rack1" };
  await cloud.make("networks", "racks", { name: "racks", ...first, "provider:segmentation_id": 101 });
  id.rack1 = (await neutron.list(`segments?network_id=${id.racks}`))[0].id;
  await cloud.make("segments", "rack2", { network_id: id.racks, network_type: "flat", physical_network: "rack2" });
  for (const rack of RACKS) await addRackSubnet(cloud, rack);
  const hosts = async () => (await rackServers(cloud)).map(({ host }) => host);
  await cloud.expect("a DHCP server in each rack", ["n1", "n2"], hosts);
  return Promise.all(RACKS.map((rack) => addRackGuest(cloud, `rack${rack}-vm`, `n${rack}`)));
}
