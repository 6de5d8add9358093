// A routed network over two racks: n1 is on rack1, with VLAN 101, and n2 on the flat rack2. `outside` routes between them.
import { DATAPATH, type Lab } from "../../e2e/support/lab.ts";
import type { ParityCloud } from "./cloud.ts";
import type { Scenario } from "./scenario.ts";

const RACKS = [1, 2];
const mappingsOf = (node: string) => `physnet1:br-ex,rack${node.at(-1)}:br-rack`;
export const gatewayOf = (rack: number) => `10.140.${rack}.1`;

const hostOf = (name: string) => ({
  name,
  uplinks: { "br-ex": "eth-ex", "br-rack": "eth-rack" },
  config: { ovs: { bridge_mappings: mappingsOf(name) } },
});

/** A cloud file from which the lab lays its cables, and gives `outside` the gateways. No node applies it. */
export const wiring = (nodes: readonly string[]) => ({
  hosts: nodes.map(hostOf),
  networks: [{ name: "public", "provider:physical_network": "physnet1", "router:external": true }, { name: "racks" }],
  segments: [
    { name: "rack1", network_id: "racks", physical_network: "rack1", segmentation_id: 101 },
    { name: "rack2", network_id: "racks", physical_network: "rack2" },
  ],
  subnets: [
    { network_id: "public", cidr: "203.0.113.0/24" },
    ...RACKS.map((rack) => ({ network_id: "racks", segment_id: `rack${rack}`, cidr: `10.140.${rack}.0/24` })),
  ].map((subnet) => ({ ...subnet, enable_dhcp: false })),
});

async function addBridges({ nodes }: Lab): Promise<void> {
  const bridge = `add-br br-rack -- set Bridge br-rack datapath_type=${DATAPATH} -- add-port br-rack eth-rack`;
  for (const node of nodes) await node.run(`ovs-vsctl ${bridge}`);
}

export const racks: Pick<Scenario, "server" | "agents" | "prepare"> = {
  server: {
    ml2_type_vlan: { network_vlan_ranges: "physnet1:100:199,rack1" },
    ml2_type_flat: { flat_networks: "physnet1,rack2" },
  },
  agents: (node) => ({
    openvswitch: { ovs: { bridge_mappings: mappingsOf(node) } },
    dhcp: { DEFAULT: { enable_isolated_metadata: true } },
  }),
  prepare: addBridges,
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
