import { describe, expect, test } from "vitest";
import { endpointOf, Fleet } from "./fleet.ts";
import { serverWithProjects } from "./projects.ts";

const gateways = (count: number, mode = "legacy") =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`n${at + 1}`, mode]));
const PAIR = { max_l3_agents_per_router: "2" };

const notified = (casts) =>
  [...new Set(casts.filter(({ method }) => method === "routers_updated").map(({ address }) => address.host))].sort();

describe("the attribute", () => {
  test("follows l3_ha unless the request gives it, and filters", async () => {
    const { server } = await Fleet.start({}, { l3_ha: "true" });
    const [usual, plain] = [await server.create("routers", {}), await server.create("routers", { ha: false })];
    expect([usual.ha, plain.ha]).toEqual([true, false]);
    expect(await server.list("routers?ha=false")).toMatchObject([{ id: plain.id }]);
    expect(await server.verdict("GET", "extensions/l3-ha")).toBe("200");
  });

  test("is an admin's to see and to set", async () => {
    const { admin, alice } = await serverWithProjects();
    const router = await alice.create("routers", {});
    expect([router.ha, (await admin.show("routers", router.id)).ha]).toEqual([undefined, false]);
    expect(await alice.verdict("POST", "routers", { router: { ha: true } })).toMatch(/^403/);
    expect(await alice.verdict("PUT", `routers/${router.id}`, { router: { ha: true, admin_state_up: false } })).toMatch(
      /^403/,
    );
    expect(await alice.verdict("GET", "routers?ha=true")).toMatch(/^400/);
  });

  test("changes only while the router is down, which keeps its host either way", async () => {
    const fleet = await Fleet.start(gateways(3));
    const { server } = fleet;
    const { id } = await fleet.router({});
    const [home] = await fleet.hosts(id);
    const owners = async () => (await server.list(`ports?device_id=${id}`)).map((port) => port.device_owner).sort();
    expect(await fleet.states(id)).toEqual({ [home]: null });
    expect(await server.verdict("PUT", `routers/${id}`, { router: { ha: true } })).toBe("400 BadRequest");

    await server.update("routers", id, { ha: true, admin_state_up: false });
    const order = await fleet.order(id);
    expect([order.length, order[0]]).toEqual([3, home]);
    expect(await owners()).toEqual(["network:ha_router_replicated_interface", "network:router_gateway"]);
    expect(await server.verdict("PUT", `routers/${id}`, { router: { ha: false, admin_state_up: true } })).toBe(
      "400 BadRequest",
    );

    await fleet.tell(order[2], id, "active");
    expect(notified(await fleet.casts(() => server.update("routers", id, { ha: false })))).toEqual(["n1", "n2", "n3"]);
    expect(await fleet.states(id)).toEqual({ [order[2]]: null });
    expect(await owners()).toEqual(["network:router_gateway", "network:router_interface"]);
    expect(await fleet.synced(home, id)).toBeUndefined();
  });

  test("is exported with the preferred host, and imported with it", async () => {
    const [from, to] = [await Fleet.start(gateways(3), PAIR), await Fleet.start(gateways(3), PAIR)];
    const ids = await Array.fromAsync([1, 2, 3, 4], async () => (await from.server.create("routers", { ha: true })).id);
    for (const id of ids) await from.tell((await from.order(id))[1], id, "active");
    await to.server.import(await from.server.export());
    for (const id of ids) expect(await to.order(id)).toEqual([(await from.order(id))[0], expect.any(String)]);
  });
});

describe("scheduling", () => {
  test.each([
    ["2", 2],
    ["0", 4],
  ])("with at most %s agents, routers and their preferred hosts are spread evenly", async (most, count) => {
    const fleet = await Fleet.start({ ...gateways(4), n5: "dvr" }, { max_l3_agents_per_router: most });
    const orders = [];
    for (let made = 0; made < 12; made++)
      orders.push(await fleet.order((await fleet.server.create("routers", { ha: true })).id));
    const tally = (hosts: string[]) => [...Map.groupBy(hosts, String).values()].map(({ length }) => length);
    expect(tally(orders.map(([first]) => first))).toEqual([3, 3, 3, 3]);
    expect(tally(orders.flat())).toEqual(Array(4).fill(3 * count));
  });

  test("a router that is short of agents gets those that appear, as standbys, and all of its hosts hear", async () => {
    const fleet = await Fleet.start({});
    const { id } = await fleet.router();
    for (const host of ["n2", "n1"]) await fleet.join(host);
    expect(notified(await fleet.casts(() => fleet.join("n3")))).toEqual(["n1", "n2", "n3"]);
    await fleet.join("n4");
    expect(await fleet.order(id)).toEqual(["n2", "n1", "n3"]);
    expect(await fleet.call("get_router_ids", { host: "n3" })).toEqual([id]);
    expect(await fleet.call("get_router_ids", { host: "n4" })).toEqual([]);
  });

  test("an admin adds and removes agents, also beyond the most", async () => {
    const fleet = await Fleet.start(gateways(2), PAIR);
    const { id } = await fleet.router();
    const [first, second] = await fleet.order(id);
    await fleet.join("n3");
    const path = async (host: string) => `agents/${await fleet.agentId(host)}/l3-routers`;
    for (const _ of ["once", "again"]) await fleet.server.api("POST", await path("n3"), { router_id: id });
    expect(await fleet.order(id)).toEqual([first, second, "n3"]);
    expect((await fleet.server.api("GET", await path("n3"))).routers).toMatchObject([{ id }]);

    await fleet.tell("n3", id, "active");
    const casts = await fleet.casts(async () => fleet.server.api("DELETE", `${await path(first)}/${id}`));
    expect(notified(casts)).toEqual(["n1", "n2", "n3"]);
    expect(await fleet.order(id)).toEqual(["n3", second]);
  });

  test.each(["disabled", "deleted", "given another mode"])(
    "an agent that is %s loses the router, and its successor is not preferred",
    async (how) => {
      const fleet = await Fleet.start(gateways(2), PAIR);
      const { id } = await fleet.router();
      const [first, second] = await fleet.order(id);
      await fleet.join("n3");
      const agent = await fleet.agentId(first);
      if (how === "disabled") await fleet.server.update("agents", agent, { admin_state_up: false });
      else if (how === "deleted") await fleet.server.api("DELETE", `agents/${agent}`);
      else await fleet.join(first, "dvr");
      expect(await fleet.order(id)).toEqual([second, "n3"]);
      expect(await fleet.synced(first, id)).toBeUndefined();
    },
  );

  test("a router is DOWN while its only agent is disabled, and can be deleted with its bindings", async () => {
    const fleet = await Fleet.start(gateways(1));
    const { server } = fleet;
    const { id } = await server.create("routers", { ha: true });
    for (const admin_state_up of [false, true]) {
      await server.update("agents", await fleet.agentId("n1"), { admin_state_up });
      expect((await server.show("routers", id)).status).toBe(admin_state_up ? "ACTIVE" : "DOWN");
    }
    expect(await server.verdict("DELETE", `routers/${id}`)).toBe("204");
  });

  test("a dead agent keeps the router, and is not shown as active", async () => {
    const fleet = await Fleet.start(gateways(2), PAIR);
    const { id } = await fleet.router();
    await fleet.join("n3");
    await fleet.tell("n1", id, "active");
    expect(await fleet.states(id)).toEqual({ n1: "active", n2: "standby" });
    await fleet.kill("n1");
    expect(await fleet.states(id)).toEqual({ n1: "standby", n2: "standby" });
    await fleet.kill("n2");
    expect(await fleet.states(id)).toEqual({ n1: "unknown", n2: "standby" });
  });
});

test("each host of a distributed router's SNAT gets all of it, and a compute node gets their names", async () => {
  const fleet = await Fleet.start({ ...gateways(2, "dvr_snat"), n3: "legacy", n4: "dvr" });
  const { server } = fleet;
  const { id, inside, outside } = await fleet.router({ ha: true, distributed: true });
  const guest = (fields: object) => server.create("ports", { network_id: inside.network_id, ...fields });
  const floating = (fields: object) =>
    server.create("floatingips", { floating_network_id: outside.network_id, ...fields });
  const vm = await guest({ device_owner: "compute:nova", "binding:host_id": "n4" });
  await floating({ port_id: (await guest({})).id });
  await server.create(`floatingips/${(await floating({})).id}/port_forwardings`, {
    ...{ protocol: "tcp", external_port: 80, internal_port: 80 },
    ...{ internal_port_id: vm.id, internal_ip_address: vm.fixed_ips[0].ip_address },
  });
  await server.api("POST", "metering/metering-labels", { metering_label: { shared: true } });
  await fleet.tell("n2", id, "active");

  const _ha_hosts = await fleet.order(id);
  expect(_ha_hosts.toSorted()).toEqual(["n1", "n2"]);
  for (const [host, _ha_state] of Object.entries({ n1: "standby", n2: "active" })) {
    expect(await fleet.synced(host, id)).toMatchObject({
      ...{ ha: true, _ha_hosts, _ha_state, gw_port_host: "n2", gw_port: {} },
      ...{ _snat_router_interfaces: [{}], _floatingips: [{ dvr_snat_bound: true }], _pf_floatingips: [{}] },
    });
    expect(await fleet.call("get_sync_data_metering", { host })).toMatchObject([{ id }]);
  }
  const copy = await fleet.synced("n4", id);
  expect([copy._ha_hosts, copy._ha_state, copy._floatingips]).toEqual([_ha_hosts, undefined, []]);
});

describe("the ports", () => {
  const FLOOD = ["00:00:00:00:00:00", "0.0.0.0"];
  /** The FDB messages for a network, as verb, endpoint and entries. */
  const fdbOf = (casts, { network_id }) =>
    casts.flatMap(({ method, args }) =>
      Object.entries(args.fdb_entries?.[network_id]?.ports ?? {}).map((entry) => [method.split("_")[0], ...entry]),
    );

  test("are bound to the active host, and stay ACTIVE whatever a standby reports", async () => {
    const fleet = await Fleet.start(gateways(2));
    const { id } = await fleet.router();
    const ports = async () =>
      (await fleet.server.list(`ports?device_id=${id}`)).map((port) => `${port.status} ${port["binding:host_id"]}`);
    await fleet.tell("n1", id, "active");
    await fleet.wire("n1", id);
    // The standby has yet to report its own devices.
    expect((await fleet.synced("n2", id)).gw_port.status).toBe("DOWN");

    const casts = await fleet.casts(async () => {
      for (const key of ["devices_up", "devices_down", "devices_up"] as const) {
        await fleet.wire("n2", id, key);
        await fleet.tell("n2", id, "standby");
        expect(await ports()).toEqual(["ACTIVE n1", "ACTIVE n1"]);
      }
    });
    expect(casts).toEqual([]);

    const failover = await fleet.casts(() => fleet.tell("n2", id, "active"));
    expect(failover.filter(({ method }) => method.includes("fdb"))).toEqual([]);
    expect(await ports()).toEqual(["ACTIVE n2", "ACTIVE n2"]);
    // A partition heals, and the host that was active all along reports nothing.
    await fleet.tell("n2", id, "standby");
    expect(await ports()).toEqual(["ACTIVE n1", "ACTIVE n1"]);
  });

  test("ignore a state from a host that does not carry the router", async () => {
    const fleet = await Fleet.start({ n1: "legacy", n2: "dvr" });
    const { id } = await fleet.router();
    for (const host of ["n2", "n9"]) expect(await fleet.casts(() => fleet.tell(host, id, "active"))).toEqual([]);
  });

  test("have their networks flooded to every host of the router, and their MACs pinned to none", async () => {
    const fleet = await Fleet.start(gateways(2));
    const { id, inside, outside } = await fleet.router();
    const up = await fleet.casts(() => fleet.wire("n1", id));
    for (const network of [inside, outside])
      expect(fdbOf(up, network)).toEqual(["n1", "n2"].map((host) => ["add", endpointOf(host), [FLOOD]]));
    expect(fdbOf(await fleet.casts(() => fleet.join("n3")), inside)).toEqual([["add", endpointOf("n3"), [FLOOD]]]);
    const leave = async () => fleet.server.api("DELETE", `agents/${await fleet.agentId("n2")}`);
    expect(fdbOf(await fleet.casts(leave), inside)).toEqual([["remove", endpointOf("n2"), [FLOOD]]]);
  });

  test("keep a standby flooded when its last guest goes", async () => {
    const fleet = await Fleet.start(gateways(2));
    const { id, inside } = await fleet.router();
    const [active, standby] = await fleet.order(id);
    await fleet.wire(active, id);
    const guest = await fleet.server.create("ports", { network_id: inside.network_id, "binding:host_id": standby });
    await fleet.call("dhcp_ready_on_ports", { port_ids: [guest.id] });
    await fleet.call("update_device_list", { host: standby, devices_up: [guest.id] });
    expect(fdbOf(await fleet.casts(() => fleet.server.api("DELETE", `ports/${guest.id}`)), inside)).toEqual([
      ["remove", endpointOf(standby), [[guest.mac_address, guest.fixed_ips[0].ip_address]]],
    ]);
  });

  test("lose their FDB entries when the router becomes HA", async () => {
    const fleet = await Fleet.start(gateways(1));
    const { id, inside } = await fleet.router({});
    await fleet.wire("n1", id);
    const casts = await fleet.casts(() => fleet.server.update("routers", id, { ha: true, admin_state_up: false }));
    expect(fdbOf(casts, inside)).toEqual([["remove", endpointOf("n1"), [[expect.any(String), "10.0.0.1"]]]]);
  });
});

test("a new gateway becomes the preferred host of its share of the routers", async () => {
  const fleet = await Fleet.start(gateways(1));
  const ids = await Array.fromAsync(Array(6), async () => (await fleet.server.create("routers", { ha: true })).id);
  const preferred = async () => (await Array.fromAsync(ids, async (id) => (await fleet.order(id))[0])).sort().join(" ");
  await fleet.join("n2");
  expect(await preferred()).toBe("n1 n1 n1 n2 n2 n2");
  await fleet.join("n3");
  expect(await preferred()).toBe("n1 n1 n2 n2 n3 n3");
});
