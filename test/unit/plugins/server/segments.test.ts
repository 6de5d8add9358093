// Routed networks on our server: who serves DHCP, what agents are told, and what only we refuse.
import { expect, test } from "vitest";
import { dhcpState, ovsState } from "../../../e2e/server/agent-states.ts";
import { Fleet } from "./fleet.ts";

const OPTIONS = { "ml2_type_vlan.network_vlan_ranges": "rack1:100:101,rack2:100:199" };

async function join(fleet: Fleet, host: string, physnet: string) {
  for (const agent_state of [
    dhcpState(host),
    ovsState(host, { bridge_mappings: { [physnet]: "br-rack" }, tunneling_ip: `192.0.2.${host.slice(1)}` }),
  ])
    await fleet.call("report_state", { agent_state: { agent_state } });
}

/** n1 and n3 are in the first rack, and n2 in the second. */
async function racks() {
  const fleet = await Fleet.start({}, OPTIONS);
  const { server } = fleet;
  await join(fleet, "n1", "rack1");
  const vlanOn = (physnet: string) => ({ "provider:network_type": "vlan", "provider:physical_network": physnet });
  const { id: network_id } = await server.create("networks", {
    segments: [vlanOn("rack1"), vlanOn("rack2")],
    "router:external": true,
  });
  const subnets = [];
  for (const rack of [1, 2]) {
    const [{ id: segment_id }] = await server.list(`segments?physical_network=rack${rack}`);
    subnets.push(await server.create("subnets", { network_id, segment_id, ip_version: 4, cidr: `10.1.${rack}.0/24` }));
  }
  await join(fleet, "n3", "rack1");
  await join(fleet, "n2", "rack2");
  const servers = async () => (await server.list(`networks/${network_id}/dhcp-agents`)).map(({ host }) => host).sort();
  return { fleet, server, network_id, subnets, servers };
}

test("each segment has its own DHCP agent, and only one of its own hosts takes over", async () => {
  const { fleet, network_id, servers } = await racks();
  expect(await servers()).toEqual(["n1", "n2"]);
  expect(await fleet.call("get_network_info", { host: "n2", network_id })).toMatchObject({
    subnets: [{ cidr: "10.1.2.0/24", host_routes: [{ destination: "10.1.1.0/24", nexthop: "10.1.2.1" }] }],
    non_local_subnets: [{ cidr: "10.1.1.0/24" }],
  });
  await fleet.kill("n1", "n2");
  expect(await servers()).toEqual(["n2", "n3"]);
});

test("a port is bound on its host's segment, and gets only that one's SLAAC address", async () => {
  const { fleet, server, network_id, subnets } = await racks();
  const ports = await Array.fromAsync(["n1", "n2"], (host) =>
    server.create("ports", { network_id, "binding:host_id": host }),
  );
  const slaac = { ip_version: 6, cidr: "fd00:2::/64", ipv6_address_mode: "slaac" };
  await server.create("subnets", { network_id, segment_id: subnets[1].segment_id, ...slaac });
  const now = await Array.fromAsync(ports, async ({ id }) => (await server.list(`ports?id=${id}`))[0]);
  expect(now.map((port) => [port["binding:vif_type"], port.fixed_ips.length])).toEqual([
    ["ovs", 1],
    ["ovs", 2],
  ]);
  const pull = { resource_type: "Port", version: "1.4", filter_kwargs: { id: [ports[1].id] } };
  expect(JSON.stringify(await fleet.call("bulk_pull", pull))).toContain('"physical_network":"rack2"');
});

test("the routes to other segments go with their subnets, even once a client has sent them back", async () => {
  const { server, subnets } = await racks();
  const read = async () => (await server.list(`subnets?id=${subnets[0].id}`))[0].host_routes;
  const own = { destination: "192.168.0.0/16", nexthop: "10.1.1.9" };
  await server.api("PUT", `subnets/${subnets[0].id}`, { subnet: { host_routes: [...(await read()), own] } });
  expect(await read()).toHaveLength(2);
  await server.api("DELETE", `subnets/${subnets[1].id}`);
  expect(await read()).toEqual([own]);
});

test("a routed network takes no router and no floating IP", async () => {
  const { server, network_id, subnets } = await racks();
  const router = await server.create("routers", {});
  for (const [method, path, body] of [
    ["PUT", `routers/${router.id}`, { router: { external_gateway_info: { network_id } } }],
    ["PUT", `routers/${router.id}/add_router_interface`, { subnet_id: subnets[0].id }],
    [
      "PUT",
      `routers/${router.id}/add_router_interface`,
      { port_id: (await server.create("ports", { network_id, "binding:host_id": "n1" })).id },
    ],
    ["POST", "floatingips", { floatingip: { floating_network_id: network_id } }],
  ] as const) {
    const answer = await server.request(method, path, body);
    expect([answer.status, answer.body.NeutronError?.message]).toEqual([400, expect.stringContaining("is routed")]);
  }
});

test("a VLAN is handed out once, whether to a network or to a later segment", async () => {
  const { server, network_id } = await racks();
  const add = () =>
    server.request("POST", "segments", { segment: { network_id, network_type: "vlan", physical_network: "rack1" } });
  expect((await add()).body.segment.segmentation_id).toBe(101);
  expect((await add()).status).toBe(503);
});

test("an export brings it to another server, where a port still waits for its host", async () => {
  const { server, network_id } = await racks();
  const waiting = await server.create("ports", { network_id });
  const bound = await server.create("ports", { network_id, "binding:host_id": "n2" });
  const fleet = await Fleet.start({}, OPTIONS);
  await fleet.server.import(await server.export());
  await join(fleet, "n2", "rack2");

  const unowned = ({ id, segment_id, host_routes }) => ({ id, segment_id, host_routes });
  expect((await fleet.server.list("subnets")).map(unowned)).toEqual((await server.list("subnets")).map(unowned));
  expect(await fleet.server.list(`ports?id=${bound.id}`)).toMatchObject([
    { fixed_ips: bound.fixed_ips, "binding:vif_type": "ovs" },
  ]);
  const { port } = await fleet.server.api("PUT", `ports/${waiting.id}`, { port: { "binding:host_id": "n2" } });
  expect(port.fixed_ips[0].ip_address).toMatch(/^10\.1\.2\./);
});
