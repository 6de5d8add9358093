// What a member can do to other projects, and to what an admin has laid down.
import { beforeEach, describe, expect, test } from "vitest";
import type { Client } from "../../../e2e/server/server.ts";
import { serverWithProjects } from "./projects.ts";

let admin: Client;
let alice: Client;
let bob: Client;
let outside: string;
let shared: { network_id: string; subnet_id: string };

beforeEach(async () => {
  ({ admin, alice, bob } = await serverWithProjects());
  outside = (await admin.network("203.0.113.0/24", { "router:external": true })).network_id;
  shared = await admin.network("10.0.0.0/24", { shared: true });
});

const attach = (client: Client, router: string, body: object) =>
  client.verdict("PUT", `routers/${router}/add_router_interface`, body);

/** A router with a gateway, on the shared network by a port of its own. */
async function routerByPort(client: Client): Promise<string> {
  const { id } = await client.create("routers", { external_gateway_info: { network_id: outside } });
  const port = await client.create("ports", { network_id: shared.network_id });
  expect(await attach(client, id, { port_id: port.id })).toBe("200");
  return id;
}

async function floatingIpOf(client: Client) {
  const port = await client.create("ports", { network_id: shared.network_id });
  return client.create("floatingips", { floating_network_id: outside, port_id: port.id });
}

describe("on a shared network", () => {
  test("a member's router carries its own floating IPs, and nobody else's", async () => {
    const hers = await routerByPort(alice);
    expect((await floatingIpOf(alice)).router_id).toBe(hers);
    await expect(floatingIpOf(bob)).rejects.toThrow(/404.*ExternalGatewayForFloatingIPNotFound/);
    const owners = await routerByPort(admin);
    expect((await floatingIpOf(bob)).router_id).toBe(owners);
  });

  test("the router that holds the gateway comes first, whoever owns it", async () => {
    await routerByPort(admin);
    const { id } = await alice.create("routers", { external_gateway_info: { network_id: outside } });
    expect(await attach(alice, id, { subnet_id: shared.subnet_id })).toBe("400 BadRequest");
    expect(await attach(admin, id, { subnet_id: shared.subnet_id })).toBe("200");
    expect((await floatingIpOf(bob)).router_id).toBe(id);
  });

  test.each<[string, () => object]>([
    ["the gateway's address", () => ({ fixed_ips: [{ ip_address: "10.0.0.1" }] })],
    ["a MAC", () => ({ mac_address: "02:00:00:00:00:01" })],
    ["a service's device_owner", () => ({ device_owner: "network:dhcp" })],
    ["an address pair", () => ({ allowed_address_pairs: [{ ip_address: "10.0.0.1" }] })],
    ["port security off", () => ({ port_security_enabled: false, security_groups: [] })],
    ["a host", () => ({ "binding:host_id": "n1" })],
    ["a binding profile", () => ({ "binding:profile": { trusted: true } })],
    ["much of the pool", () => ({ fixed_ips: Array(17).fill({ subnet_id: shared.subnet_id }) })],
  ])("a member's port cannot ask for %s", async (_, fields) => {
    const { network_id } = shared;
    const { id } = await alice.create("ports", { network_id });
    const refused = "403 PolicyNotAuthorized";
    expect(await alice.verdict("POST", "ports", { port: { network_id, ...fields() } })).toBe(refused);
    expect(await alice.verdict("PUT", `ports/${id}`, { port: fields() })).toBe(refused);
  });

  test("a guest's port does not shed its filter by becoming a router's", async () => {
    const router = await alice.create("routers", {});
    const { id: port_id } = await alice.create("ports", { network_id: shared.network_id });
    await admin.update("ports", port_id, { "binding:host_id": "n1", device_id: "vm" });
    await alice.update("ports", port_id, { device_id: "" });
    expect(await attach(alice, router.id, { port_id })).toBe("409 PortInUse");
  });
});

describe("an admin's unshared QoS policy", () => {
  const REFUSED = "403 PolicyRemoveAuthorizationError";
  let limit: string;
  let lax: string;
  let network_id: string;
  let port_id: string;
  beforeEach(async () => {
    limit = (await admin.create("qos/policies", {})).id;
    lax = (await admin.create("qos/policies", { shared: true })).id;
    ({ network_id } = await alice.network("10.1.0.0/24"));
    port_id = (await alice.create("ports", { network_id })).id;
  });

  test.each(["network", "port"])("stays on a member's %s", async (kind) => {
    const path = `${kind}s/${kind === "port" ? port_id : network_id}`;
    const put = (client: Client, fields: object) => client.verdict("PUT", path, { [kind]: fields });
    expect(await put(admin, { qos_policy_id: limit })).toBe("200");
    for (const qos_policy_id of [null, "", lax]) expect(await put(alice, { qos_policy_id })).toBe(REFUSED);
    expect(await put(alice, { name: "mine", qos_policy_id: limit })).toBe("200");
    expect((await alice.api("GET", path))[kind].qos_policy_id).toBe(limit);

    expect(await put(admin, { qos_policy_id: lax })).toBe("200");
    expect(await put(alice, { qos_policy_id: null })).toBe("200");
    expect(await put(alice, { qos_policy_id: limit })).toBe("404 QosPolicyNotFound");
  });

  test.each<[string, () => object]>([
    ["a policy of its own", () => ({ qos_policy_id: lax })],
    ["a service's device_owner", () => ({ device_owner: "network:other" })],
  ])("on a network is not escaped by a port with %s", async (_, fields) => {
    await admin.update("networks", network_id, { qos_policy_id: limit });
    expect(await alice.verdict("POST", "ports", { port: { network_id, ...fields() } })).toBe(REFUSED);
    expect(await alice.verdict("PUT", `ports/${port_id}`, { port: fields() })).toBe(REFUSED);
    await admin.update("networks", network_id, { qos_policy_id: null });
    expect(await alice.verdict("PUT", `ports/${port_id}`, { port: fields() })).toBe("200");
  });

  test("is not lost by giving its port to a router", async () => {
    await admin.update("ports", port_id, { qos_policy_id: limit });
    expect(await attach(alice, (await alice.create("routers", {})).id, { port_id })).toBe(REFUSED);
  });
});

test("SNAT that an admin has turned off stays off when a member names the gateway again", async () => {
  const external_gateway_info = { network_id: outside };
  const { id } = await alice.create("routers", { external_gateway_info });
  await admin.update("routers", id, { external_gateway_info: { network_id: outside, enable_snat: false } });
  const snatAfter = async (client: Client) =>
    (await client.update("routers", id, { external_gateway_info })).external_gateway_info.enable_snat;
  expect([await snatAfter(alice), await snatAfter(admin)]).toEqual([false, true]);
});
