import { expect, test } from "vitest";
import { Fleet } from "./fleet.ts";

async function dhcpHosts({ server }: Fleet, { network_id }: { network_id: string }): Promise<string[]> {
  return (await server.api("GET", `networks/${network_id}/dhcp-agents`)).agents.map(({ host }) => host).sort();
}

test("a drained host gives up its DHCP servers and its routers without HA, and gets none back", async () => {
  const options = { allow_automatic_l3agent_failover: "false", allow_automatic_dhcp_failover: "false" };
  const fleet = await Fleet.start({ n1: "legacy" }, options);
  const [plain, ha] = [await fleet.router({}), await fleet.router()];
  await fleet.join("n2");
  const places = async () => [
    await fleet.hosts(plain.id),
    await dhcpHosts(fleet, plain.inside),
    await fleet.order(ha.id),
  ];
  expect(await places()).toEqual([["n1"], ["n1"], ["n1", "n2"]]);
  await fleet.drain("n1");
  expect(await places()).toEqual([["n2"], ["n2"], ["n1", "n2"]]);
  await fleet.join("n1");
  expect(await places()).toEqual([["n2"], ["n2"], ["n1", "n2"]]);
  expect(await dhcpHosts(fleet, await fleet.server.network("10.1.0.0/24"))).toEqual(["n1"]);
});

test("what has nowhere to go stays, until an agent can take it", async () => {
  const fleet = await Fleet.start({ n1: "dvr_snat" });
  const { id, inside } = await fleet.router({ distributed: true });
  const places = async () => [await fleet.hosts(id), await dhcpHosts(fleet, inside)];
  await fleet.drain("n2", "dvr_snat");
  await fleet.drain("n1", "dvr_snat");
  expect(await fleet.server.update("routers", id, { name: "edge" })).toMatchObject({ status: "ACTIVE" });
  expect(await places()).toEqual([["n1"], ["n1"]]);
  await fleet.join("n3", "legacy");
  expect(await places()).toEqual([["n1"], ["n3"]]);
  await fleet.join("n2", "dvr_snat");
  expect(await places()).toEqual([["n2"], ["n3"]]);
});

test("a network that every other agent serves already just leaves", async () => {
  const fleet = await Fleet.start({ n1: "legacy", n2: "legacy" }, { dhcp_agents_per_network: "2" });
  const network = await fleet.server.network("10.0.0.0/24");
  for (const host of ["n1", "n2"]) await fleet.drain(host);
  expect(await dhcpHosts(fleet, network)).toEqual(["n2"]);
});

test("a drained host takes nothing new but the standby of an HA router", async () => {
  const fleet = await Fleet.start({});
  const { server } = fleet;
  await fleet.drain("n1");
  const [plain, ha] = [await fleet.router({}), await fleet.router()];
  expect([await fleet.hosts(plain.id), await fleet.hosts(ha.id), await dhcpHosts(fleet, ha.inside)]).toEqual([
    [],
    [],
    [],
  ]);
  for (const { id } of [plain, ha])
    expect(await server.verdict("POST", `agents/${await fleet.agentId("n1")}/l3-routers`, { router_id: id })).toBe(
      "404 InvalidL3Agent",
    );
  const dhcp = `agents/${await fleet.agentId("n1", "dhcp_agent")}/dhcp-networks`;
  expect(await server.verdict("POST", dhcp, { network_id: ha.inside.network_id })).toBe("404 InvalidDHCPAgent");

  await fleet.join("n2");
  for (const { id } of [ha, await fleet.router()]) expect(await fleet.order(id)).toEqual(["n2", "n1"]);
  await fleet.kill("n2");
  expect(await fleet.hosts(plain.id)).toEqual(["n2"]);
});
