// What the comparison with neutron-server cannot show: where the two differ, and what one project can do to another.
import { beforeEach, expect, test } from "vitest";
import type { Client } from "../../../e2e/server/server.ts";
import { Fleet } from "../server/fleet.ts";
import { serverWithProjects } from "../server/projects.ts";

let admin: Client;
let alice: Client;
let bob: Client;

beforeEach(async () => {
  ({ admin, alice, bob } = await serverWithProjects());
});

const addPool = (client: Client, prefix: string, more: object = {}) =>
  client.create("subnetpools", { name: "pool", prefixes: [prefix], default_prefixlen: 24, ...more });

async function subnetFrom(client: Client, fields: object) {
  return { network_id: (await client.create("networks", {})).id, ip_version: 4, ...fields };
}
const take = async (client: Client, fields: object) =>
  client.verdict("POST", "subnets", { subnet: await subnetFrom(client, fields) });
const change = (id: string, subnetpool: object) => admin.verdict("PUT", `subnetpools/${id}`, { subnetpool });

test("one request for several subnets gets a CIDR for each, and a freed one is given out again", async () => {
  const { id: subnetpool_id } = await addPool(admin, "10.0.0.0/22");
  const fields = await subnetFrom(admin, { subnetpool_id });
  const { subnets } = await admin.api("POST", "subnets", {
    subnets: [fields, { ...fields, prefixlen: 23, gateway_ip: null }, { ...fields, gateway_ip: "10.0.1.254" }],
  });
  expect(subnets).toMatchObject([
    { cidr: "10.0.0.0/24", gateway_ip: "10.0.0.1" },
    { cidr: "10.0.2.0/23", gateway_ip: null },
    { cidr: "10.0.1.0/24", gateway_ip: "10.0.1.254" },
  ]);
  expect(await take(admin, { subnetpool_id })).toBe("409 SubnetAllocationError");
  await admin.api("DELETE", `subnets/${subnets[0].id}`);
  expect((await admin.create("subnets", fields)).cidr).toBe("10.0.0.0/24");
});

test("one request cannot make two default pools", async () => {
  const subnetpools = ["10.0.0.0/16", "10.1.0.0/16"].map((cidr) => ({ name: "p", prefixes: [cidr], is_default: true }));
  expect(await admin.verdict("POST", "subnetpools", { subnetpools })).toBe("400 InvalidInput");
});

test("each project has the quota of a shared pool to itself", async () => {
  const { id: subnetpool_id } = await addPool(admin, "10.0.0.0/16", { shared: true, default_quota: 256 });
  expect(await take(alice, { subnetpool_id })).toBe("201");
  expect(await take(alice, { subnetpool_id, cidr: "10.0.9.0/30" })).toBe("409 SubnetPoolQuotaExceeded");
  expect(await take(bob, { subnetpool_id })).toBe("201");
});

test("a member can neither use nor change another project's pool, nor bring another's network into her own", async () => {
  const { id } = await addPool(admin, "10.0.0.0/16", { is_default: true });
  expect(await take(alice, { subnetpool_id: id })).toBe("404 SubnetPoolNotFound");
  expect(await take(alice, { use_default_subnetpool: true })).toBe("400 BadRequest");

  const [shared, hers] = [await addPool(admin, "10.1.0.0/16", { shared: true }), await addPool(alice, "10.2.0.0/16")];
  const [own, foreign] = [await alice.network("10.3.0.0/24"), await admin.network("10.4.0.0/24", { shared: true })];
  for (const [pool, action, body] of [
    [shared, "add_prefixes", { prefixes: ["10.5.0.0/16"] }],
    [shared, "remove_prefixes", { prefixes: ["10.1.0.0/17"] }],
    [shared, "onboard_network_subnets", { network_id: own.network_id }],
    [hers, "onboard_network_subnets", { network_id: foreign.network_id }],
  ])
    expect(await alice.verdict("PUT", `subnetpools/${pool.id}/${action}`, body)).toBe("403 PolicyNotAuthorized");
});

test("an overlap in a shared scope does not name another project's pool", async () => {
  const { id: address_scope_id } = await admin.create("address-scopes", { ip_version: 4, shared: true });
  await addPool(bob, "10.0.0.0/16", { name: "merger", address_scope_id });
  await expect(addPool(alice, "10.0.0.0/8", { address_scope_id })).rejects.toThrow("also in another project's pool");
  await expect(addPool(bob, "10.0.0.0/8", { address_scope_id })).rejects.toThrow("also in subnetpool merger");
});

test("a pool cannot change so that a cloud file would refuse its subnets", async () => {
  const { id: address_scope_id } = await admin.create("address-scopes", { ip_version: 4 });
  const [one, other] = [
    await addPool(admin, "10.0.0.0/16", { address_scope_id }),
    await addPool(admin, "10.1.0.0/16", { address_scope_id }),
  ];
  const fields = await subnetFrom(admin, { subnetpool_id: one.id });
  await admin.create("subnets", fields);
  expect(await change(one.id, { min_prefixlen: 25, default_prefixlen: 25 })).toBe("400 IllegalSubnetPoolPrefixBounds");
  expect(await admin.verdict("PUT", `subnetpools/${other.id}/remove_prefixes`, { prefixes: ["10.0.0.0/8"] })).toBe(
    "400 EmptySubnetPoolPrefixList",
  );

  const second = await admin.create("subnets", { ...fields, subnetpool_id: other.id });
  expect(await change(one.id, { address_scope_id: null })).toBe("400 NetworkAddressScopeAffinityError");
  await admin.api("DELETE", `subnets/${second.id}`);
  expect(await change(one.id, { address_scope_id: null })).toBe("200");
});

test("an L3 agent is sent its ports' scopes, and is told when a pool changes its scope", async () => {
  const fleet = await Fleet.start({ n1: "dvr_snat", n2: "dvr" });
  const { server } = fleet;
  const { id, inside, outside } = await fleet.router({ distributed: true });
  await server.create("ports", {
    network_id: inside.network_id,
    device_owner: "compute:nova",
    "binding:host_id": "n2",
  });
  const unbound = await server.create("ports", { network_id: inside.network_id });
  await server.create("floatingips", { floating_network_id: outside.network_id, port_id: unbound.id });
  const pool = await addPool(server, "192.0.2.0/24");
  for (const { network_id } of [inside, outside])
    await server.api("PUT", `subnetpools/${pool.id}/onboard_network_subnets`, { network_id });
  const scoped = (scope: string | null) => ({ address_scopes: { 4: scope, 6: null } });
  expect(await fleet.synced("n2", id)).toMatchObject({ gw_port: scoped(null), _floatingips: [] });

  const { id: address_scope_id } = await server.create("address-scopes", { ip_version: 4 });
  expect(await fleet.casts(() => server.update("subnetpools", pool.id, { name: "other" }))).toEqual([]);
  expect(await fleet.casts(() => server.update("subnetpools", pool.id, { address_scope_id }))).toMatchObject([
    { method: "routers_updated", args: { routers: [id] } },
  ]);
  expect(await fleet.synced("n2", id)).toMatchObject({
    gw_port: scoped(address_scope_id),
    _interfaces: [scoped(address_scope_id)],
    _floatingips: [{ dvr_snat_bound: true }],
  });
});
