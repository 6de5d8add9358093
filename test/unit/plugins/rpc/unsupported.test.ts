// What the server asks for and a node cannot do costs only that one thing.
import { DEAD_VLAN, faultyResources, hostCidr } from "nucleon/internal";
import { describe, expect, test } from "vitest";
import { checkTakeOver } from "../../../../plugins/rpc/agents/take-over.ts";
import { agentsOf, answers, boundPort, FIP, FLOATING, GATEWAY, PUBLIC, portBody, routed, SUBNET } from "./server.ts";

const addresses = ({ desired }) => desired.inside("qrouter-router", "address").map(({ cidr }) => cidr);
const scoped = { ...answers().sync_routers[0]._interfaces[0], address_scopes: { 4: "scope", 6: null } };

test.each([
  ["a route that cannot be read", { routes: [{ destination: "x" }] }, "a route cannot be read"],
  ["a route that cannot work", { routes: [{ destination: "10.9.0.0/16", nexthop: "10.0.0.255" }] }, "10.0.0.255"],
  ["an address scope", { _interfaces: [scoped] }, undefined],
])("a router with %s still loses a deleted floating IP", async (_, fields, warning) => {
  const { first, table, send, pass } = await agentsOf(routed(fields));
  expect(addresses(first)).toContain(hostCidr(FLOATING));
  expect(first.warnings).toEqual(warning ? [expect.stringContaining(warning)] : []);
  table.sync_routers[0]._floatingips = [];
  await send("l3_agent", "routers_updated", { routers: ["router"] });
  expect(addresses(await pass()).sort()).toEqual(["10.0.0.1/24", "203.0.113.5/24"]);
});

test("a router that cannot be read gives up a floating IP that another router now has", async () => {
  const { table, send, pass } = await agentsOf(routed());
  const other = { id: "other", gw_port: portBody("gw2", 6, { ...GATEWAY, device_id: "other", subnets: [PUBLIC] }) };
  table.sync_routers = [
    { id: "router", routes: 7 },
    { ...other, _floatingips: [{ ...FIP, id: "again" }] },
  ];
  await send("l3_agent", "routers_updated", { routers: ["router", "other"] });
  expect((await pass()).cloud.floatingips.map(({ id }) => id)).toEqual(["again"]);
});

test("a gateway of 0.0.0.0 reaches no namespace, and puts its floating IPs in ERROR", async () => {
  const table = routed({ routes: [] });
  const subnet = { ...SUBNET, gateway_ip: "0.0.0.0", dns_nameservers: ["224.0.0.1", "10.0.0.53"] };
  table.get_active_networks_info[0].subnets = [subnet];
  const fixed_ips = [{ subnet_id: "sub", ip_address: "0.0.0.0" }];
  Object.assign(table.sync_routers[0]._interfaces[0], { subnets: [subnet], fixed_ips });
  const { first, pass } = await agentsOf(table);
  expect(first.cloud.subnets).toContainEqual(
    expect.objectContaining({ id: "sub", gateway_ip: null, dns_nameservers: ["10.0.0.53"] }),
  );
  expect(addresses(first)).toEqual(["203.0.113.5/24"]);
  expect(first.desired.inside("qdhcp-net", "route")).toEqual([]);
  expect(first.warnings).toContainEqual(expect.stringMatching(/^subnet sub: .*0\.0\.0\.0/));
  expect(faultyResources.read(first.node.model)).toHaveProperty("routers/router");
  first.tell();
  await pass();
  expect(table.reported).toEqual([{ fip: "ERROR" }]);
});

test("a floating IP is in ERROR for as long as the engine sets it aside", async () => {
  const table = routed();
  const { first, pass } = await agentsOf(table);
  first.tell({ setAside: [{ collection: "floatingips", id: "fip", reason: "the kernel refuses it" }] });
  (await pass()).tell();
  await pass();
  expect(table.reported).toEqual([{ fip: "ERROR" }, { fip: "ACTIVE" }]);
});

test("a subnet that cannot be read, or cannot serve, keeps no other from DHCP", async () => {
  const table = answers();
  const odd = [
    { ...SUBNET, id: "unread", cidr: "x" },
    { ...SUBNET, id: "loop", cidr: "127.0.0.0/24", enable_dhcp: false },
  ];
  table.get_active_networks_info[0].subnets.push(...odd);
  const { first } = await agentsOf(table);
  expect(first.cloud.subnets.map(({ id }) => id)).toEqual(["sub"]);
  expect(first.desired.namespaces.has("qdhcp-net")).toBe(true);
  expect(first.warnings).toEqual([
    expect.stringContaining("a subnet cannot be read"),
    expect.stringContaining("subnet loop"),
  ]);
});

test("a port that can no longer be read is shut, and named", async () => {
  const { table, send, pass } = await agentsOf({ ...answers(), get_active_networks_info: [] });
  table.Port = [boundPort("near", 10, "n1", { mac_address: "01:00:5e:00:00:01" })];
  await send("q-agent-notifier-port-update", "port_update", { port: { id: "near" } });
  const { desired, warnings } = await pass();
  expect(desired.all("switch-port").find(({ name }) => name === "tap")?.tag).toBe(DEAD_VLAN);
  expect(warnings).toEqual([expect.stringContaining("port near: it passes nothing")]);
});

describe("a first take-over", () => {
  const DRIVER = "securitygroup.firewall_driver";
  const STATELESS = "securitygroup.enforce_stateless";

  async function takeOver(table: object, start: Parameters<typeof agentsOf>[1]) {
    const { agentSet, found } = await agentsOf(
      { ...table, Port: [boundPort("old", 12, "n1")] },
      { wired: ["old"], ...start },
    );
    const { content } = agentSet.snapshot(found);
    checkTakeOver(found, content);
    return content.cloud;
  }

  test("is refused without a firewall driver, unless no guest was wired or the node is already ours", async () => {
    const options = { [DRIVER]: undefined };
    await expect(takeOver(answers(), { options })).rejects.toMatchObject({
      message: expect.stringContaining("these ports: old"),
      hint: expect.stringContaining(DRIVER),
    });
    await takeOver(answers(), { options: { [DRIVER]: "noop" } });
    await takeOver(answers(), { options, wired: [] });
    await takeOver(answers(), { options, model: (await agentsOf()).first.node.model });
    await takeOver({ ...answers(), has_alive_neutron_server: "nucleon" }, { options });
  });

  test("is refused with stateless groups, until the option says how to treat them", async () => {
    const table = answers();
    for (const rule of table.security_group_info_for_devices.security_groups.group)
      Object.assign(rule, { stateful: false });
    await expect(takeOver(table, {})).rejects.toMatchObject({
      message: expect.stringContaining("these ports: old"),
      hint: expect.stringContaining(STATELESS),
    });
    for (const enforce of [true, false])
      expect((await takeOver(table, { options: { [STATELESS]: String(enforce) } })).security_groups[0].stateful).toBe(
        !enforce,
      );
  });
});
