// A routed network, as Neutron's releases describe it.
import { expect, test } from "vitest";
import { checkTakeOver } from "../../../../plugins/rpc/agents/take-over.ts";
import { dhcpDeviceId } from "../../../../plugins/rpc/index.ts";
import { agentsOf, answers, boundPort, portBody, versioned } from "./server.ts";

const segmentOf = (rack: number) => ({
  id: `seg${rack}`,
  network_type: "vlan",
  physical_network: `rack${rack}`,
  segmentation_id: 100 + rack,
});
const subnetOf = (rack: number) => ({
  id: `sub${rack}`,
  network_id: "net",
  segment_id: `seg${rack}`,
  cidr: `10.1.${rack}.0/24`,
  gateway_ip: `10.1.${rack}.1`,
  enable_dhcp: true,
});
const addressIn = (rack: number, last: number) => ({
  fixed_ips: [{ subnet_id: `sub${rack}`, ip_address: `10.1.${rack}.${last}` }],
});
const guestIn = (id: string, rack: number, last: number) =>
  boundPort(id, last, "n1", {
    ...addressIn(rack, last),
    binding_levels: [{ host: "n1", level: 0, segment: segmentOf(rack) }],
  });
const serverIn = (id: string, rack: number, device_id: string) =>
  portBody(id, rack, { device_owner: "network:dhcp", device_id, ...addressIn(rack, 2) });

function table(guests: object[], dhcp?: object) {
  const info = { id: "net", admin_state_up: true, subnets: [subnetOf(2)], non_local_subnets: [subnetOf(1)], ...dhcp };
  return {
    ...answers(),
    Network: [versioned("Network", { id: "net", segments: [1, 2].map(segmentOf) })],
    Subnet: [1, 2].map(subnetOf),
    Port: guests,
    get_active_networks_info: dhcp ? [info] : [],
  };
}

const start = (mappings: string, wired: string[] = []) => ({
  agents: ["ovs", "dhcp"] as ("ovs" | "dhcp")[],
  options: { "ovs.bridge_mappings": mappings },
  wired,
});

test.each([
  ["21", {}, "", "dhcp/net"],
  ["26", { "router:external": false }, "-102", "dhcp/102/net"],
])(
  "under Neutron %s, the DHCP server has the port and folder that its agent would",
  async (_, marks, suffix, folder) => {
    const asked = [];
    const ports = [serverIn("theirs", 1, "reserved_dhcp_port")];
    const create_dhcp_port = ({ port: { port } }) => asked.push(port) && serverIn("ours", 2, port.device_id);
    const { first } = await agentsOf(
      {
        ...table([], { segments: [1, 2].map(segmentOf), subnets: [{ ...subnetOf(2), ...marks }], ports }),
        create_dhcp_port,
      },
      start("rack2:br-b"),
    );

    expect(asked).toMatchObject([
      { device_id: dhcpDeviceId("n1", "net") + suffix, fixed_ips: [{ subnet_id: "sub2" }] },
    ]);
    const dnsmasq = first.desired.all("daemon").find(({ argv }) => argv[0] === "dnsmasq");
    expect(dnsmasq.folder.endsWith(folder)).toBe(true);
    expect(dnsmasq.argv.join().match(/(?<=set:subnet-)\w+/g)).toEqual(["sub2", "sub1"]);
    expect(first.warnings).toEqual([]);
  },
);

test("a network that is not routed keeps its plain folder, though its segment is listed", async () => {
  const plain = answers();
  const [info] = plain.get_active_networks_info;
  Object.assign(info, { segments: [segmentOf(1)], subnets: [{ ...info.subnets[0], "router:external": false }] });
  const { first } = await agentsOf(plain);
  expect(first.desired.all("daemon").find(({ argv }) => argv[0] === "dnsmasq").folder).toMatch(/dhcp\/net$/);
});

const BOTH = "rack1:br-a,rack2:br-b";
const stateOf = ({ cloud }) => [
  cloud.networks[0]["provider:segmentation_id"],
  cloud.ports.flatMap(({ id, admin_state_up }) => (admin_state_up ? [] : id)),
];

test("a node on two segments stays on the one in use, and shuts and names the ports of the other", async () => {
  const guests = [guestIn("near", 2, 10)];
  const { first, send, pass } = await agentsOf(table(guests), start(BOTH, ["x", "y"]));
  expect(stateOf(first)).toEqual([102, []]);

  guests.push(guestIn("x", 1, 11), guestIn("y", 1, 12));
  for (const id of ["x", "y"]) await send("q-agent-notifier-port-update", "port_update", { port: { id } });
  const next = await pass();
  expect(stateOf(next)).toEqual([102, ["x", "y"]]);
  expect(next.warnings).toContainEqual(expect.stringMatching(/^port x: it passes nothing: it is on segment seg1/));
});

test("such a node is not taken over while guests work on both", async () => {
  const { found, agentSet } = await agentsOf(
    table([guestIn("x", 1, 11), guestIn("y", 2, 12), guestIn("near", 2, 10)]),
    start(BOTH, ["x", "y"]),
  );
  expect(() => checkTakeOver(found, agentSet.snapshot(found).content)).toThrow(/would shut these: x$/);
});
